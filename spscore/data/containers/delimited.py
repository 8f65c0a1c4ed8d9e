"""CSV, TSV and their kin, whatever the file is called."""

import csv
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from spscore.data.containers.grid import (
    HEADER_SEARCH_ROWS,
    Header,
    HeaderScore,
    Row,
    best_header,
    grid_records,
    is_empty,
)
from spscore.data.limits import ROW_CHARACTERS, ROW_TOO_LONG
from spscore.data.options import ReadOptions
from spscore.data.source import Source
from spscore.data.table import BadRow, Table
from spscore.data.text import lines
from spscore.errors import InputError

log = logging.getLogger(__name__)

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
NO_DELIMITER = "\udfff"
"""For a file of one column, where a comma is part of the text. Decoded text never holds this character."""
QUOTING_SAMPLE_ROWS = 10_000
"""With --limit, the least that is read to tell how the file quotes."""
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"', re.DOTALL)


@dataclass(frozen=True)
class _Reading:
    """One way to cut a file into cells."""

    source: Source
    encoding: str
    delimiter: str
    header: Header
    quoted: bool = True
    padded: bool = False
    """Whether the header has spaces after its delimiters, so that the rows' are no part of their cells."""

    def rows(self) -> Iterator[Row | BadRow]:
        csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))
        reader = csv.reader(
            islice(lines(self.source, self.encoding), self.header.line, None),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=True,
        )
        while True:
            line = self.header.line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                yield BadRow(line, _quote_problem(error, line, self.header.line + reader.line_num))
            else:
                yield line, cells


@dataclass(frozen=True)
class _Tally:
    rows: int
    faults: int
    quoted_cells: int
    """Cells that a CSV writer could have quoted, of which `escaped_cells` double a quote inside."""
    escaped_cells: int
    stray_cells: int
    """Cells with a quote that no CSV writer would have left as it is."""


def delimited_table(source: Source, options: ReadOptions, score: HeaderScore | None) -> Table:
    """Without `score`, the file has no header and its columns are numbered from 1."""
    reading = _find_header(source, options.encoding, score)
    if options.quoting == "auto":
        reading = _choose_quoting(reading, options.limit and max(options.limit, QUOTING_SAMPLE_ROWS))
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
    return Table(source.name, reading.header.names, lambda _: grid_records(reading.rows(), reading.header, remedy))


def _find_header(source: Source, encoding: str, score: HeaderScore | None) -> _Reading:
    numbered = ((number, line) for number, line in enumerate(lines(source, encoding), 1) if line.strip())
    top = dict(islice(numbered, HEADER_SEARCH_ROWS))
    readings = []
    for delimiter in DELIMITERS:
        rows = [(number, _split(line, delimiter)) for number, line in top.items()]
        if score is None:
            readings.append(_headerless(source, encoding, delimiter))
        elif header := best_header(rows, score):
            padded = f"{delimiter} " in top[header.line] and delimiter != "\t"
            readings.append(_Reading(source, encoding, delimiter, header, padded=padded))
    if not top or not readings:
        raise InputError(f"{source.name}: is empty.")
    best = max(readings, key=lambda r: (r.header.score, -r.header.line, len(r.header.names)))
    if not best.header.score:
        best = max(readings, key=lambda reading: len(reading.header.names))
    return replace(best, delimiter=NO_DELIMITER) if len(best.header.names) == 1 else best


def _headerless(source: Source, encoding: str, delimiter: str) -> _Reading:
    """A delimiter counts only if it gives the first rows one width; tabs are tried with bare quotes."""
    reading = _Reading(source, encoding, delimiter, Header.numbered(1), quoted=delimiter != "\t")
    rows = [row[1] for row in islice(reading.rows(), HEADER_SEARCH_ROWS) if not isinstance(row, BadRow)]
    widths = [len(cells) for cells in rows if not is_empty(cells)]
    usual = max(widths, key=widths.count, default=1)
    width = usual if widths.count(usual) >= 0.9 * len(widths) else 1
    return replace(reading, header=Header.numbered(width), quoted=True)


def _split(line: str, delimiter: str) -> list[str]:
    """One line alone, so that an unclosed quote in a title cannot swallow the header."""
    return next(csv.reader([line.rstrip("\r\n")[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _choose_quoting(quoted: _Reading, most_rows: int | None) -> _Reading:
    """Tab files come with CSV quoting and with bare quotes. Either, read as the other, loses text or rows."""
    bare = replace(quoted, quoted=False)
    as_bare = _tally(bare, most_rows)
    if not as_bare.quoted_cells + as_bare.stray_cells:
        return quoted
    as_quoted = _tally(quoted, most_rows)
    if quoted.delimiter not in ("\t", NO_DELIMITER):
        choice = quoted
    elif quoted.delimiter == NO_DELIMITER and not as_quoted.faults and as_quoted.rows != as_bare.rows:
        # In one column any line is a valid row, so that being valid says nothing for bare quotes.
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


def _tally(reading: _Reading, most_rows: int | None) -> _Tally:
    rows = faults = quoted = escaped = stray = 0
    for row in islice(reading.rows(), most_rows):
        if isinstance(row, BadRow):
            faults += 1
        elif not is_empty(cells := row[1]):
            rows += 1
            faults += not reading.header.fits(cells)
            for cell in (cell for cell in cells if '"' in cell):
                inside = _QUOTED.fullmatch(cell)
                quoted += bool(inside)
                escaped += bool(inside and '"' in inside[1])
                stray += not inside
    return _Tally(rows, faults, quoted, escaped, stray)


def _quote_problem(error: csv.Error, first: int, last: int) -> str:
    if "field limit" in str(error):
        return f"{ROW_TOO_LONG} A quote may be unclosed."
    span = f" It runs on to line {last}." if last > first else ""
    return (
        f"a quoted cell is not closed properly.{span}\n"
        "Double each quote inside it, or use --quoting none if the file's quotes are plain text."
    )
