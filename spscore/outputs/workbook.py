"""Writing a workbook of one table, with memory that does not grow with the rows.

XlsxWriter makes the workbook, with its styles, its filter and its drop-down. The XML of the table's cells is written
here and put into the empty sheet, because XlsxWriter takes several times as long over each cell.
"""

import logging
import re
import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from spscore.errors import counted
from spscore.outputs.replacing import seal_workbook
from spscore.render.spreadsheet import for_spreadsheet
from spscore.store.atomic import replacing_file, scratch_folder

log = logging.getLogger(__name__)

CELL_CHARACTERS = 32_767
NARROWEST, WIDEST = 9, 60
_CHOICES = "choices"
_SHEET_PART, _NO_ROWS = "xl/worksheets/sheet1.xml", b"<sheetData/>"
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_DAY_ZERO, _LEAP_DAY_OF_1900 = datetime(1899, 12, 31), 60

Cell = str | tuple[object, str] | None
"""A text, a value with its number format, or nothing."""


@dataclass(frozen=True)
class SheetColumn:
    heading: str
    cell: Callable[[Any], Cell]
    """Turns one of the column's values into its cell. A null leaves the cell empty."""
    characters: int
    """The length of the column's longer cells."""
    is_added: bool
    """Whether spscore made the column, which its heading's colour shows."""
    choices: Sequence[str] | None


def write_workbook(
    path: Path, title: str, columns: Sequence[SheetColumn], batches: Iterable[Sequence[pa.Array]]
) -> None:
    """Each batch has an array of values for each column."""
    # Imported here, so that a run that writes no workbook does not wait for it.
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with replacing_file(path) as draft, scratch_folder(None) as scratch, Path(scratch, "rows").open("w+b") as file:
        empty = Path(scratch, "empty.xlsx")
        book = Workbook(empty, {"constant_memory": True, "tmpdir": scratch})
        rows = _Rows(book, columns, file)
        for batch in batches:
            rows.add(batch)
        _lay_out_sheet(book, title, columns, rows.count)
        try:
            book.close()
        except FileCreateError as error:
            # It wraps the OSError, which `replacing_file` reports.
            raise error.args[0] from None
        _pack(draft, empty, rows)
        seal_workbook(draft)
    if rows.cut_texts:
        message = "%s: %s cut to the %s characters that a cell holds."
        log.warning(message, path, counted(rows.cut_texts, "text"), f"{CELL_CHARACTERS:,}")


