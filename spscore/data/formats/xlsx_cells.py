"""The cells of an Excel workbook, as the texts that a spreadsheet shows.

openpyxl finds the sheets, and knows the number formats and the dates. The cells are taken straight from the XML, which
is several times as fast as openpyxl's objects for them. calamine is as fast, but it gives no number formats, and it
aborts the process on a sheet with one far-off cell.
"""

import datetime
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import IO
from xml.etree.ElementTree import Element, fromstring, iterparse

from openpyxl.formula.translate import Translator
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from spscore.data.cells import FailedFormula, SheetCell, cell_text
from spscore.data.formats.grid import Row, is_empty

_ROW, _VALUE, _FORMULA, _MERGED, _SHARED_TEXT, _OWN_TEXT, _TEXT, _RUN = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "v", "f", "mergeCell", "si", "is", "t", "r")
)
_GENERAL, _NO_SUCH_DATE = "General", "#VALUE!"
_REMEMBERED_DATES = 4096


class Workbook:
    """Raises whatever the zip and XML parsers do if the file is damaged."""

    def __init__(self, file: IO[bytes]) -> None:
        reader = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        self._archive, self._epoch = reader.archive, reader.wb.epoch
        sheets = [
            (sheet, part.target)
            for sheet, part in reader.parser.find_sheets()
            if part.target in reader.valid_files and "chartsheet" not in part.Type
        ]
        self._parts: dict[str, str] = {sheet.name: part for sheet, part in sheets}
        self.titles = list(self._parts)
        self.visible_titles: list[str] = [sheet.name for sheet, _ in sheets if sheet.state == "visible"]

        texts = reader.package.find(SHARED_STRINGS)
        self._shared_texts = list(map(_text_in, self._elements(texts.PartName[1:], _SHARED_TEXT))) if texts else []
        formats = _number_formats(self._archive.read(ARC_STYLE)) if ARC_STYLE in reader.valid_files else []
        self._formats = dict(zip(map(str, range(len(formats) or 1)), formats or [_GENERAL], strict=True))
        readers = {shown: self._number_reader(shown) for shown in set(self._formats.values())}
        self._number_readers = {style: readers[shown] for style, shown in self._formats.items()}

    def rows(self, title: str) -> list[Row]:
        """Return the rows of a sheet that are not empty, with their numbers."""
        rows: dict[int, list[str]] = {}
        merged: list[str] = []
        shared_formulas: dict[str, Translator] = {}
        line = 0
        for element in self._elements(self._parts[title], _ROW, _MERGED):
            if element.tag == _MERGED:
                merged.append(element.attrib["ref"])
            else:
                line = int(float(element.get("r", line + 1)))
                if len(element):
                    rows[line] = self._cells(element, line, shared_formulas)
        lines = sorted(rows)
        for area in merged:
            _fill_merged_cells(area, rows, lines)
        return [(line, rows[line]) for line in lines if not is_empty(rows[line])]

    def _elements(self, part: str, *tags: str) -> Iterator[Element]:
        """Yield a part's elements that have these tags. Each is emptied afterwards, so that no tree builds up."""
        with self._archive.open(part) as file:
            for _, element in iterparse(file):
                if element.tag in tags:
                    yield element
                    element.clear()

    def _cells(self, row: Element, line: int, shared_formulas: dict[str, Translator]) -> list[str]:
        cells: list[str] = []
        for cell in row:
            kind, stored = cell.get("t", "n"), cell.findtext(_VALUE)
            if stored and kind == "s":
                text = self._shared_texts[int(stored)]
            elif stored and kind == "n":
                text = self._number_readers[cell.get("s", "0")](stored)
            else:
                text = self._rarer_text(cell, kind, stored)
            # A cell that names no place follows the one before it.
            place = cell.get("r")
            column = column_index_from_string(place.rstrip("0123456789")) - 1 if place else len(cells)
            if (formula := cell.find(_FORMULA)) is not None:
                # A formula is read as its stored result. One without a result is a text that begins with "=".
                if not stored and kind not in ("str", "inlineStr"):
                    text = _formula_text(formula, f"{get_column_letter(column + 1)}{line}", shared_formulas)
                elif kind == "e" or (kind == "n" and text == _NO_SUCH_DATE):
                    text = FailedFormula(text)
            if column == len(cells):
                cells.append(text)
            else:
                _put(cells, column, text)
        return cells

    def _rarer_text(self, cell: Element, kind: str, stored: str | None) -> str:
        if kind == "inlineStr":
            return "" if (own := cell.find(_OWN_TEXT)) is None else _text_in(own)
        if stored and kind in ("b", "d"):
            value = bool(int(stored)) if kind == "b" else from_ISO8601(stored)
            return _sheet_cell(_value_text(value), self._formats[cell.get("s", "0")])
        return str(unescape(stored or ""))

    def _number_reader(self, shown: str) -> Callable[[str], str]:
        """Return what reads a stored number that has the number format `shown`."""
        if is_date_format(shown):
            return lru_cache(_REMEMBERED_DATES)(partial(_date_cell, shown, self._epoch, is_timedelta_format(shown)))
        if shown.endswith("%"):
            return lambda stored: _sheet_cell(f"{100 * _number(stored):.14g}%", shown)
        if set(shown) == {"0"}:
            # The number 7 formatted as 000 is how a spreadsheet holds the id 007.
            return lambda stored: _sheet_cell(_padded(str(_number(stored)), len(shown)), shown)
        return lambda stored: _sheet_cell(str(_number(stored)), shown)


