"""A table of scores made elsewhere, as a dump."""

import logging

import numpy as np
import pyarrow as pa

from spscore.data.block import Block
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import quoted
from spscore.external.assembly import all_rows, assembled, good_rows, reject_totals
from spscore.external.class_labels import judged_by_class
from spscore.external.class_scores import class_scores, read_class_values
from spscore.external.compared_labels import ComparedLabels
from spscore.external.label_scores import advise_on_sets, is_multi_label, judged_by_label, without_label_flags
from spscore.external.layout import ScoresLayout, scores_layout
from spscore.external.plausibility import check_confidences, check_gold, check_stated_verdicts
from spscore.external.tagged_scores import TAGGING, own_entities, read_tagged_scores, tagged_roles
from spscore.external.unused_columns import check_unused_columns
from spscore.external.values import Arrays, NumberReader, grades, number_in, text_column, texts_of, truths
from spscore.store.dump import CONFIDENCE, F1_COUNTS, Dump
from spscore.tasks.catalog import DEFAULT_TASK
from spscore.tasks.multi_label.label_sets import f1_columns
from spscore.tasks.multi_label.task import MultiLabel

log = logging.getLogger(__name__)


def read_score_table(table: Table, options: ReadOptions) -> Dump:
    """Read a table of scores as a dump. Columns that have no role are kept, for the report."""
    block = all_rows(table, options)
    if roles := tagged_roles(table, options.columns):
        return read_tagged_scores(table, block, roles, options)
    layout = scores_layout(table, block, options.columns)
    numbers = NumberReader(block)
    scores = {CONFIDENCE + method: pa.array(numbers.column(name)) for method, name in layout.confidences.items()}
    reject_totals(block, layout)
    stated = _stated_verdicts(block, layout)
    columns = {"abstain": truths(block, layout.abstain).fill_null(False)} if layout.abstain else {}
    classes: tuple[str, ...] = ()
    entities = own_entities(block, layout)
    task, columns = TAGGING.name if entities else DEFAULT_TASK.name, columns | entities
    if layout.classes:
        classes, values = read_class_values(block, layout, numbers)
        if is_multi_label(table, block, layout, classes, values, options):
            task, columns = MultiLabel.name, columns | judged_by_label(table, block, layout, classes, values, options)
        else:
            layout = without_label_flags(layout)
            columns |= judged_by_class(table, block, layout, class_scores(block, layout, classes, values), options)
            advise_on_sets(block, layout)
    good, skipped = good_rows(table, block, options)
    numbers.conclude(table.name)

    block, columns = block.take(good), {name: cells.take(good) for name, cells in (columns | scores).items()}
    columns = _judged(table, block, layout, options, columns, None if stated is None else stated.take(good))
    columns |= _own_f1_columns(block, layout)
    own = TAGGING.columns if entities else MultiLabel.columns if "f1" in columns else ()
    rows = good, skipped
    dump = assembled(table, block, layout, columns, rows, task, classes=classes, own_columns=own, also_used=entities)
    if not layout.is_own_output:
        check_confidences(dump, layout)
        check_gold(dump, block, layout)
        check_unused_columns(table, block, layout)
    return dump


def _stated_verdicts(block: Block, layout: ScoresLayout) -> pa.Array | None:
    if not layout.correct:
        return None
    can_be_gold = not layout.label and (layout.prediction or layout.classes)
    advice = f"\nIf it is the gold label, use {layout.flag(label=layout.correct)}" if can_be_gold else ""
    return grades(block, layout.correct, advice)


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
