"""CoNLL columns: a line for each word, and a blank line after each sentence. A sentence is one row."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from spscore.data.formats.grid import HEADER_SEARCH_ROWS
from spscore.data.formats.plain_text import ends_a_sentence
from spscore.data.options import ReadOptions
from spscore.data.source import ROW_CHARACTERS, ROW_TOO_LONG, Source, lines
from spscore.data.table import BadRow, Record, Records, Table, blocks_of
from spscore.errors import InputError, counted

log = logging.getLogger(__name__)

WORDS_COLUMN = "tokens"
"""The words, as a list. Every column of the file is there too, by its number."""
TOP_LINES = 500
LONGEST_MEAN_WORD = 12
DOCUMENT_START = "-DOCSTART-"

_TAG = re.compile(r"O|[BIESLUM][-_]\S+")
_SUFFIX = re.compile(r"\.(conll[-\w]*|iob2?|bio(es)?)(\.gz)?$", re.IGNORECASE)
_SPACES = re.compile("[ \t]+")
_COMMENT = re.compile(r"#\s*[\w.]+\s*=|#\s+[^\W\d]+\s.*[a-z]")
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")
"""CoNLL-U's number for a contraction or an elided word."""
_SENTENCE_HEADING = re.compile(r"sentence([ _-]?(#|\w+))?|sent[ _-]?id")
_WORD_HEADINGS = frozenset({"word", "words", "token", "tokens", "form", "text"})


@dataclass(frozen=True)
class Shape:
    tabs: bool
    width: int
    is_numbered: bool
    """Whether the first column counts a sentence's words."""
    has_header: bool
    word_column: int
    """The position of the words. They come second after their numbers, or after their tags."""
    delimiter: str | None = None
    """It is given if a spreadsheet saved the columns as CSV, with its rules for quotes."""
    tag_column: int | None = None
    """The position of the last tags. A line that has its tag there may have further columns, which are passed over."""


def is_tag_column(cells: Sequence[str]) -> bool:
    """Return whether cells are tags such as B-PER, or bare types among plenty of O."""
    tags = sum(1 for cell in cells if _TAG.fullmatch(cell))
    return bool(cells) and (tags >= 0.9 * len(cells) or cells.count("O") >= 0.4 * len(cells))


def conll_shape(source: Source, options: ReadOptions, for_tagger: bool) -> Shape | None:
    """Return the file's shape if it is in CoNLL columns. Without tags to go by, only a tagger's file can be."""
    top: list[str] = []
    with suppress(InputError):
        top += (line for _, line in islice(_lines(source, options.encoding), TOP_LINES))
    if options.columns.get("text") or any(map(_is_header_of_word_rows, top[:HEADER_SEARCH_ROWS])):
        return None
    is_named = bool(_SUFFIX.search(source.member or source.name)) or options.columns.get("tokens", "").isdecimal()
    delimiters = [",", ";", *(["\t"] if top and top[0].startswith('"') and top[0].endswith('"') else []), None]
    return next(filter(None, (_shape(top, delimiter, is_named, for_tagger) for delimiter in delimiters)), None)


def _is_header_of_word_rows(line: str) -> bool:
    """A table that names each word's sentence in a column is read by its header, whatever its blank lines."""
    cells = [cell.strip('" ').casefold() for cell in re.split("[\t,;]", line)]
    return not _WORD_HEADINGS.isdisjoint(cells) and any(map(_SENTENCE_HEADING.fullmatch, cells))


def _shape(top: Sequence[str], delimiter: str | None, is_named: bool, for_tagger: bool) -> Shape | None:
    top = ["" if _is_blank(line, delimiter) else line for line in top]
    filled = [line for line in top if line and not line.startswith(("#", DOCUMENT_START))]
    if not filled or (delimiter and "" not in top):
        return None
    tabs = sum("\t" in line.strip() for line in filled) > 0.9 * len(filled)
    rows = [_cells(line, tabs, delimiter) for line in filled]
    width, tag_column = _shared_columns(rows)
    rows = [_without_further(row, width, tag_column) for row in rows]
    alike = sum(len(row) == width for row in rows)
    has_header = width > 1 and rows[0][0].casefold() in _WORD_HEADINGS and not any(map(_TAG.fullmatch, rows[0]))
    columns = list(zip(*(row for row in rows[has_header:] if len(row) == width), strict=True))
    if not columns or alike < min(0.9 * len(rows), len(rows) - 1):
        return None
    is_numbered = width > 2 and all(cell[:1].isdigit() for cell in columns[0]) and columns[0][0][0] in "01"
    tags_lead = width == 2 and "O" in columns[0] and is_tag_column(columns[0]) and not is_tag_column(columns[1])
    word_column = int(is_numbered or tags_lead)
    if sum(" " in word for word in columns[word_column]) > 0.1 * len(rows):
        return None
    # A blank line after every line makes a double-spaced table, and not sentences.
    sentences = sum(bool(line.strip()) and not before.strip() for before, line in zip(["", *top], top, strict=False))
    has_sentences = 1 < sentences <= len(rows) / 2
    is_tagged = tags_lead or any(map(is_tag_column, columns[1:]))
    shape = Shape(tabs, width, is_numbered, has_header, word_column, delimiter, tag_column)
    if delimiter:
        return shape if has_sentences and is_tagged else None
    are_words = alike == len(rows) and not has_header and not _is_prose(filled, columns[word_column])
    looks_so = has_sentences and (is_tagged or (for_tagger and are_words))
    if is_named or looks_so or (is_tagged and not has_header and (for_tagger or not tabs)):
        return shape
    return None


