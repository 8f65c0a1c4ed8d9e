"""A file that has been checked from end to end, and whose examples wait in a temporary Arrow file.

The check takes a small part of the time that the model does. It finds a bad row before an hour of scoring, and
it gives the row count and whatever must be known about the labels as a whole.
"""

import ast
import hashlib
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.cells import cell_text, is_blank
from spscore.data.example import SCHEMA, TEXTS, Chunk, Example, examples_of
from spscore.data.kept import Formats, KeptTypes, SheetTypes, kept_columns
from spscore.data.labels.gold import LabelReading
from spscore.data.list_arrays import is_blank_text, list_lengths, lists_of, row_sums, text_hashes, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.source import ROW_CHARACTERS, ROW_TOO_LONG
from spscore.data.spool import Spool
from spscore.data.table import BadRow, BadRows, Block, Table, column_of, warn_of_rows
from spscore.errors import listed, quoted
from spscore.store.hashes import add_to_data_hash

log = logging.getLogger(__name__)

Contents = Mapping[str, pa.ListArray]
"""A column for each field of `Content`. Those that have a default may be left out."""
_LITERAL = re.compile(r"""b'(?:[^'\\]|\\.)*+'|b"(?:[^"\\]|\\.)*+["]""")


class Content(NamedTuple):
    """What a layout finds in one row. `Example` describes the fields."""

    texts: tuple[str, ...]
    group: tuple[str, ...]
    gold: tuple[str, ...] | None
    options: tuple[str, ...] = ()
    answer_starts: tuple[int, ...] = ()


class Layout(Protocol):
    @property
    def roles(self) -> Mapping[str, str | None]:
        """The column that was chosen for each role, including "id"."""

    def read(self, block: Block) -> Contents:
        """Return the block's contents, and record its faulty rows in `block.problems`."""

    def conclude(self) -> LabelReading:
        """Report how the labels were read. It is called once, after the last block."""


def read_by_row(block: Block, content: Callable[[Mapping[str, object]], Content]) -> Contents:
    """Read a block with a function of one row's cells, which raises `RowError` if the row is faulty."""
    found = [row or Content((), (), None) for row in block.convert(content, block.rows())]
    return {
        name: block.array(values, TEXTS if name == "group" else SCHEMA.field(name).type)
        for name, values in zip(Content._fields, zip(*found, strict=True), strict=True)
    }


@dataclass(frozen=True)
class Dataset:
    name: str
    unit: str
    options: ReadOptions
    rows: int
    labelled_groups: int
    """The number of groups that have a label, counted only as far as two."""
    skipped: tuple[int, ...]
    """The lines of the bad rows that were skipped."""
    kept: tuple[str, ...]
    kept_types: Mapping[str, str]
    """The Arrow type of each kept column whose cells were not text."""
    sheet_formats: Mapping[str, Formats]
    """With `options.for_sheet`, how each kept column is written to a spreadsheet."""
    roles: Mapping[str, str]
    """The column that was read for each role."""
    labels: LabelReading
    spool: Spool
    data_hash: str
    """A hash of the texts and labels that does not depend on their order."""
    fingerprint: str
    """A hash of everything that the examples put in a dump, in order."""

    def batches(self) -> Iterator[Chunk]:
        return (batch for table in self.spool for batch in table.to_batches())

    def examples(self) -> Iterator[Example]:
        names = self.labels.class_of_key
        for example in (example for batch in self.batches() for example in examples_of(batch)):
            gold = example.gold and tuple(names.get(key, key) for key in example.gold)
            yield replace(example, gold=gold) if names else example


def check_dataset(table: Table, layout: Layout, options: ReadOptions) -> Dataset:
    """Read and check every row of `table`, up to --limit."""
    chosen = {role: column for role, column in layout.roles.items() if column is not None}
    log.info("%s: columns %s", table.name, listed(f"{role}={column}" for role, column in chosen.items()))
    kept = kept_columns(table, options.keep)
    columns = tuple(dict.fromkeys([*chosen.values(), *kept]))
    table = unwrap_byte_literals(table, columns, options.limit)

    spool, fingerprint, bad = Spool(), hashlib.sha256(), BadRows(table, options.skip_bad_rows)
    rows, data_hash, groups, empty = 0, "0", set[int](), []
    types, sheet_types = KeptTypes(kept), SheetTypes(kept if options.for_sheet else (), table.has_types)
    for chunk in _chunks(table, columns, layout, kept, bad, options.limit, (types.add, sheet_types.add)):
        fingerprint.update(spool.add(pa.table(chunk)))
        rows += len(chunk)
        content_hashes = zip_columns([chunk["content_hash"].cast(pa.string())], len(chunk))
        data_hash = add_to_data_hash(data_hash, [int(text_hashes(content_hashes, chunk["gold"]).sum())])
        if len(groups) < 2:
            groups.update(chunk["group_hash"].filter(chunk["gold"].is_valid()).unique()[:2].to_pylist())
        blanks = row_sums(is_blank_text(chunk["texts"].flatten()), list_lengths(chunk["texts"]))
        empty += chunk["line"].filter(blanks > 0).to_pylist()
    bad.conclude(rows)
    warn_of_rows(table, empty, "scored with an empty text")
    return Dataset(
        name=table.name,
        unit=table.unit,
        options=options,
        rows=rows,
        labelled_groups=min(len(groups), 2),
        skipped=tuple(bad.lines),
        kept=kept,
        kept_types=types.conclude(),
        sheet_formats=sheet_types.conclude(types.conclude()),
        roles=chosen,
        labels=layout.conclude(),
        spool=spool,
        data_hash=data_hash,
        fingerprint=fingerprint.hexdigest(),
    )


