"""fastText's format: each line is a text, with its labels as words that start with `__label__`."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from spscore.data.block import Record, blocks_of
from spscore.data.formats.grid import HEADER_SEARCH_ROWS, HeaderScore
from spscore.data.source import Source
from spscore.data.table import Table
from spscore.data.text import lines
from spscore.errors import InputError

log = logging.getLogger(__name__)

PREFIX = "__label__"
# A label with a text right after its comma is a cell of a CSV file.
_LABEL = re.compile(rf"(?:^|\s){PREFIX}([^\s,]++),?(?!\S)")
# doccano's export ends a line with the annotators' comments.
_COMMENTS = re.compile(r"\s__comment__.*", re.DOTALL)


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
