"""`--gold` for an array of scores, whose rows have no ids and are known by their order."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from spscore.adapters.gold_file import GOLD_ID, PREFIX
from spscore.adapters.roles import LABEL_SET
from spscore.data import score_columns as usual
from spscore.data.cells import cell_text
from spscore.data.columns import ID, LABEL, Columns, header_score, names_in
from spscore.data.formats import memory
from spscore.data.formats.detect import open_table
from spscore.data.formats.numpy_arrays import ARRAY_UNIT
from spscore.data.labels.synonyms import whole_number
from spscore.data.options import ReadOptions, pairs_flag
from spscore.data.table import BadRow, Block, Table, column_of
from spscore.errors import InputError, counted

log = logging.getLogger(__name__)

_GOLD = (*usual.LABEL, *usual.RARER_LABEL, *LABEL, *usual.ANSWER, ("y",))
_HEADER_ROLES = [names_in(ID), names_in(_GOLD)]

Cells = dict[str, list[Any]]


def with_array_gold(table: Table, options: ReadOptions, others: Iterable[Table] = ()) -> tuple[Table, ReadOptions]:
    """Give an array the columns of --gold, row for row. Any other table is returned as it is, to be joined by id.

    `others` are the command's other sets. Another model's scores for the same rows are not among them.
    """
    given = dict(options.columns)
    if not options.gold or not _is_known_by_order(table, given):
        return table, options
    for other in others:
        is_same_file = other.name == table.name != memory.NAME
        if _is_known_by_order(other, given) and not is_same_file:
            raise InputError(
                f"{table.name} and {other.name}: are different sets without ids, so one --gold cannot label both.\n"
                'Save each with its own labels, as in np.savez("dev.npz", probs=probs, labels=labels), and leave out '
                "--gold.\nIf they are two models' scores for the same rows, use `spscore compare`."
            )
    rows = sum(map(len, table.blocks(())))
    if given.get(GOLD_ID) or (isinstance(options.gold[0], Mapping) and all(map(_is_number, options.gold[0]))):
        return _with_columns(table, {"id": list(range(rows))}), options
    if len(options.gold) > 1:
        raise InputError(f"{table.name}: has no ids, so its rows take their labels from one --gold, in its order.")
    role = LABEL_SET if LABEL_SET in given else "label"
    with ExitStack() as resources:
        gold = _opened(options.gold[0], options, given.get(role), resources)
        cells = _cells_of(gold)
    label, id_column = _label_in(gold, given.get(role)), Columns(gold, {}, ()).choose_id()
    _require_same_rows(table, rows, gold, cells[label], cells.get(id_column or ""), given)
    log.info("%s: its rows take their labels from %s, in its order", table.name, gold.name)

    # The gold file's other columns may be an earlier model's scores, so only those that are asked for come along.
    asked = [name for name in (*options.named_columns, id_column) if name in cells and name not in table.columns]
    joined = _with_columns(
        table, {**{name: cells[name] for name in asked if name != label}, PREFIX + label: cells[label]}
    )
    names = {PREFIX + label: gold.class_names[label]} if label in gold.class_names else {}
    given.pop(GOLD_ID, None)
    options = replace(options, gold=(), columns={**given, role: PREFIX + label})
    return replace(joined, class_names={**table.class_names, **names}), options


def _is_known_by_order(table: Table, given: Mapping[str, str]) -> bool:
    return table.unit == ARRAY_UNIT and not Columns(table, {}, ()).has(ID) and given.get("id") not in table.columns


def _is_number(key: object) -> bool:
    return whole_number(str(key)) is not None


def _opened(source: Any, options: ReadOptions, label: str | None, resources: ExitStack) -> Table:
    is_path = isinstance(source, str | os.PathLike)
    has_columns = hasattr(source, "columns") or hasattr(source, "features") or isinstance(source, Mapping)
    if not is_path and not has_columns and hasattr(source, "__len__"):
        items = source.tolist() if hasattr(source, "tolist") else list(source)
        source = items if any(isinstance(item, Mapping) for item in items) else {"label": items}
    named = {"label": label.removeprefix(PREFIX)} if label else {}
    reading = replace(options, columns=named, limit=None)
    gold = open_table(source, reading, header_score([_HEADER_ROLES], named), resources)
    return gold if is_path else replace(gold, name="gold")


def _cells_of(gold: Table) -> Cells:
    """A bad row is never skipped, since every later label would then move up."""
    cells: Cells = {name: [] for name in gold.columns}
    for block in gold.blocks(tuple(cells)):
        if block.problems:
            row = min(block.problems)
            raise gold.error(BadRow(int(block.lines[row]), block.problems[row]))
        for name, column in cells.items():
            column += block.cells(name)
    return cells


def _label_in(gold: Table, named: str | None) -> str:
    if len(gold.columns) == 1:
        return gold.columns[0]
    return Columns(gold, {"label": named.removeprefix(PREFIX)} if named else {}, ["label"]).require("label", _GOLD)


def _require_same_rows(
    table: Table,
    rows: int,
    gold: Table,
    labels: Sequence[object],
    ids: Sequence[object] | None,
    given: Mapping[str, str],
) -> None:
    id_column = Columns(gold, {}, ()).choose_id() or ""
    by_id = (
        f"If its ids are positions in the array from 0, use {pairs_flag('--columns', {**given, GOLD_ID: id_column})}"
    )
    if len(labels) != rows:
        lacks_header = len(gold.columns) == 1 and len(labels) == rows - 1 and not gold.has_types
        headless = f"If it has no header, use {pairs_flag('--columns', {**given, 'label': '1'})}"
        raise InputError(
            f"{table.name}: has {counted(rows, 'row')}, and {gold.name} has {len(labels):,}.\n"
            + (by_id if ids else headless if lacks_header else "Give a label for each row, in the same order.")
        )
    numbers = [whole_number(cell_text(cell) or "") for cell in ids or ()]
    if GOLD_ID not in given and set(numbers) == set(range(rows)) and numbers != list(range(rows)):
        raise InputError(
            f"{gold.name}: its ids are the positions of the rows of {table.name}, in another order.\n{by_id}\n"
            f"If its rows are in the array's order, use {pairs_flag('--columns', {**given, GOLD_ID: ''})}"
        )


def _with_columns(table: Table, added: Cells) -> Table:
    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks([name for name in names if name not in added]):
            # An array's lines count its rows from 1, without a gap.
            rows = slice(int(np.min(block.lines)) - 1, int(np.max(block.lines)))
            columns = {name: column_of(added[name][rows]) for name in names if name in added}
            yield replace(block, columns={**block.columns, **columns})

    return replace(table, columns=(*table.columns, *added), blocks=blocks)
