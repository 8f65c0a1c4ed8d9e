"""A bad row stops the run, or with --skip-bad-rows is counted and listed."""

import logging

from spscore.data.block import BadRow
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed

log = logging.getLogger(__name__)

EXPLAINED_ROWS = 20
LISTED_LINES = 100


class BadRows:
    def __init__(self, table: Table, skip: bool) -> None:
        self._table, self._skip = table, skip
        self.lines: list[int] = []

    def add(self, row: BadRow) -> None:
        if not self._skip:
            raise self._table.error(row)
        self.lines.append(row.line)
        if len(self.lines) <= EXPLAINED_ROWS:
            log.warning("skipped %s", str(self._table.error(row)).splitlines()[0])

    def conclude(self, good_rows: int) -> None:
        if not good_rows:
            raise InputError(f"{self._table.name}: has no rows" + (" that are not bad." if self.lines else "."))
        warn_of_rows(self._table, self.lines, "skipped as bad")


def warn_of_rows(table: Table, lines: list[int], what: str, level: int = logging.WARNING) -> None:
    if lines:
        rows = counted(len(lines), "row")
        log.log(level, "%s: %s %s: %s %s", table.name, rows, what, table.unit, listed(lines, LISTED_LINES))
