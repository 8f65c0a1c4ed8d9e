"""A file that has been checked from end to end, and whose examples wait in a temporary Arrow file.

The check takes a small part of the time that the model does. It finds a bad row before an hour of scoring, and
it gives the row count and whatever must be known about the labels as a whole.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.bad_rows import BadRows, warn_of_rows
from spscore.data.block import BadRow, Block
from spscore.data.byte_literals import unwrap_byte_literals
from spscore.data.cells import cell_text
from spscore.data.example import SCHEMA, Chunk, Example, examples_of
from spscore.data.hashing import text_hashes
from spscore.data.kept import KeptTypes, kept_columns
from spscore.data.labels.matching import LabelReading
from spscore.data.layout import Layout
from spscore.data.limits import ROW_CHARACTERS, ROW_TOO_LONG
from spscore.data.list_arrays import is_blank_text, list_lengths, lists_of, row_sums, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.sheet_types import Formats, SheetTypes
from spscore.data.spool import Spool
from spscore.data.table import Table
from spscore.errors import listed, quoted
from spscore.store.hashes import add_to_data_hash

log = logging.getLogger(__name__)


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
            for name in ("options", "answer_starts")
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