def unchecked_examples(table: Table, layout: Layout, limit: int | None) -> Iterator[Chunk]:
    """Read a few rows in memory, without the notes and the hashes of a whole file."""
    return _chunks(table, table.columns, layout, (), BadRows(table, skip=False), limit)


def _chunks(
    table: Table,
    columns: Sequence[str],
    layout: Layout,
    kept: Sequence[str],
    bad: BadRows,
    limit: int | None,
    observers: Sequence[Callable[[Block], None]] = (),
) -> Iterator[Chunk]:
    """Yield the good rows, and hand the bad ones to `bad`. No row after the last of `limit` good ones is looked at."""
    position = good = 0
    for block in table.blocks(columns):
        start = 0
        while start < len(block):
            end = len(block) if limit is None else min(len(block), start + limit - good)
            part = block if end - start == len(block) else block.take(np.arange(start, end))
            ids = None if layout.roles["id"] else _places(table, part, position)
            chunk = _examples(part, layout, kept, ids, bad)
            for observe in observers:
                observe(part)
            start, position, good = end, position + len(part), good + len(chunk)
            if len(chunk):
                yield chunk
            if good == limit:
                return


def _places(table: Table, block: Block, position: int) -> pa.Array:
    """Return ids for rows that have none. `position` is that of the block's first row among the file's rows."""
    if table.row_ids is None:
        return pa.array(np.arange(position, position + len(block))).cast(pa.string())
    ids = [cell_text(table.row_ids[line - 1]) or "" for line in block.lines.tolist()]
    return block.array(ids, pa.string())


def _examples(block: Block, layout: Layout, kept: Sequence[str], ids: pa.Array | None, bad: BadRows) -> Chunk:
    """`ids` are given if the file has no id column."""
    unparsed, rows, id_column = set(block.problems), len(block), layout.roles["id"]
    contents = layout.read(block)
    characters = pc.utf8_length(contents["texts"].flatten()).fill_null(0).to_numpy()
    for row in np.flatnonzero(row_sums(characters, list_lengths(contents["texts"])) > ROW_CHARACTERS).tolist():
        block.problems.setdefault(row, ROW_TOO_LONG)
    if id_column is not None:
        ids = block.texts(id_column, required=False).fill_null("")
    columns = {
        "id": ids,
        "line": pa.array(block.lines),
        "kept": zip_columns([block.texts(name, required=False) for name in kept], rows),
        **{
            name: lists_of(pa.nulls(0, SCHEMA.field(name).type.value_type), np.zeros(rows, np.int64))
            for name in ("options", "answer_starts", "ignored_words")
        },
        **contents,
    }
    if block.problems:
        # One line of JSON may hold many examples, so a message names the id too.
        named = block.cells(id_column) if id_column else [None] * rows
        for row, problem in sorted(block.problems.items()):
            name = None if row in unparsed else cell_text(named[row])
            bad.add(BadRow(int(block.lines[row]), f"id {quoted(name)}: {problem}" if name else problem))
        good = np.delete(np.arange(rows), list(block.problems))
        columns = {name: column.take(good) for name, column in columns.items()}
    columns |= {"content_hash": text_hashes(columns["texts"]), "group_hash": text_hashes(columns["group"])}
    return pa.record_batch([columns[name] for name in SCHEMA.names], SCHEMA)


def unwrap_byte_literals(table: Table, columns: Sequence[str], limit: int | None) -> Table:
    """Return `table` with the b'…' removed from each of `columns` in which every cell has it."""
    wrapped = _wrapped_columns(table, columns, limit)
    if not wrapped:
        return table
    log.info("%s: every cell of %s is wrapped as b'…', and was unwrapped", table.name, listed(wrapped))

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks(names):
            texts = {name: column_of(list(map(_unwrapped, block.cells(name)))) for name in wrapped}
            yield replace(block, columns={**block.columns, **texts})

    return replace(table, blocks=blocks)


def _wrapped_columns(table: Table, columns: Sequence[str], limit: int | None) -> list[str]:
    """Look at all the columns in one reading, which ends as soon as each has shown a plain cell."""
    possible, seen, left = list(columns), set[str](), limit
    for block in table.blocks(columns):
        rows = [row for row in range(len(block)) if row not in block.problems][:left]
        plain = set()
        for name in possible:
            cells = block.cells(name)
            for cell in (cells[row] for row in rows if not is_blank(cells[row])):
                if _unwrapped(cell) is cell:
                    plain.add(name)
                    break
                seen.add(name)
        possible, left = [name for name in possible if name not in plain], left and left - len(rows)
        if not possible or left == 0:
            break
    return [name for name in possible if name in seen]


def _unwrapped(cell: object) -> object:
    """Return the text inside a bytes literal, and any other cell as it is."""
    if not isinstance(cell, str) or not _LITERAL.fullmatch(cell.strip()):
        return cell
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell.strip()).decode()
    except (SyntaxError, ValueError):
        return cell
