"""What delimited text and spreadsheets share: a header somewhere near the top, and rows below it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from spscore.data.block import BadRow, Record, Records
from spscore.errors import counted

log = logging.getLogger(__name__)

HEADER_SEARCH_ROWS = 50
MOST_WIDE_TITLES = 5

HeaderScore = Callable[[Sequence[str]], int]
"""Counts how many of the wanted column names a row holds."""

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
    return not any(map(str.strip, cells))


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


def grid_records(rows: Iterable[Row | BadRow], header: Header, remedy: str = "") -> Records:
    for row in _with_empty_texts(rows, header) if header.filled == 1 else rows:
        if isinstance(row, BadRow | Record):
            yield row
            continue
        line, cells = row
        if is_empty(cells) or _repeats(header, cells):
            continue
        if header.fits(cells):
            yield Record(line, dict(zip(header.names, cells, strict=False)), sum(map(len, cells)))
        else:
            found = counted(len(cells), "cell")
            yield BadRow(line, f"the row has {found}, and the header has {header.least_width}.{remedy}")


def _with_empty_texts(rows: Iterable[Row | BadRow], header: Header) -> Iterator[Row | BadRow | Record]:
    """Make each empty row of a single column a record, except for the blank lines at the end of the file."""
    name = header.names[header.least_width - 1]
    waiting: list[Record] = []
    for row in rows:
        if not isinstance(row, BadRow) and is_empty(row[1]):
            waiting.append(Record(row[0], {name: "".join(row[1])}))
            # Only "" gives one empty cell. A blank line has no cell.
            if list(row[1]) != [""]:
                continue
        yield from waiting
        waiting.clear()
        yield row


def _repeats(header: Header, cells: Sequence[str]) -> bool:
    """Return whether a row repeats the header, as happens where files were joined end to end."""
    if not header.line or header.filled < 2 or cells[0].strip("\ufeff ") != header.names[0]:
        return False
    return tuple(cell.strip() for cell in cells[1:]) == header.names[1:]
