"""Writing rows to an Excel workbook, one at a time, so that every text stays text."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from spscore.errors import counted
from spscore.escapes import for_spreadsheet
from spscore.store.atomic import replacing_file

log = logging.getLogger(__name__)


CELL_CHARACTERS = 32_767
NARROWEST, WIDEST = 9, 60
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_WRAPPED, _TOP = Alignment(wrap_text=True, vertical="top"), Alignment(vertical="top")

Cell = str | tuple[object, str] | None
"""A text, a value with its number format, or nothing."""


@dataclass(frozen=True)
class Heading:
    name: str
    characters: int
    """The length of the column's longer cells."""
    is_added: bool
    """Whether spscore made the column, which its heading's colour shows."""


def write_workbook(path: Path, headings: Sequence[Heading], rows: Iterable[Sequence[Cell]], row_count: int) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("review")
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(headings))}{row_count + 1}"
    cells, header = _Cells(sheet), []
    for number, heading in enumerate(headings, 1):
        # The filter's button covers the end of a heading.
        width = max(heading.characters + 2, len(heading.name) + 5, NARROWEST)
        sheet.column_dimensions[get_column_letter(number)].width = min(width, WIDEST)
        header.append(cells.of(heading.name, _TOP))
        header[-1].font = Font(bold=True)
        header[-1].fill = PatternFill("solid", fgColor="DDEBF7" if heading.is_added else "EDEDED")
    alignments = [_WRAPPED if heading.characters > WIDEST else _TOP for heading in headings]
    with replacing_file(path) as draft:
        sheet.append(header)
        for row in rows:
            sheet.append(
                [
                    None if cell is None else cells.of(cell, alignment)
                    for cell, alignment in zip(row, alignments, strict=True)
                ]
            )
        book.save(draft)
    if cells.cut:
        log.warning(
            "%s: %s cut to the %s characters that a cell holds.",
            path,
            counted(cells.cut, "text"),
            f"{CELL_CHARACTERS:,}",
        )


class _Cells:
    def __init__(self, sheet: object) -> None:
        self._sheet, self.cut = sheet, 0

    def of(self, content: str | tuple[object, str], alignment: Alignment) -> WriteOnlyCell:
        if isinstance(content, str):
            cell = self._text(content)
        else:
            cell = WriteOnlyCell(self._sheet, content[0])
            cell.number_format = content[1]
        cell.alignment = alignment
        return cell

    def _text(self, text: str) -> WriteOnlyCell:
        escaped = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        self.cut += len(escaped) > CELL_CHARACTERS
        cell = WriteOnlyCell(self._sheet, escaped[:CELL_CHARACTERS])
        # openpyxl takes "=1+1" for a formula and "#N/A" for an error.
        cell.data_type = "s"
        if for_spreadsheet(text) != text:
            # This keeps it text when someone edits the cell.
            cell.quotePrefix = True
        return cell
