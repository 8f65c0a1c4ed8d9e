"""CSV, TSV and other delimited text, whatever the file is called."""

import csv
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from spscore.data.block import BadRow, Block, blocks_of
from spscore.data.formats.dialect import NO_DELIMITER, Dialect
from spscore.data.formats.grid import (
    HEADER_SEARCH_ROWS,
    Header,
    HeaderScore,
    Row,
    best_header,
    grid_records,
    is_empty,
    note_titles,
)
from spscore.data.formats.quoting import choose_quoting
from spscore.data.limits import ROW_CHARACTERS
from spscore.data.options import ReadOptions
from spscore.data.source import Source
from spscore.data.table import Table, spooled_table
from spscore.data.text import lines
from spscore.errors import InputError

log = logging.getLogger(__name__)

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
QUOTING_SAMPLE_ROWS = 10_000
"""With --limit, at least this many rows are read to tell how the file quotes its cells."""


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
        return blocks_of(grid_records(rows, reading.header, remedy), names)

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
        raise InputError(f"{source.name}: is empty.")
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
