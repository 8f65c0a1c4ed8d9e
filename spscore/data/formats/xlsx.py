"""Excel workbooks."""

import datetime
import io
import logging
import re
import warnings
from bisect import bisect
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import openpyxl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from spscore.data.cells import FailedFormula, SheetCell, cell_text
from spscore.data.columns import HeaderScore
from spscore.data.formats.grid import HEADER_SEARCH_ROWS, Header, Row, best_header, grid_records, is_empty, note_titles
from spscore.data.options import ReadOptions
from spscore.data.source import Source
from spscore.data.table import Table, blocks_of
from spscore.errors import InputError, first_line, listed, quoted

log = logging.getLogger(__name__)


def xlsx_table(source: Source, options: ReadOptions, score: HeaderScore | None) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = _read_sheets(source, options.sheet)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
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
    width = len(header.names)
    # In a sheet, a cell to the right of the table shifts nothing, so it is no fault.
    below = [(line, [*cells, *[""] * width][: header.least_width]) for line, cells in rows if line > header.line]
    if header.filled == 1 and below:
        filled = {line: cells for line, cells in below if not is_empty(cells)}
        below = [(line, filled.get(line, [])) for line in range(header.line + 1, max(filled, default=0) + 1)]
    return Table(source.name, header.names, lambda names: blocks_of(grid_records(below, header), names), "row")


def _header(rows: list[Row], score: HeaderScore | None) -> Header:
    header = best_header(rows[:HEADER_SEARCH_ROWS], score) if score else None
    return header or Header.numbered(max(len(cells) for _, cells in rows))


def _read_sheets(source: Source, wanted: str | None) -> dict[str, list[Row]]:
    with source.open() as file:
        content = file.read()
    reader = ExcelReader(io.BytesIO(content), read_only=True)
    reader.read()
    parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    with (
        closing(reader.wb) as typed,
        closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as computed,
    ):
        if wanted is None:
            titles = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
        else:
            titles = [title for title in typed.sheetnames if title.casefold() == wanted.casefold()]
            if not titles:
                raise InputError(f"{source.name}: has no sheet {quoted(wanted)}, only {listed(typed.sheetnames)}.")
        return {title: _read_rows(typed[title], computed[title], reader.archive.read(parts[title])) for title in titles}


def _read_rows(typed: Any, computed: Any, xml: bytes) -> list[Row]:
    rows: dict[int, list[str]] = {}
    formulas: dict[int, list[int]] = {}
    for line, cells in _cells(typed):
        rows[line] = [_text(cell) for cell in cells]
        if columns := [i for i, cell in enumerate(cells) if cell.data_type == "f"]:
            formulas[line] = columns
    # A formula is read as its stored result. One without a result is a text that begins with "=".
    for line, cells in _cells(computed) if formulas else ():
        for column in formulas.get(line, ()):
            if cells[column].value is not None or cells[column].data_type == "str":
                text = _text(cells[column])
                rows[line][column] = FailedFormula(text) if cells[column].data_type == "e" else text
    _fill_merged_cells(xml, rows)
    return [(line, cells) for line, cells in rows.items() if not is_empty(cells)]


def _fill_merged_cells(xml: bytes, rows: dict[int, list[str]]) -> None:
    """Copy a cell that is merged over several rows, such as a premise, into each of them."""
    # openpyxl gives merged ranges only in the mode that builds every cell of the sheet.
    ranges = re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"', xml)
    lines = list(rows)
    for column, top, right, bottom in (range_boundaries(text.decode()) for text in ranges):
        if column == right and len(rows.get(top, ())) >= column:
            for line in lines[bisect(lines, top) : bisect(lines, bottom)]:
                rows[line] += [""] * (column - len(rows[line]))
                rows[line][column - 1] = rows[top][column - 1]


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    # Some writers state a wrong size, which would cut the sheet short.
    sheet.reset_dimensions()
    return ((line, cells) for line, cells in enumerate(sheet.iter_rows(), 1) if cells)


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        return str(unescape(cell.value))
    if cell.value is None:
        return ""
    text = SheetCell(_value_text(cell))
    text.number_format = cell.number_format
    return text


def _value_text(cell: Any) -> str:
    if isinstance(cell.value, datetime.datetime) and cell.value.time() == datetime.time():
        return cell.value.date().isoformat()
    if cell.data_type == "n" and cell.number_format.endswith("%"):
        return f"{100 * cell.value:.14g}%"
    text = cell_text(cell.value) or ""
    # The number 7 formatted as 000 is how a spreadsheet holds the id 007.
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format) == {"0"} else text