class _Rows:
    """Writes the XML of a sheet's rows to a file, beginning with the headings.

    A cell's XML is made without its start, which holds its place, so that equal values are converted only once.
    """

    def __init__(self, book: Any, columns: Sequence[SheetColumn], file: IO[bytes]) -> None:
        from xlsxwriter.utility import xl_col_to_name

        self.file, self.count, self.cut_texts = file, 0, 0
        self.letters: list[str] = list(map(xl_col_to_name, range(len(columns))))
        self._columns = columns
        self._cut: set[str] = set()

        @cache
        def style(wraps: bool, quoted: bool = False, number_format: str = "General", colour: str = "") -> int:
            shown = {"valign": "top", "text_wrap": wraps, "quote_prefix": quoted, "num_format": number_format}
            return int(book.add_format(shown | ({"bold": True, "bg_color": colour} if colour else {}))._get_xf_index())

        self._style = style
        self._write([[self._text_xml(column.heading, False, _colour(column))] for column in columns])

    def add(self, batch: Sequence[pa.Array]) -> None:
        self._write(list(map(self._column_xml, self._columns, batch)))

    def _write(self, columns: Sequence[Sequence[str]]) -> None:
        lines = []
        for number, cells in enumerate(zip(*columns, strict=True), self.count + 1):
            row = str(number)
            placed = [f'<c r="{letter}{row}" {cell}' for letter, cell in zip(self.letters, cells, strict=True) if cell]
            lines.append(f'<row r="{row}">{"".join(placed)}</row>')
        self.file.write("".join(lines).encode())
        self.count += len(lines)
        if self._cut:
            self.cut_texts += sum(cell in self._cut for cells in columns for cell in cells)
            self._cut.clear()

    def _column_xml(self, column: SheetColumn, values: pa.Array) -> list[str]:
        convert = partial(self._cell_xml, column.cell, column.characters > WIDEST)
        if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
            return list(map(convert, values.to_pylist()))
        encoded = values.dictionary_encode(null_encoding="encode")
        distinct = list(map(convert, encoded.dictionary.to_pylist()))
        return [distinct[place] for place in encoded.indices.to_numpy().tolist()]

    def _cell_xml(self, cell_of: Callable[[Any], Cell], wraps: bool, value: object) -> str:
        cell = None if value is None else cell_of(value)
        if cell is None:
            return ""
        if isinstance(cell, str):
            return self._text_xml(cell, wraps)
        number, style = cell[0], self._style(wraps, False, cell[1])
        if isinstance(number, bool):
            return f's="{style}" t="b"><v>{number:d}</v></c>'
        return f's="{style}"><v>{_days(number) if isinstance(number, (datetime, time)) else number:.16G}</v></c>'

    def _text_xml(self, whole: str, wraps: bool, colour: str = "") -> str:
        # The quote prefix keeps it text when someone edits the cell.
        style, text = self._style(wraps, for_spreadsheet(whole) != whole, "General", colour), _cut_to_fit(whole)
        keeps_spaces = "" if text == text.strip() else ' xml:space="preserve"'
        escaped = _without_controls(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        xml = f's="{style}" t="inlineStr"><is><t{keeps_spaces}>{escaped}</t></is></c>'
        if len(text) < len(whole):
            self._cut.add(xml)
        return xml


def _colour(column: SheetColumn) -> str:
    return "#FFF2CC" if column.choices is not None else "#DDEBF7" if column.is_added else "#EDEDED"


def _cut_to_fit(text: str) -> str:
    """A spreadsheet counts in UTF-16, where most emoji are two characters."""
    if len(text) <= CELL_CHARACTERS // 2:
        return text
    return text.encode("utf-16-le")[: 2 * CELL_CHARACTERS].decode("utf-16-le", errors="ignore")


def _without_controls(text: str) -> str:
    """Write a character that XML cannot hold as _x0007_, and protect any text that already looks like that."""
    if text.isprintable() and "_x" not in text:
        return text
    return _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _days(moment: datetime | time) -> float:
    """Return a spreadsheet's number for a moment. It counts a 29 February in 1900."""
    days = (datetime.combine(_DAY_ZERO, moment) if isinstance(moment, time) else moment) - _DAY_ZERO
    return days / timedelta(days=1) + (days.days >= _LEAP_DAY_OF_1900)


def _lay_out_sheet(book: Any, title: str, columns: Sequence[SheetColumn], rows: int) -> None:
    """`rows` counts the headings."""
    sheet = book.add_worksheet(title)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, rows - 1, len(columns) - 1)
    # What is typed into a column of text stays as it is, and 1/2 becomes no date.
    as_text = book.add_format({"valign": "top", "num_format": "@"})
    for place, column in enumerate(columns):
        # The filter's button covers the end of a heading.
        width = min(max(column.characters + 2, len(column.heading) + 5, NARROWEST), WIDEST)
        sheet.set_column(place, place, width, None if column.choices is None else as_text)
        if column.choices:
            sheet.data_validation(1, place, rows - 1, place, _drop_down(book, column.choices))


def _drop_down(book: Any, choices: Sequence[str]) -> dict[str, str]:
    """The choices are in a hidden sheet, since a list within the rule holds only 255 characters and no comma."""
    sheet = book.add_worksheet(_CHOICES)
    sheet.hide()
    for row, choice in enumerate(choices):
        sheet.write_string(row, 0, choice)
    # Another label is only warned of, since --out-of-scope may name it.
    return {"validate": "list", "source": f"={_CHOICES}!$A$1:$A${len(choices)}", "error_type": "warning"}


def _pack(path: Path, empty: Path, rows: _Rows) -> None:
    """Copy the workbook `empty` to `path`, with the rows in its first sheet."""
    # The usual level of compression takes three times as long as the lowest, and saves a fifth of the size.
    with zipfile.ZipFile(empty) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name in parts.namelist():
            # Some spreadsheets cannot open Zip64, so it is used only near the size that needs it.
            is_huge = name == _SHEET_PART and rows.file.tell() > 0.9 * zipfile.ZIP64_LIMIT
            with book.open(name, "w", force_zip64=is_huge) as part:
                if name != _SHEET_PART:
                    part.write(parts.read(name))
                    continue
                before, after = parts.read(name).split(_NO_ROWS)
                size = f'<dimension ref="A1:{rows.letters[-1]}{rows.count}"/>'.encode()
                part.write(re.sub(rb"<dimension [^>]*>", size, before) + b"<sheetData>")
                rows.file.seek(0)
                shutil.copyfileobj(rows.file, part)
                part.write(b"</sheetData>" + after)
