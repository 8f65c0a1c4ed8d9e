"""Whether a delimited file's double quotes enclose cells, or are part of the text."""

import logging
import re
from dataclasses import dataclass, replace
from itertools import islice

from spscore.data.block import BadRow
from spscore.data.formats.dialect import NO_DELIMITER, Dialect
from spscore.data.formats.grid import is_empty
from spscore.data.text import lines

log = logging.getLogger(__name__)

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"', re.DOTALL)


@dataclass(frozen=True)
class _Tally:
    rows: int
    faults: int
    escaped_cells: int
    """Cells that a CSV writer could have quoted, and that have a doubled quote inside."""
    stray_cells: int
    """Cells with a quote that no CSV writer would have left as it is."""


def choose_quoting(quoted: Dialect, most_rows: int | None) -> Dialect:
    """Choose between CSV quoting and quotes as text. Tab files use both, and the wrong choice loses text or rows."""
    rows = islice(lines(quoted.source, quoted.encoding), quoted.header.line, None)
    if not any('"' in line for line in islice(rows, most_rows)):
        return quoted
    bare, always_quoted = replace(quoted, quoted=False), quoted.delimiter not in ("\t", NO_DELIMITER)
    as_bare = _tally(bare, most_rows, until_fault=always_quoted)
    if always_quoted and as_bare.faults:
        return quoted
    as_quoted = _tally(quoted, most_rows)
    if always_quoted:
        choice = quoted
    elif quoted.delimiter == NO_DELIMITER and not as_quoted.faults and as_quoted.rows != as_bare.rows:
        # In one column every line is a valid row, so valid rows are no evidence that quotes are text.
        choice = quoted
    elif as_quoted.faults != as_bare.faults:
        # A faulty row in a file that plainly doubles its quotes is a bad row, not a sign of bare quotes.
        plainly_quoted = as_bare.escaped_cells > as_bare.stray_cells
        choice = quoted if as_quoted.faults < as_bare.faults or plainly_quoted else bare
    else:
        choice = bare if as_bare.stray_cells > as_bare.escaped_cells else quoted
    cut_short = most_rows is not None and as_bare.rows >= most_rows
    if not as_quoted.faults and not as_bare.faults and as_quoted.rows != as_bare.rows and not cut_short:
        log.warning(
            "%s: has %s rows with CSV quoting and %s with quotes read as text. It was read with --quoting %s.\n"
            "If that is wrong, use --quoting %s.",
            quoted.source.name,
            f"{as_quoted.rows:,}",
            f"{as_bare.rows:,}",
            *(("csv", "none") if choice.quoted else ("none", "csv")),
        )
    return choice


def _tally(reading: Dialect, most_rows: int | None, until_fault: bool = False) -> _Tally:
    rows = faults = escaped = stray = 0
    for row in islice(reading.rows(), most_rows):
        if isinstance(row, BadRow):
            faults += 1
        elif not is_empty(cells := row[1]) or (reading.delimiter == NO_DELIMITER and cells == [""]):
            rows += 1
            faults += not reading.header.fits(cells)
            for cell in [cell for cell in cells if '"' in cell]:
                inside = _QUOTED.fullmatch(cell)
                escaped += bool(inside and '"' in inside[1])
                stray += not inside
        if faults and until_fault:
            break
    return _Tally(rows, faults, escaped, stray)
