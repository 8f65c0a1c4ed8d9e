"""Flattening SQuAD's articles and MRQA's lines, which each hold many questions, into one row per question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spscore.data.block import BadRow, Record, Records, text_characters
from spscore.data.columns import plain
from spscore.data.lists import structured
from spscore.data.table import Table, table_of

NESTS = ("paragraphs", "qas")


def is_nested(table: Table) -> bool:
    if "paragraphs" not in table.columns:
        return "qas" in table.columns
    return not any(plain(name) == "question" for name in table.columns)


def flatten_questions(table: Table, limit: int | None) -> Table:
    def records() -> Records:
        for record in table.records(table.columns):
            if isinstance(record, BadRow):
                yield record
            elif record.cells.keys() != {"header"}:
                yield from _questions(record.line, record.cells, NESTS["paragraphs" not in record.cells :])

    return replace(table_of(table.name, records, table.unit, limit), class_names=table.class_names)


def _questions(line: int, cells: Mapping[str, object], nests: Sequence[str]) -> Records:
    if not nests:
        # MRQA's qid is the one that all its sets have, and that its scorer uses.
        yield Record(line, {**cells, "id": cells["qid"]} if "qid" in cells else cells, text_characters(cells))
        return
    items = cells.get(nests[0])
    if not isinstance(items, str):
        items = structured(items, nests[0])
    if not isinstance(items, list):
        yield BadRow(line, f'it has no list of "{nests[0]}".')
        return
    inherited = {name: value for name, value in cells.items() if name not in (nests[0], "id")}
    for item in items:
        if isinstance(item, Mapping):
            yield from _questions(line, {**inherited, **item}, nests[1:])
        else:
            yield BadRow(line, f'one of its "{nests[0]}" is not an object.')
