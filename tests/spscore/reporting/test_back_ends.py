"""Whatever a user's text holds, and whichever block holds it, each back end writes it as text."""

import csv
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from spscore.render.document import (
    Checklist,
    Facts,
    Finding,
    Group,
    Heading,
    Headline,
    Image,
    Items,
    Note,
    Paragraph,
    Span,
    Table,
)
from spscore.render.html import to_html, to_page
from spscore.render.latex import to_latex
from spscore.render.markdown import to_markdown
from spscore.render.spreadsheet import to_csv
from spscore.render.text import to_text

PIECES = [*"\\`*_[]()<>&|~#$!{}%^:.-+='\"", "1", "a", "1. a", "[1, 2]", "&amp;", "<b>", "http://a.bc/d", "- a"]
markup = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


def every_block(text):
    return [
        Heading(text, 2),
        Headline(text, "bad"),
        Paragraph(text),
        Items([text]),
        Facts([(text, [text, text])], text),
        Table([text, text], [[text, Span(text, "bad")]], [[text, text]], [text], text, "records"),
        Checklist(text, text, [Finding(text, text, text, text, [text], failed=True)]),
        Group([Image(b"", text)], "grid"),
        Note(text),
    ]


def from_markdown(document):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(to_markdown(document))
    return f"<page>{html.replace('<br>', '<br/>')}</page>"


@pytest.mark.parametrize("as_html", [to_html, from_markdown])
@given(markup)
@example("[1, 2](a)")
@example("1. a")
@example("---")
def test_markup_in_a_text_is_shown_and_makes_no_element(as_html, text):
    def shown(words):
        elements = ElementTree.fromstring(as_html(every_block(words))).iter()
        return [(one.tag, one.text or "", one.tail or "", one.get("alt", "")) for one in elements if one.tag != "style"]

    assert shown(text) == [tuple(part.replace("WORD", text) for part in element) for element in shown("WORD")]


@pytest.mark.parametrize("write", [to_text, to_markdown, to_html, to_latex, lambda blocks: to_page(blocks, "\x1b")])
def test_a_control_character_or_a_line_break_in_a_text_is_not_written(write):
    written = write(every_block("a\x1b[2J\u202e\n\x00b"))
    assert "x1b" in written
    assert not set(written) & {"\x1b", "\u202e", "\x00"}
    assert written.count("\n") == write(every_block("ab")).count("\n")


@given(markup)
def test_latex_gets_no_special_character_from_a_text(text):
    row = to_latex([Table(["h"], [[text]])]).partition("\\midrule\n")[2].partition(" \\\\\n")[0]
    assert row[0] not in "[*"
    names = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
    escape = r"\\text([a-z]+)\{\}|\\([&%$#_{}])"
    assert not set(re.sub(escape, "", row.removeprefix("{}"))) & set("\\&%$#_{}~^<>|")
    assert re.sub(escape, lambda match: match[2] or names[match[1]], row.removeprefix("{}")) == text


def test_a_latex_table_carries_the_documents_notes_in_its_caption():
    tables = [Table(["h"], [["x"]], caption=[title]) for title in ("first", "second")]
    assert re.findall(r"caption\{(.*)\}", to_latex([*tables, Note("note")])) == ["first. note", "second. note"]


def test_a_text_table_is_aligned_after_escaping_and_set_off_by_blank_lines():
    table = Table(["name", "n"], [["\x1b[0m", "1"], [Span("a", "indented"), ""]], caption=["above"], footnote="below")
    assert to_text([Paragraph("one"), Paragraph("two"), table, table]).split("\n") == [
        *("one", "two"),
        *("", "above", "name     n", "\\x1b[0m  1", "  a", "below") * 2,
    ]


def test_a_csv_file_has_no_formula_and_its_numbers_stay_numbers():
    written = to_csv([{"=name": "=1+1", "change": -0.000012, "rows": -3, "set": None, "marked": False}])
    assert list(csv.reader(written.splitlines())) == [
        ["'=name", "change", "rows", "set", "marked"],
        ["'=1+1", "-1.2e-05", "-3", "", "False"],
    ]
