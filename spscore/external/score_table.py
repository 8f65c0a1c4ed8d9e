"""A table of scores made elsewhere, as a dump."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.bad_rows import BadRows
from spscore.data.block import BadRow, Block, Column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import quoted, storable
from spscore.external.class_labels import judged_by_class
from spscore.external.class_scores import class_scores, read_class_values
from spscore.external.compared_labels import ComparedLabels
from spscore.external.identity import own_ids, row_hashes
from spscore.external.label_scores import advise_on_sets, is_multi_label, judged_by_label, without_label_flags
from spscore.external.layout import ScoresLayout, scores_layout
from spscore.external.plausibility import check_confidences, check_gold, check_stated_verdicts
from spscore.external.unused_columns import check_unused_columns
from spscore.external.values import Arrays, NumberReader, grades, number_in, text_column, texts_of, truths
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, ELSEWHERE, F1_COUNTS, Dump, Provenance, kept_name
from spscore.store.hashes import add_to_data_hash
from spscore.tasks.catalog import DEFAULT_TASK
from spscore.tasks.multi_label.label_sets import f1_columns
from spscore.tasks.multi_label.task import MultiLabel
from spscore.version import __version__

log = logging.getLogger(__name__)

_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median|overall")


def read_score_table(table: Table, options: ReadOptions) -> Dump:
    """Read a table of scores as a dump. Columns that have no role are kept, for the report."""
    block = _all_rows(table, options)
    layout = scores_layout(table, block, options.columns)
    numbers = NumberReader(block)
    scores = {CONFIDENCE + method: pa.array(numbers.column(name)) for method, name in layout.confidences.items()}
    _reject_totals(block, layout)
    stated = _stated_verdicts(block, layout)
    columns = {"abstain": truths(block, layout.abstain).fill_null(False)} if layout.abstain else {}
    classes: tuple[str, ...] = ()
    task = DEFAULT_TASK.name
    if layout.classes:
        classes, values = read_class_values(block, layout, numbers)
        if is_multi_label(table, block, layout, classes, values, options):
            task, columns = MultiLabel.name, columns | judged_by_label(table, block, layout, classes, values, options)
        else:
            layout = without_label_flags(layout)
            columns |= judged_by_class(table, block, layout, class_scores(block, layout, classes, values), options)
            advise_on_sets(block, layout)
    good, skipped = _good_rows(table, block, options)
    numbers.conclude(table.name)

    block, columns = block.take(good), {name: cells.take(good) for name, cells in (columns | scores).items()}
    columns = _judged(table, block, layout, options, columns, None if stated is None else stated.take(good))
    columns |= _own_f1_columns(block, layout)
    used, repeats = set(layout.roles.values()), Counter(table.columns)
    kept = {
        kept_name(name, F1_COUNTS if "f1" in columns else ()): text_column(block, name)
        for name in repeats
        if name and name not in used and repeats[name] == 1
    }
    ids, hashes = own_ids(table, block, layout, good), row_hashes(block, layout)
    if skipped and not layout.id:
        message = "%s: has no ids, so `check` may pair the rows after a skipped one wrongly.\nAdd an id column."
        log.warning(message, table.name)
    conditions = Conditions(
        model_hash=ELSEWHERE, labels=classes, precision="", max_length=0, predict="plain", samples=30, seed=0
    )
    run = Provenance(
        spscore_version=__version__,
        task=task,
        source=storable(table.name),
        model=ELSEWHERE,
        device=ELSEWHERE,
        conditions=conditions,
        passes=0,
        data_hash=add_to_data_hash("0", hashes["content_hash"].to_pylist()),
        kept=tuple(kept),
        skipped=skipped,
        paired_by="id" if layout.id else "position",
    )
    dump = Dump(table.name, pa.table({"id": ids, **columns, **hashes, **kept}), run)
    if dump.is_graded:
        log.info("%s: %s holds grades, so the risk is the mean of 1 - grade", table.name, quoted(layout.correct))
        dump = dump.as_graded()
    if not layout.is_own_output:
        check_confidences(dump, layout)
        check_gold(dump, block, layout)
        check_unused_columns(table, block, layout)
    return dump


def _all_rows(table: Table, options: ReadOptions) -> Block:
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
        _good_rows(table, whole, options)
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


def _reject_totals(block: Block, layout: ScoresLayout) -> None:
    ids = [text.strip().casefold() for text in texts_of(block, layout.id)] if layout.id else []
    summaries = {row for row, text in enumerate(ids) if _SUMMARY.fullmatch(text)}
    # Where the ids are words, "mean" is one more of them.
    are_numbered = bool(summaries) and sum(not text.isalpha() for text in ids) >= len(ids) - len(summaries)
    for row in summaries:
        if are_numbered or ids[row] == "total":
            block.problems.setdefault(row, "it is a row of totals, not an example.")


def _stated_verdicts(block: Block, layout: ScoresLayout) -> pa.Array | None:
    if not layout.correct:
        return None
    can_be_gold = not layout.label and (layout.prediction or layout.classes)
    advice = f"\nIf it is the gold label, use {layout.flag(label=layout.correct)}" if can_be_gold else ""
    return grades(block, layout.correct, advice)


def _good_rows(table: Table, block: Block, options: ReadOptions) -> tuple[Ints, tuple[int, ...]]:
    """Return the rows to keep and the lines that were skipped, or raise the first bad row's error."""
    good = np.setdiff1d(np.arange(len(block)), list(block.problems))[: options.limit]
    bad = BadRows(table, options.skip_bad_rows)
    for row in sorted(block.problems):
        if len(good) != options.limit or row < good[-1]:
            bad.add(BadRow(int(block.lines[row]), block.problems[row]))
    bad.conclude(len(good))
    return good, tuple(bad.lines)


