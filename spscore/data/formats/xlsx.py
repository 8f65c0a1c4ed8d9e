"""Excel workbooks."""

import io
import logging
import warnings

from spscore.data.columns import HeaderScore
from spscore.data.formats.grid import HEADER_SEARCH_ROWS, Header, Row, best_header, grid_blocks, is_empty, note_titles
from spscore.data.formats.xlsx_cells import Workbook
from spscore.data.options import ReadOptions
from spscore.data.source import Source
from spscore.data.table import Table
from spscore.errors import InputError, first_line, listed, quoted
from spscore.garbage import collection_paused

log = logging.getLogger(__name__)


@collection_paused()
def xlsx_table(source: Source, options: ReadOptions, score: HeaderScore | None) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = _read_sheets(source, options.sheet)
    except InputError:
        raise
    except Exception as error:  # The zip and XML parsers raise errors of many kinds.
        raise InputError(f"{source.name}: is not a whole xlsx workbook: {first_line(error)}") from error
    headers = {title: _header(rows, score) for title, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{source.name}: is empty.")
    best = max(header.score for header in headers.values())
    titles = [title for title, header in headers.items() if header.score >= min(best, 2)]
    if len(titles) > 1:
        raise InputError(
            f"{source.name}: several sheets could hold the data ({listed(titles)}).\nName one with --sheet."
        )
    header, rows = headers[titles[0]], sheets[titles[0]]
    log.info("%s: sheet %s", source.name, quoted(titles[0]))
    note_titles(source.name, header, "row")
    width = header.least_width
    # In a sheet, a cell to the right of the table shifts nothing, so it is no fault.
    below = [
        (line, cells if len(cells) == width else [*cells, *[""] * width][:width])
        for line, cells in rows
        if line > header.line
    ]
    if header.filled == 1 and below:
        filled = {line: cells for line, cells in below if not is_empty(cells)}
        below = [(line, filled.get(line, [])) for line in range(header.line + 1, max(filled, default=0) + 1)]
    return Table(source.name, header.names, lambda names: grid_blocks(below, header, names), "row")


def _header(rows: list[Row], score: HeaderScore | None) -> Header:
    header = best_header(rows[:HEADER_SEARCH_ROWS], score) if score else None
    return header or Header.numbered(max(len(cells) for _, cells in rows))


def _read_sheets(source: Source, wanted: str | None) -> dict[str, list[Row]]:
    with source.open() as file:
        book = Workbook(io.BytesIO(file.read()))
    if wanted is None:
        titles = book.visible_titles
    elif not (titles := [title for title in book.titles if title.casefold() == wanted.casefold()]):
        raise InputError(f"{source.name}: has no sheet {quoted(wanted)}, only {listed(book.titles)}.")
    return {title: book.rows(title) for title in titles}
