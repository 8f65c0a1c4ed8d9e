"""Text files that are no tables: one text a line, or fastText's labelled lines."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from spscore.data.columns import HeaderScore
from spscore.data.formats.grid import HEADER_SEARCH_ROWS
from spscore.data.source import Source, lines
from spscore.data.table import Record, Table, blocks_of
from spscore.errors import InputError

log = logging.getLogger(__name__)
PREFIX = "__label__"
# A label with a text right after its comma is a cell of a CSV file.
_LABEL = re.compile(rf"(?:^|\s){PREFIX}([^\s,]++),?(?!\S)")
# doccano's export ends a line with the annotators' comments.
_COMMENTS = re.compile(r"\s__comment__.*", re.DOTALL)


def ends_a_sentence(line: str) -> bool:
    """Return whether a line ends in a word with a full stop attached, as neither a header nor a token does."""
    return bool(re.search(r"\w\w[.!。！？][\"'”」]?$", line.rstrip()))


def is_plain_text(source: Source, encoding: str, score: HeaderScore) -> bool:
    """A file is a table if its name says so, if its first line is a header, or if its lines have tabs."""
    if re.search(r"\.[ct]sv(\.gz)?$", source.member or source.name, re.IGNORECASE):
        return False
    top = list(islice(filter(None, map(str.strip, lines(source, encoding))), HEADER_SEARCH_ROWS))
    if not top or (score(re.split("[\t,;|]", top[0])) and not ends_a_sentence(top[0])):
        return False
    return sum("\t" in line for line in top) <= len(top) / 2


def plain_text_table(source: Source, encoding: str) -> Table:
    def records() -> Iterator[Record]:
        for number, line in enumerate(lines(source, encoding), 1):
            if line.strip():
                yield Record(number, {"text": line.rstrip("\r\n")}, len(line))

    log.info("%s: plain text, one text per line", source.name)
    return Table(source.name, ("text",), lambda names: blocks_of(records(), names))


def is_fasttext(source: Source, encoding: str, score: HeaderScore) -> bool:
    """A delimited file may have such labels in a column too, but then a header comes first."""
    top: list[str] = []
    with suppress(InputError):
        top += islice(filter(str.strip, lines(source, encoding)), HEADER_SEARCH_ROWS)
    first = next((number for number, line in enumerate(top) if _LABEL.search(line)), None)
    above = (re.split("[\t,;|]", line) for line in top[:first])
    return first is not None and not any(score(cells) or "\t" in line for line, cells in zip(top, above, strict=False))


def fasttext_table(source: Source, encoding: str) -> Table:
    def records() -> Iterator[Record]:
        for number, line in enumerate(lines(source, encoding), 1):
            if line.strip():
                labels, text = _LABEL.findall(line), _LABEL.sub("", _COMMENTS.sub("", line)).strip()
                yield Record(number, {"text": text, "label": labels[0] if len(labels) == 1 else labels}, len(line))

    log.info("%s: fastText format", source.name)
    return Table(source.name, ("text", "label"), lambda names: blocks_of(records(), names))