def _judged(
    table: Table, block: Block, layout: ScoresLayout, options: ReadOptions, columns: Arrays, stated: pa.Array | None
) -> Arrays:
    """Return `columns` after `correct`, `prediction` and `label`. A correct column outranks any comparison."""
    found = {role: text_column(block, name) for role in ("prediction", "label") if (name := layout.roles.get(role))}
    found = {"correct": pa.nulls(len(block), pa.bool_()), **found, **columns}
    has_classes = bool(layout.classes)
    if layout.label and layout.prediction and not layout.classes and not (layout.correct and layout.is_own_output):
        compared = ComparedLabels(table, block, layout.prediction, layout.label, options)
        found["correct"], has_classes = pa.array(compared.verdicts(), pa.bool_()), compared.has_classes
        if stated is None:
            compared.conclude()
            if (counts := compared.set_counts()) is not None:
                found |= f1_columns(counts[:, 0], counts[:, 1], counts[:, 2], np.asarray(found["correct"].is_null()))
    if stated is not None:
        check_stated_verdicts(table, block, layout, stated, found["correct"], has_classes)
        if options.label_map or options.out_of_scope:
            message = "%s: %s says which rows are right, so --label-map and --out-of-scope change no verdict."
            log.warning(message, table.name, quoted(layout.correct))
        found["correct"] = stated
    return {name: cells for name, cells in found.items() if name == "correct" or cells.null_count < len(cells)}


def _own_f1_columns(block: Block, layout: ScoresLayout) -> Arrays:
    """Return what spscore's own output for answers or sets has besides, so that it measures as its dump does."""
    if layout.is_own_output and {"f1", *F1_COUNTS} <= block.columns.keys():
        counts = np.array([list(map(number_in, texts_of(block, name))) for name in F1_COUNTS])
        found, wrong, missed = np.nan_to_num(counts, posinf=0, neginf=0).clip(0, 2**30).astype(np.int64)
        return f1_columns(found, wrong, missed, np.isnan(counts).any(axis=0))
    if not layout.is_own_output or not {"f1", "answerable", "best_answers"} <= block.columns.keys():
        return {}
    f1 = np.array([number_in(text) for text in texts_of(block, "f1")])
    return {"f1": pa.array(f1, from_pandas=True), "answerable": truths(block, "answerable")}
