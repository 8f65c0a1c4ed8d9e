"""One way to cut a text file into rows and cells."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from spscore.data.block import BadRow
from spscore.data.formats.grid import Header, Row
from spscore.data.limits import ROW_TOO_LONG
from spscore.data.source import Source
from spscore.data.text import lines

NO_DELIMITER = "\udfff"
"""The delimiter of a one-column file, where a comma is part of the text. Decoded text never holds this character."""


@dataclass(frozen=True)
class Dialect:
    source: Source
    encoding: str
    delimiter: str
    header: Header
    quoted: bool = True
    padded: bool = False
    """Whether the header has a space after each delimiter. If so, such spaces in the rows are dropped too."""

    def rows(self) -> Iterator[Row | BadRow]:
        source = islice(lines(self.source, self.encoding), self.header.line, None)
        again: deque[str] = deque()
        taken: list[str] = []

        def take() -> Iterator[str]:
            while (text := again.popleft() if again else next(source, None)) is not None:
                taken.append(text)
                yield text

        line = self.header.line + 1
        while True:
            quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            reader = csv.reader(
                take(), delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.padded, strict=True
            )
            try:
                for cells in reader:
                    yield line, cells
                    line += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                yield BadRow(line, _quote_problem(error, line, line + len(taken) - 1))
                # An unclosed quote has swallowed the lines after it, which are rows of their own.
                again.extendleft(reversed(taken[1:]))
                line += 1
                taken.clear()


def _quote_problem(error: csv.Error, first: int, last: int) -> str:
    if "field limit" in str(error):
        return f"{ROW_TOO_LONG} A quote may be unclosed."
    span = f" It runs on to line {last}." if last > first else ""
    return (
        f"a quoted cell is not closed properly.{span}\n"
        "Double each quote inside it, or use --quoting none if the file's quotes are plain text."
    )