def _number_formats(styles: bytes) -> list[str]:
    """Return the number format of each of the cells' styles."""
    root = fromstring(styles)
    own = {int(one.attrib["numFmtId"]): one.attrib["formatCode"] for one in root.iterfind("{*}numFmts/{*}numFmt")}
    known = BUILTIN_FORMATS | own
    return [known.get(int(style.get("numFmtId", 0)), _GENERAL) for style in root.iterfind("{*}cellXfs/{*}xf")]


def _text_in(element: Element) -> str:
    """A text with several fonts is stored as runs. The readings that Japanese text carries are not among them."""
    text = element.findtext(_TEXT, "")
    for run in element.findall(_RUN):
        text += run.findtext(_TEXT, "")
    return str(unescape(text)) if "_x" in text else text


def _number(stored: str) -> int | float:
    return float(stored) if "." in stored or "E" in stored or "e" in stored else int(stored)


def _padded(text: str, digits: int) -> str:
    return text.zfill(digits) if text.isdigit() else text


def _date_cell(shown: str, epoch: datetime.datetime, is_duration: bool, stored: str) -> str:
    number = _number(stored)
    try:
        return _sheet_cell(_value_text(from_excel(number, epoch, timedelta=is_duration)), shown)
    except (OverflowError, ValueError):
        return _NO_SUCH_DATE


def _value_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return cell_text(value) or ""


def _sheet_cell(text: str, number_format: str) -> SheetCell:
    cell = SheetCell(text)
    cell.number_format = number_format
    return cell


def _formula_text(formula: Element, place: str, shared: dict[str, Translator]) -> str:
    """A formula that was filled down a column is stored only in its first cell."""
    text, number = f"={unescape(formula.text or '')}", formula.get("si", "")
    if formula.get("t") == "shared" and number in shared:
        return str(shared[number].translate_formula(place))
    if formula.get("t") == "shared" and formula.text:
        shared[number] = Translator(text, place)
    return text


def _put(cells: list[str], column: int, text: str) -> None:
    cells += [""] * (column + 1 - len(cells))
    cells[column] = text


def _fill_merged_cells(area: str, rows: dict[int, list[str]], lines: list[int]) -> None:
    """Copy a cell that is merged over several rows, such as a premise, into each of them."""
    column, top, right, bottom = range_boundaries(area)
    if top and column and column == right and len(rows.get(top, ())) >= column:
        for line in lines[bisect(lines, top) : bisect(lines, bottom)]:
            _put(rows[line], column - 1, rows[top][column - 1])