def _shared_columns(rows: Sequence[Sequence[str]]) -> tuple[int, int | None]:
    """Return how many columns every line has, and which of them holds the last tags, if any does.

    MultiNERD and its like add an entity's links to its line. A few short lines are faults, and set no width.
    """
    widths = Counter(map(len, rows))
    ((commonest, _),) = widths.most_common(1)
    for width in sorted(width for width, count in widths.items() if count > 0.1 * len(rows) or width == commonest):
        for column in reversed(range(1, width)):
            tagged = sum(len(row) >= width and bool(_TAG.fullmatch(row[column])) for row in rows)
            if tagged and tagged >= min(0.9 * len(rows), len(rows) - 1):
                return width, column
    return commonest, None


def _without_further(cells: list[str], width: int, tag_column: int | None) -> list[str]:
    """A word with a space in it also makes a line longer, but it moves the last tag to a further column."""
    if len(cells) <= width or tag_column is None or not _TAG.fullmatch(cells[tag_column]):
        return cells
    return cells if _TAG.fullmatch(cells[tag_column + len(cells) - width]) else cells[:width]


def _is_prose(filled: Sequence[str], words: Sequence[str]) -> bool:
    """Paragraphs in a script without spaces also have one "word" on each line, and blank lines between them."""
    is_long = sum(map(len, words)) > LONGEST_MEAN_WORD * len(words)
    return is_long or sum(map(ends_a_sentence, filled)) > len(filled) / 2


def conll_table(source: Source, options: ReadOptions, shape: Shape) -> Table:
    log.info("%s: CoNLL format, %s", source.name, counted(shape.width, "column"))
    names = (WORDS_COLUMN, *(str(number + 1) for number in range(shape.width)))
    return Table(source.name, names, lambda wanted: blocks_of(_sentences(source, options.encoding, shape), wanted))


def _lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    number, before = 0, ""
    for line in lines(source, encoding):
        # CR CR LF is one line end, as a file written in text mode on Windows may have it.
        if not (line == "\r\n" and before.endswith("\r")):
            number += 1
            # Files joined end to end keep their byte-order marks.
            yield number, line.rstrip("\r\n").removeprefix("\ufeff")
        before = line


def _is_blank(line: str, delimiter: str | None) -> bool:
    return not (line.strip(f'{delimiter}" \t') if delimiter else line).strip()


def _cells(line: str, tabs: bool, delimiter: str | None) -> list[str]:
    if delimiter:
        try:
            return [cell.strip(" ") for cell in next(csv.reader([line], delimiter=delimiter))]
        except csv.Error:
            return [line]
    if not tabs or "\t" not in line.strip(" \t"):
        return _SPACES.split(line.strip(" \t"))
    # A spreadsheet writes a quotation mark as four.
    return ['"' if cell == '""""' else cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]


def _is_comment(line: str, cells: Sequence[str], shape: Shape) -> bool:
    if not line.startswith("#"):
        return False
    is_tagged = len(cells) == shape.width and any(map(_TAG.fullmatch, cells[1:]))
    return shape.is_numbered or (not is_tagged and bool(_COMMENT.match(line) or len(cells) != shape.width))


def _sentences(source: Source, encoding: str, shape: Shape) -> Records:
    rows: list[list[str]] = []
    bad: BadRow | None = None
    first, size, header_is_next = 0, 0, shape.has_header
    for number, line in _lines(source, encoding):
        if _is_blank(line, shape.delimiter) or line.removeprefix('"').startswith(DOCUMENT_START):
            if bad or rows:
                yield bad or _record(first, rows, size, shape)
            rows, bad, size = [], None, 0
            continue
        cells = _without_further(_cells(line, shape.tabs, shape.delimiter), shape.width, shape.tag_column)
        if (not rows and _is_comment(line, cells, shape)) or (shape.is_numbered and _NOT_A_WORD.fullmatch(cells[0])):
            continue
        if header_is_next:
            header_is_next = False
            continue
        first, size = first if rows else number, size + len(line)
        if len(cells) != shape.width:
            problem = f"the line has {counted(len(cells), 'column')}, and most have {shape.width}."
            bad = bad or BadRow(number, problem)
        elif size > ROW_CHARACTERS:
            bad = bad or BadRow(first, f"{ROW_TOO_LONG} Put a blank line after each sentence.")
        else:
            rows.append(cells)
    if bad or rows:
        yield bad or _record(first, rows, size, shape)


def _record(line: int, rows: Sequence[Sequence[str]], size: int, shape: Shape) -> Record:
    columns = {str(number): list(cells) for number, cells in enumerate(zip(*rows, strict=True), 1)}
    return Record(line, {WORDS_COLUMN: columns[str(shape.word_column + 1)], **columns}, size)
