"""Rows whose cells are all blank.

Among several columns they are what a spreadsheet leaves behind, and are passed over. In a table of one column such a
row is an empty text, which keeps its place.
"""

from collections.abc import Iterable
from dataclasses import replace

from spscore.data.block import BadRow, Block, Record, column_of
from spscore.data.cells import cell_text, is_blank


def settle_empty_rows(records: Iterable[Record | BadRow]) -> list[Record | BadRow]:
    rows = [(record, isinstance(record, Record) and all(map(is_blank, record.cells.values()))) for record in records]
    filled = [record for record, empty in rows if not empty]
    columns = {
        name
        for record in filled or [record for record, _ in rows]
        if isinstance(record, Record)
        for name in record.cells
    }
    if len(columns) != 1:
        return filled
    (only,) = columns
    return [
        Record(record.line, {only: cell_text(record.cells.get(only)) or ""})
        if empty and isinstance(record, Record)
        else record
        for record, empty in rows
    ]


def with_empty_texts(block: Block, only: str) -> Block:
    """Return a block of a one-column table, with an empty text in each row that is null or lacks the column."""
    empty = block.is_empty()
    if not empty.any():
        return block
    cells = [cell_text(cell) or "" if blank else cell for cell, blank in zip(block.cells(only), empty, strict=True)]
    return replace(block, columns={only: column_of(cells)})
