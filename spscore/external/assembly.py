"""The steps that every reader of scores made elsewhere takes: reading the rows, dropping bad ones, making the dump."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.bad_rows import BadRows
from spscore.data.block import BadRow, Block, Column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import quoted, storable
from spscore.external.identity import own_ids, row_hashes
from spscore.external.layout import ScoresLayout
from spscore.external.values import Arrays, text_column, texts_of
from spscore.store.conditions import Conditions
from spscore.store.dump import Dump, Provenance, kept_name
from spscore.store.hashes import add_to_data_hash
from spscore.version import __version__

log = logging.getLogger(__name__)

_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median|overall")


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


def good_rows(table: Table, block: Block, options: ReadOptions) -> tuple[Ints, tuple[int, ...]]:
    """Return the rows to keep and the lines that were skipped, or raise the first bad row's error."""
    good = np.setdiff1d(np.arange(len(block)), list(block.problems))[: options.limit]
    bad = BadRows(table, options.skip_bad_rows)
    for row in sorted(block.problems):
        if len(good) != options.limit or row < good[-1]:
            bad.add(BadRow(int(block.lines[row]), block.problems[row]))
    bad.conclude(len(good))
    return good, tuple(bad.lines)


def assembled(
    table: Table,
    block: Block,
    layout: ScoresLayout,
    columns: Arrays,
    rows: tuple[Ints, tuple[int, ...]],
    task: str,
    *,
    classes: tuple[str, ...] = (),
    own_columns: Sequence[str] = (),
    also_used: Collection[str] = (),
) -> Dump:
    """Return `columns` as a dump, with ids, hashes and the table's columns that have no role.

    `block` and `columns` hold only the good rows, and `rows` is what `good_rows` returned. A kept column is renamed if
    it is among `own_columns`. `also_used` are the columns that have a role which `layout` does not know.
    """
    good, skipped = rows
    used, repeats = {*layout.roles.values(), *also_used}, Counter(table.columns)
    kept = {
        kept_name(name, own_columns): text_column(block, name)
        for name in repeats
        if name and name not in used and repeats[name] == 1
    }
    ids, hashes = own_ids(table, block, layout, good), row_hashes(block, layout)
    if skipped and not layout.id:
        message = "%s: has no ids, so `check` may pair the rows after a skipped one wrongly.\nAdd an id column."
        log.warning(message, table.name)
    run = Provenance(
        spscore_version=__version__,
        task=task,
        source=storable(table.name),
        conditions=Conditions(labels=classes),
        data_hash=add_to_data_hash("0", hashes["content_hash"].to_pylist()),
        kept=tuple(kept),
        skipped=skipped,
        paired_by="id" if layout.id else "position",
    )
    dump = Dump(table.name, pa.table({"id": ids, **columns, **hashes, **kept}), run)
    if dump.is_graded:
        log.info("%s: %s holds grades, so the risk is the mean of 1 - grade", table.name, quoted(layout.correct))
        dump = dump.as_graded()
    return dump
