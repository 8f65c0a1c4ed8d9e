"""Rows of a log that hold no whole answer. They are counted and named, and no measure includes them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spscore.arrays import Ints
from spscore.data.block import Block
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.external.assembly import good_rows
from spscore.store.dump import LEFT_OUT, Dump

log = logging.getLogger(__name__)

FAILED, NO_ANSWER, NO_LOGPROBS, CUT_OFF, ABSENT = LEFT_OUT
LISTED_IDS = 10


@dataclass(frozen=True)
class Fault:
    kind: str
    """One of `LEFT_OUT`."""
    advice: str = ""


@dataclass(frozen=True)
class WholeRows:
    """The rows to measure, the lines of all the others, and the ids of those that were left out, by kind."""

    good: Ints
    skipped: tuple[int, ...]
    left_out: dict[str, tuple[str, ...]]

    def noted_in(self, dump: Dump) -> Dump:
        return replace(dump, provenance=replace(dump.provenance, left_out=self.left_out))


def whole_rows(
    table: Table, block: Block, options: ReadOptions, ids: Sequence[str], faults: Sequence[Fault | None]
) -> WholeRows:
    """Drop the bad rows as any table's are, and then those that have a fault. An id may be blank."""
    good, bad_lines = good_rows(table, block, options)
    whole = [row for row in good.tolist() if faults[row] is None]
    answered = {ids[row] for row in whole} - {""}
    faulty = {row: fault for row in good.tolist() if (fault := faults[row])}
    if retried := [row for row in faulty if ids[row] in answered]:
        log.info("%s: %s had a whole answer on another try", table.name, counted(len(retried), "request"))
    left = {row: fault for row, fault in faulty.items() if ids[row] not in answered}
    names = {row: ids[row] or f"{table.unit} {block.lines[row]}" for row in left}
    by_kind = {kind: rows for kind in LEFT_OUT if (rows := [row for row in left if left[row].kind == kind])}
    reports = [_report(kind, [names[row] for row in rows], left[rows[0]].advice) for kind, rows in by_kind.items()]
    if not whole:
        raise InputError(f"{table.name}: has no whole answer to measure: " + "\n".join(reports))
    for report in reports:
        log.warning("%s: left out %s", table.name, report)
    return WholeRows(
        np.array(whole, np.int64),
        tuple(sorted([*bad_lines, *block.lines[list(left)].tolist()])),
        {kind: tuple(names[row] for row in rows) for kind, rows in by_kind.items()},
    )


def named_rows(names: Sequence[str]) -> str:
    return listed(map(quoted, names), LISTED_IDS)


def _report(kind: str, names: Sequence[str], advice: str) -> str:
    return f"{counted(len(names), 'row')} {LEFT_OUT[kind]}: {named_rows(names)}." + (advice and f"\n{advice}")
