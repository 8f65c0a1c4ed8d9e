"""Which rows of a table or a log are measured. Bad rows are refused or skipped, and unanswered ones are named."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import texts_of
from spscore.adapters.roles import ScoresLayout
from spscore.arrays import Ints
from spscore.data.options import ReadOptions
from spscore.data.source import places
from spscore.data.table import BadRow, BadRows, Block, Column, Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.store.dump import LEFT_OUT

log = logging.getLogger(__name__)


_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median|overall")
FAILED, NO_ANSWER, NO_LOGPROBS, CUT_OFF, ABSENT = LEFT_OUT
LISTED_IDS = 10


def all_rows(table: Table, options: ReadOptions) -> Block:
    """Read the table into one block. With --limit, stop early unless bad rows may have to be made up for."""
    names, limit = tuple(dict.fromkeys(table.columns)), None if options.skip_bad_rows else options.limit
    blocks, problems, rows = list[Block](), dict[int, str](), 0
    for block in table.blocks(names):
        blocks.append(block)
        problems |= {rows + row: problem for row, problem in block.problems.items()}
        rows += len(block)
        if limit and rows >= limit:
            break
    whole = _joined(blocks, names, problems)
    if rows == len(problems):
        # With no cells to choose the columns by, the rows' own faults are what to report.
        good_rows(table, whole, options)
    return whole.take(np.arange(limit)) if limit and rows > limit else whole


def _joined(blocks: Sequence[Block], names: Sequence[str], problems: dict[int, str]) -> Block:
    def column(name: str) -> Column:
        parts = [cells for block in blocks if isinstance(cells := block.columns.get(name), pa.Array)]
        # A string array holds at most 2 GiB.
        if 0 < len(parts) == len(blocks) and sum(part.nbytes for part in parts) < 2**31:
            return pa.concat_arrays(parts)
        return list(chain.from_iterable(block.cells(name) for block in blocks))

    lines = np.concatenate([np.empty(0, np.int64), *(block.lines for block in blocks)])
    return Block(lines, {name: column(name) for name in names}, problems)


def reject_totals(block: Block, layout: ScoresLayout) -> None:
    ids = [text.strip().casefold() for text in texts_of(block, layout.id)] if layout.id else []
    summaries = {row for row, text in enumerate(ids) if _SUMMARY.fullmatch(text)}
    # Where the ids are words, "mean" is one more of them.
    are_numbered = bool(summaries) and sum(not text.isalpha() for text in ids) >= len(ids) - len(summaries)
    for row in summaries:
        if are_numbered or ids[row] == "total":
            block.problems.setdefault(row, "it is a row of totals, not an example.")


def usable_rows(block: Block, options: ReadOptions) -> Ints:
    """Return the rows that are not bad, as far as --limit."""
    return np.setdiff1d(np.arange(len(block)), list(block.problems))[: options.limit]


def good_rows(table: Table, block: Block, options: ReadOptions) -> tuple[Ints, tuple[int, ...]]:
    """Return the rows to keep and the lines that were skipped, or raise the first bad row's error."""
    good = usable_rows(block, options)
    bad = BadRows(table, options.skip_bad_rows)
    for row in sorted(block.problems):
        if len(good) != options.limit or row < good[-1]:
            bad.add(BadRow(int(block.lines[row]), block.problems[row]))
    bad.conclude(len(good))
    return good, tuple(bad.lines)


@dataclass(frozen=True)
class Fault:
    kind: str
    """One of `LEFT_OUT`."""
    advice: str = ""


@dataclass(frozen=True)
class MeasuredRows:
    good: Ints
    causes: list[str | None]
    """For each of them, the kind of its fault if it is unanswered."""
    skipped: tuple[int, ...]
    """The lines of the bad rows."""
    left_out: dict[str, tuple[str, ...]]
    """The ids of the unanswered rows, by kind."""


def measured_rows(
    table: Table, block: Block, options: ReadOptions, ids: Sequence[str], faults: Mapping[int, Fault]
) -> MeasuredRows:
    """Drop the bad rows as any table's are, and the tries that a request made up for. An id may be blank."""
    good, bad_lines = good_rows(table, block, options)
    if not faults:
        return MeasuredRows(good, [None] * len(good), bad_lines, {})
    faulty = [row for row in good.tolist() if row in faults]
    # A request counts once: by its whole answer, or else by its last try.
    last_try = {ids[row]: row for row in [*faulty, *np.setdiff1d(good, faulty).tolist()]}
    if retried := [row for row in faulty if ids[row] and last_try[ids[row]] != row]:
        log.info("%s: passed over %s whose request was tried again", table.name, counted(len(retried), "row"))
    good = np.setdiff1d(good, retried).astype(np.int64)
    causes = [faults[row].kind if row in faults else None for row in good.tolist()]
    left = [row for row in good.tolist() if row in faults]
    names = {row: ids[row] or places(table.unit, [int(block.lines[row])], 1) for row in left}
    by_kind = {kind: rows for kind in LEFT_OUT if (rows := [row for row in left if faults[row].kind == kind])}
    reports = [_report(kind, [names[row] for row in rows], faults[rows[0]].advice) for kind, rows in by_kind.items()]
    if None not in causes:
        raise InputError(f"{table.name}: has no whole answer to measure: " + "\n".join(reports))
    for report in reports:
        log.warning("%s: counted as unanswered: %s", table.name, report)
    left_out = {kind: tuple(names[row] for row in rows) for kind, rows in by_kind.items()}
    return MeasuredRows(good, causes, bad_lines, left_out)


def named_rows(names: Sequence[str]) -> str:
    return listed(map(quoted, names), LISTED_IDS)


def _report(kind: str, names: Sequence[str], advice: str) -> str:
    return f"{counted(len(names), 'row')} {LEFT_OUT[kind]}: {named_rows(names)}." + (advice and f"\n{advice}")
