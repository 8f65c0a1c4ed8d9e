"""Plain text: each line that is not blank is one text."""

import logging
import re
from collections.abc import Iterator
from itertools import islice

from spscore.data.block import Record, blocks_of
from spscore.data.formats.grid import HEADER_SEARCH_ROWS, HeaderScore
from spscore.data.source import Source
from spscore.data.table import Table
from spscore.data.text import lines

log = logging.getLogger(__name__)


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
