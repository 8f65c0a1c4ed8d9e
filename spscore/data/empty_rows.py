"""Rows whose cells are all blank.

Among several columns they are what a spreadsheet leaves behind, and are passed over. In a table of one column such a
row is an empty text, which keeps its place. So is a row whose text is "" while its other cells are null or absent.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from spscore.arrays import Bools
from spscore.data.block import BadRow, Block, Record, column_of
from spscore.data.cells import cell_text, is_blank
from spscore.data.columns import TEXT, names_in, plain


def leftover_rows(block: Block) -> Bools:
    """Return, for each row, whether it is blank and no example. The block must have all of the table's columns."""
    empty = block.is_empty()
    if empty.any():
        empty[empty] = list(map(_is_leftover, block.take(np.flatnonzero(empty)).rows()))
    return empty


def _is_leftover(cells: Mapping[str, object]) -> bool:
    if not all(map(is_blank, cells.values())):
        return False
    texts = [name for name, cell in cells.items() if isinstance(cell, str)]
    return len(texts) != 1 or plain(texts[0]) not in names_in(TEXT)


def settle_empty_rows(records: Iterable[Record | BadRow]) -> list[Record | BadRow]:
    rows = [(record, isinstance(record, Record) and _is_leftover(record.cells)) for record in records]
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
