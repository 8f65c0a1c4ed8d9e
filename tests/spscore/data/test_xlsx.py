"""Sheets in the forms that the file format allows, written out by hand."""

import gc
import io
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from spscore import InputError
from tests.spscore.data.reading import examples, read

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
HEADER = '<row><c t="inlineStr"><is><t>text</t></is></c></row>'
FORMATS = ("yyyy-mm-dd", "h:mm", "[h]:mm", "0.0%", "0000")
"""Those of the styles 1 to 5."""
TEXTS_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"


def saved_sheet(rows, shared="", epoch=None, after=""):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row, shown in enumerate(FORMATS, 1):
        book.active.cell(row, 1, 0).number_format = shown
    book.save(blank := io.BytesIO())
    with zipfile.ZipFile(blank) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts["xl/worksheets/sheet1.xml"] = f'<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData>{after}</worksheet>'
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{MAIN}">{shared}</sst>'
    if TEXTS_TYPE not in parts["[Content_Types].xml"]:
        override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{TEXTS_TYPE}"/>'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", f"{override}</Types>")
    with zipfile.ZipFile("data.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return "data.xlsx"


def texts_of(*cells, **parts):
    return [text for text, _ in read(saved_sheet(HEADER + "".join(f"<row>{cell}</row>" for cell in cells), **parts))]


def test_each_kind_of_cell_reads_as_a_spreadsheet_shows_it():
    shown = {
        "<c><v>12</v></c>": "12",
        '<c t="n"><v>1.1000000000000001</v></c>': "1.1",
        "<c><v>1E-3</v></c>": "0.001",
        "<c><v>12345678901234567890</v></c>": "12345678901234567890",
        '<c s="1"><v>45293</v></c>': "2024-01-02",
        '<c s="1"><v>45293.75</v></c>': "2024-01-02T18:00:00",
        '<c s="1"><v>1E+20</v></c>': "#VALUE!",
        '<c s="2"><v>0.25</v></c>': "06:00:00",
        '<c s="3"><v>1.5</v></c>': "1 day, 12:00:00",
        '<c s="4"><v>0.07</v></c>': "7%",
        '<c s="5"><v>42</v></c>': "0042",
        '<c t="b"><v>0</v></c>': "false",
        '<c t="d"><v>2024-01-02T00:00:00</v></c>': "2024-01-02",
        '<c t="e"><v>#N/A</v></c>': "#N/A",
        '<c t="inlineStr"><is><t xml:space="preserve"> a &lt; b_x000D_</t></is></c>': " a < b\r",
        "<c><f>1+1</f><v>2</v></c>": "2",
        '<c t="str"><f>"a"&amp;"b"</f><v>ab</v></c>': "ab",
        '<c t="inlineStr"><f>"a"&amp;"b"</f><is><t>ab</t></is></c>': "ab",
        '<c t="str"><f>""</f><v></v></c>': "",
        "<c><f>not a formula</f><v/></c>": "=not a formula",
    }
    assert texts_of(*shown) == list(shown.values())


def test_a_shared_text_is_its_runs_without_its_readings_and_is_unescaped_once():
    shared = "<si><r><t>東</t></r><r><rPr><b/></rPr><t>京</t></r><rPh><t>トウキョウ</t></rPh></si>"
    shared += "<si><t>_x005F_x0041_</t></si>"
    assert texts_of('<c t="s"><v>1</v></c>', '<c t="s"><v>0</v></c>', shared=shared) == ["_x0041_", "東京"]


def test_dates_count_from_1904_where_the_workbook_says_so():
    assert texts_of('<c s="1"><v>366</v></c>', epoch=MAC_EPOCH) == ["1905-01-01"]


def test_a_formula_without_results_that_was_filled_down_reads_as_each_rows_own():
    cells = '<c><f t="shared" si="0" ref="A2:A3">B2</f></c>', '<c><f t="shared" si="0"/></c>'
    assert texts_of(*cells) == ["=B2", "=B3"]


def test_a_formula_that_failed_is_a_bad_row():
    with pytest.raises(InputError, match=r"row 3.*#DIV/0!"):
        texts_of("<c><v>1</v></c>", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>')


def test_cells_keep_their_places_across_gaps_and_one_in_the_far_corner_is_passed_over():
    def cell(place, text):
        return f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>'

    rows = f'<row r="2">{cell("B2", "text")}{cell("D2", "label")}</row>'
    rows += f'<row r="5">{cell("B5", "good")}{cell("D5", "pos")}</row><row>{cell("B6", "fine")}</row>'
    rows += f'<row r="1048576">{cell("XFD1048576", "stray")}</row>'
    path = saved_sheet(rows, after='<mergeCells><mergeCell ref="D5:D6"/></mergeCells>')
    assert [(one.line, *one.texts, *one.gold) for one in examples(path)] == [
        (5, "good", "POSITIVE"),
        (6, "fine", "POSITIVE"),
    ]


@pytest.mark.parametrize("cell", ['<c t="s"><v>3</v></c>', "<c><v>many</v></c>", "<c><v>1</v>"])
def test_a_damaged_sheet_is_refused_by_name_and_garbage_is_collected_again(cell):
    with pytest.raises(InputError, match=r"data\.xlsx"):
        texts_of(cell)
    assert gc.isenabled()
