"""CSV, TSV and other delimited text, whatever the file is called."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from spscore.data.columns import HeaderScore
from spscore.data.formats.grid import HEADER_SEARCH_ROWS, Header, Row, best_header, grid_blocks, is_empty, note_titles
from spscore.data.options import ReadOptions
from spscore.data.source import ROW_CHARACTERS, ROW_TOO_LONG, EmptyFileError, Source, lines
from spscore.data.table import BadRow, Block, Table, spooled_table

log = logging.getLogger(__name__)

NO_DELIMITER = "\udfff"
"""The delimiter of a one-column file, where a comma is part of the text. Decoded text never holds this character."""
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"', re.DOTALL)
DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
QUOTING_SAMPLE_ROWS = 10_000
"""With --limit, at least this many rows are read to tell how the file quotes its cells."""


@dataclass(frozen=True)
class Dialect:
    source: Source
    encoding: str
    delimiter: str
    header: Header
    quoted: bool = True
    padded: bool = False
    """Whether the header has a space after each delimiter. If so, such spaces in the rows are dropped too."""

    def rows(self) -> Iterator[Row | BadRow]:
        source = islice(lines(self.source, self.encoding), self.header.line, None)
        again: deque[str] = deque()
        taken: list[str] = []

        def take() -> Iterator[str]:
            while (text := again.popleft() if again else next(source, None)) is not None:
                taken.append(text)
                yield text

        line = self.header.line + 1
        while True:
            quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            reader = csv.reader(
                take(), delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.padded, strict=True
            )
            try:
                for cells in reader:
                    yield line, cells
                    line += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                yield BadRow(line, _quote_problem(error, line, line + len(taken) - 1))
                # An unclosed quote has swallowed the lines after it, which are rows of their own.
                again.extendleft(reversed(taken[1:]))
                line += 1
                taken.clear()


def _quote_problem(error: csv.Error, first: int, last: int) -> str:
    if "field limit" in str(error):
        return f"{ROW_TOO_LONG} A quote may be unclosed."
    span = f" It runs on to line {last}." if last > first else ""
    return (
        f"a quoted cell is not closed properly.{span}\n"
        "Double each quote inside it, or use --quoting none if the file's quotes are plain text."
    )


@dataclass(frozen=True)
class _Tally:
    rows: int
    faults: int
    escaped_cells: int
    """Cells that a CSV writer could have quoted, and that have a doubled quote inside."""
    stray_cells: int
    """Cells with a quote that no CSV writer would have left as it is."""


def choose_quoting(quoted: Dialect, most_rows: int | None) -> Dialect:
    """Choose between CSV quoting and quotes as text. Tab files use both, and the wrong choice loses text or rows."""
    rows = islice(lines(quoted.source, quoted.encoding), quoted.header.line, None)
    if not any('"' in line for line in islice(rows, most_rows)):
        return quoted
    bare, always_quoted = replace(quoted, quoted=False), quoted.delimiter not in ("\t", NO_DELIMITER)
    as_bare = _tally(bare, most_rows, until_fault=always_quoted)
    if always_quoted and as_bare.faults:
        return quoted
    as_quoted = _tally(quoted, most_rows)
    if always_quoted:
        choice = quoted
    elif quoted.delimiter == NO_DELIMITER and not as_quoted.faults and as_quoted.rows != as_bare.rows:
        # In one column every line is a valid row, so valid rows are no evidence that quotes are text.
        choice = quoted
    elif as_quoted.faults != as_bare.faults:
        # A faulty row in a file that plainly doubles its quotes is a bad row, not a sign of bare quotes.
        plainly_quoted = as_bare.escaped_cells > as_bare.stray_cells
        choice = quoted if as_quoted.faults < as_bare.faults or plainly_quoted else bare
    else:
        choice = bare if as_bare.stray_cells > as_bare.escaped_cells else quoted
    cut_short = most_rows is not None and as_bare.rows >= most_rows
    if not as_quoted.faults and not as_bare.faults and as_quoted.rows != as_bare.rows and not cut_short:
        log.warning(
            "%s: has %s rows with CSV quoting and %s with quotes read as text. It was read with --quoting %s.\n"
            "If that is wrong, use --quoting %s.",
            quoted.source.name,
            f"{as_quoted.rows:,}",
            f"{as_bare.rows:,}",
            *(("csv", "none") if choice.quoted else ("none", "csv")),
        )
    return choice


def _tally(reading: Dialect, most_rows: int | None, until_fault: bool = False) -> _Tally:
    rows = faults = escaped = stray = 0
    for row in islice(reading.rows(), most_rows):
        if isinstance(row, BadRow):
            faults += 1
        elif not is_empty(cells := row[1]) or (reading.delimiter == NO_DELIMITER and cells == [""]):
            rows += 1
            faults += not reading.header.fits(cells)
            for cell in [cell for cell in cells if '"' in cell]:
                inside = _QUOTED.fullmatch(cell)
                escaped += bool(inside and '"' in inside[1])
                stray += not inside
        if faults and until_fault:
            break
    return _Tally(rows, faults, escaped, stray)


def delimited_table(source: Source, options: ReadOptions, score: HeaderScore | None) -> Table:
    """Without `score`, the file has no header and its columns are numbered from 1."""
    csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))
    reading = _find_header(source, options.encoding, score)
    note_titles(source.name, reading.header, "line")
    if options.quoting == "auto":
        reading = choose_quoting(reading, options.limit and max(options.limit, QUOTING_SAMPLE_ROWS))
    else:
        reading = replace(reading, quoted=options.quoting == "csv")
    kind = DELIMITERS.get(reading.delimiter)
    log.info(
        "%s: %s, %s",
        source.name,
        f"{kind}-separated" if kind else "one column",
        "CSV quoting" if reading.quoted else "quotes read as text",
    )
    remedy = f"\nA text that holds a {kind} must be in double quotes." if reading.quoted and kind else ""
    # Python's csv module ends lines so on Windows unless told otherwise, which puts a blank line after every row.
    double_spaced = b"\r\r\n" in source.head()

    def blocks(names: Sequence[str] | None = None) -> Iterator[Block]:
        rows = (row for row in reading.rows() if isinstance(row, BadRow) or row[1]) if double_spaced else reading.rows()
        return grid_blocks(rows, reading.header, names, remedy)

    if options.limit:
        # Only the top of the file is needed, so it is read again and not stored.
        return Table(source.name, reading.header.names, blocks, has_types=False)
    return replace(spooled_table(source.name, blocks()), columns=reading.header.names, has_types=False)


def _find_header(source: Source, encoding: str, score: HeaderScore | None) -> Dialect:
    numbered = ((number, line) for number, line in enumerate(lines(source, encoding), 1) if line.strip())
    top = dict(islice(numbered, HEADER_SEARCH_ROWS))
    readings = []
    for delimiter in DELIMITERS:
        if score is None:
            readings.append(_headerless(source, encoding, delimiter))
        elif header := best_header(_top_rows(top, delimiter), score):
            padded = delimiter != "\t" and top[header.line].count(f"{delimiter} ") >= len(header.names) - 1 > 0
            readings.append(Dialect(source, encoding, delimiter, header, padded=padded))
    if not top or not readings:
        raise EmptyFileError(f"{source.name}: is empty.")
    best = max(readings, key=lambda r: (r.header.score, -r.header.line, len(r.header.names)))
    widest = max(readings, key=lambda reading: len(reading.header.names))
    # If a file clearly has columns, a single word inside one of its quoted cells is not the header.
    if not best.header.score or (
        len(best.header.names) == 1 and any('"' in top[n] for n in top if n < best.header.line)
    ):
        best = widest
    return replace(best, delimiter=NO_DELIMITER) if len(best.header.names) == 1 else best


def _top_rows(top: dict[int, str], delimiter: str) -> Iterator[Row]:
    """Parse each line separately, so that an unclosed quote in a title cannot swallow the header.

    A quoted cell that does close, such as a heading with a line break in it, still joins its lines.
    """
    numbers = list(top)
    while numbers:
        reader = csv.reader((top[n] for n in numbers), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = next(csv.reader([top[numbers[0]].rstrip("\r\n")], delimiter=delimiter)), 1
        yield numbers[used - 1], cells
        del numbers[:used]


def _headerless(source: Source, encoding: str, delimiter: str) -> Dialect:
    """A delimiter counts only if it gives the first rows the same width. Tabs are tried with quotes as text."""
    reading = Dialect(source, encoding, delimiter, Header.numbered(1), quoted=delimiter != "\t")
    rows = [row[1] for row in islice(reading.rows(), HEADER_SEARCH_ROWS) if not isinstance(row, BadRow)]
    widths = [len(cells) for cells in rows if not is_empty(cells)]
    usual = max(widths, key=widths.count, default=1)
    width = usual if widths.count(usual) >= 0.9 * len(widths) else 1
    return replace(reading, header=Header.numbered(width), quoted=True)
