"""What delimited text and spreadsheets share: a header somewhere near the top, and rows below it.

Among several columns, a row whose cells are all blank is what a spreadsheet leaves behind, and is passed over. In a
table of one column it is an empty text, which keeps its place. So is a row whose text is "" while its other cells are
null or absent.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from spscore.arrays import Bools
from spscore.data.cells import MISSING, cell_text, is_blank
from spscore.data.columns import TEXT, HeaderScore, names_in, plain
from spscore.data.table import BadRow, Block, Record, column_of, grouped
from spscore.errors import counted

log = logging.getLogger(__name__)


HEADER_SEARCH_ROWS = 50
MOST_WIDE_TITLES = 5


Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Header:
    line: int
    """The header's last line, or 0 if the file has no header."""
    names: tuple[str, ...]
    score: int = 0
    titles: int = 0
    """The number of non-empty rows above the header."""

    @classmethod
    def numbered(cls, width: int) -> "Header":
        return cls(0, tuple(str(number) for number in range(1, width + 1)))

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.names))

    @cached_property
    def least_width(self) -> int:
        """Cells under unnamed last columns may be left off."""
        return max((i + 1 for i, name in enumerate(self.names) if name), default=0)

    def fits(self, cells: Sequence[str]) -> bool:
        if len(cells) == self.least_width:
            return True
        # Under an unnamed last column, a cell that starts with a space is the rest of "good, but slow".
        spilled = any(cell.startswith(" ") and cell.strip() for cell in cells[self.least_width :])
        return len(cells) >= self.least_width and is_empty(cells[len(self.names) :]) and not spilled


def is_empty(cells: Sequence[str]) -> bool:
    return not (cells and cells[0].strip()) and not any(map(str.strip, cells))


def best_header(rows: Iterable[Row], score: HeaderScore) -> Header | None:
    """Return the first row that names the most columns, among those that have only titles above them."""
    above: list[Header] = []
    best = None
    for line, cells in rows:
        if is_empty(cells):
            continue
        header = Header(line, tuple(cell.strip() for cell in cells), score(cells), len(above))
        if best is None or (header.score > best.score and _are_titles(above, header)):
            best = header
        above.append(header)
    return best


def _are_titles(above: Sequence[Header], header: Header) -> bool:
    """Return whether the rows above a possible header are only titles.

    If they are as wide as it is, they are more likely the real header and its data, and the possible header is a
    row that happens to say "comment".
    """
    wide = [row for row in above if row.filled >= header.filled]
    if any(row.score for row in wide):
        return False
    set_apart = above[-1].line < header.line - 1
    return not wide or (len(wide) <= MOST_WIDE_TITLES and (set_apart or header.score >= 2))


def note_titles(file: str, header: Header, unit: str) -> None:
    if header.titles:
        log.info("%s: the header is on %s %d; what stands above it was passed over", file, unit, header.line)


def grid_blocks(
    rows: Iterable[Row | BadRow], header: Header, names: Sequence[str] | None = None, remedy: str = ""
) -> Iterator[Block]:
    """Return the columns `names`, or by default all, of the rows below a header. `remedy` is for a row that is bad."""
    for group in grouped(_data_rows(rows, header, remedy), _characters):
        problems = {place: row.problem for place, row in enumerate(group) if isinstance(row, BadRow)}
        lines, cells = zip(*[(row.line, ()) if isinstance(row, BadRow) else row for row in group], strict=True)
        found = dict(zip(header.names, zip_longest(*cells, fillvalue=MISSING), strict=False))
        absent = [MISSING] * len(group)
        columns = {name: column_of(list(found.get(name, absent))) for name in (found if names is None else names)}
        yield Block(np.array(lines, np.int64), columns, problems)


def _characters(row: Row | BadRow) -> int:
    return 0 if isinstance(row, BadRow) else sum(map(len, row[1]))


def _data_rows(rows: Iterable[Row | BadRow], header: Header, remedy: str) -> Iterator[Row | BadRow]:
    """Leave out the rows that are no examples, and mark those that do not fit the header.

    Each empty row of a single column is an example, except for the blank lines at the end of the file.
    """
    waiting: list[Row] = []
    for row in rows:
        if isinstance(row, BadRow):
            kept: Row | BadRow | None = row
        elif not is_empty(cells := row[1]):
            if _repeats(header, cells):
                continue
            kept = row if header.fits(cells) else BadRow(row[0], _misfit(header, cells) + remedy)
        elif header.filled == 1:
            waiting.append((row[0], [*[""] * (header.least_width - 1), "".join(cells)]))
            # Only "" gives one empty cell. A blank line has no cell.
            if list(cells) != [""]:
                continue
            kept = None
        else:
            continue
        if waiting:
            yield from waiting
            waiting.clear()
        if kept:
            yield kept


def _misfit(header: Header, cells: Sequence[str]) -> str:
    return f"the row has {counted(len(cells), 'cell')}, and the header has {header.least_width}."


def _repeats(header: Header, cells: Sequence[str]) -> bool:
    """Return whether a row repeats the header, as happens where files were joined end to end."""
    if not header.line or header.filled < 2 or cells[0].strip("\ufeff ") != header.names[0]:
        return False
    return tuple(cell.strip() for cell in cells[1:]) == header.names[1:]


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
