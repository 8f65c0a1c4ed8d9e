"""What delimited text and spreadsheets share: a header somewhere near the top, and rows below it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from spscore.data.table import BadRow, Record, Records

HEADER_SEARCH_ROWS = 50

HeaderScore = Callable[[Sequence[str]], int]
"""How many of the columns that are looked for a row names."""

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Header:
    line: int
    """Its last line; 0 where the file has no header."""
    names: tuple[str, ...]
    score: int = 0

    @classmethod
    def numbered(cls, width: int) -> "Header":
        return cls(0, tuple(str(number) for number in range(1, width + 1)))

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))

    @property
    def least_width(self) -> int:
        """Cells under unnamed last columns may be left off."""
        return max((i + 1 for i, name in enumerate(self.names) if name), default=0)

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.least_width and is_empty(cells[len(self.names) :])


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def best_header(rows: Iterable[Row], score: HeaderScore) -> Header | None:
    """The first of the rows that name the most columns. A title above it names fewer."""
    headers = (
        Header(line, tuple(cell.strip() for cell in cells), score(cells)) for line, cells in rows if not is_empty(cells)
    )
    return max(headers, key=lambda header: header.score, default=None)


def grid_records(rows: Iterable[Row | BadRow], header: Header, remedy: str = "") -> Records:
    for row in rows:
        if isinstance(row, BadRow):
            yield row
            continue
        line, cells = row
        if is_empty(cells) or _repeats(header, cells):
            continue
        if header.fits(cells):
            yield Record(line, dict(zip(header.names, cells, strict=False)))
        else:
            found = f"{len(cells)} cell" + "s" * (len(cells) != 1)
            yield BadRow(line, f"the row has {found}, and the header has {len(header.names)}.{remedy}")


def _repeats(header: Header, cells: Sequence[str]) -> bool:
    """Files joined end to end repeat their header."""
    if not header.line or header.filled < 2 or cells[0].strip("\ufeff ") != header.names[0]:
        return False
    return tuple(cell.strip() for cell in cells[1:]) == header.names[1:]
