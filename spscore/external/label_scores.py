"""A multi-label model's table: a probability or a logit for each label, and a set of gold labels."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Floats
from spscore.data.block import Block
from spscore.data.example import TEXTS
from spscore.data.list_arrays import list_lengths
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import counted, listed, quoted
from spscore.external.class_scores import SUM_TOLERANCE
from spscore.external.label_sets import items_of, labels_in
from spscore.external.layout import LABEL_SET, ScoresLayout
from spscore.external.values import Arrays, texts_of
from spscore.tasks.model import array_column
from spscore.tasks.multi_label.label_flags import LabelFlags
from spscore.tasks.multi_label.label_lists import EMPTY_LIST, LabelLists
from spscore.tasks.multi_label.label_sets import applies, judged, membership, without_marker
from spscore.tasks.probabilities import LEAST_PROBABILITY, sigmoid_pairs
from spscore.tasks.products import floored_log, stored_product

log = logging.getLogger(__name__)

LOOKED_AT_ROWS = 5000
STRAY_SHARE = 0.02
"""A classifier's table may have a few rows with two labels, or with probabilities that were rounded badly."""


def is_multi_label(
    table: Table, block: Block, layout: ScoresLayout, classes: tuple[str, ...], values: Floats, options: ReadOptions
) -> bool:
    """Return whether the user says so, or else rows have several gold labels and scores that need not add up to 1."""
    if LABEL_SET in layout.given:
        return True
    are_logits = layout.classes.role == "logits"
    unbalanced = (abs(values.sum(axis=1) - 1) > SUM_TOLERANCE).mean()
    if not (layout.label or layout.label_flags) or (not are_logits and unbalanced <= STRAY_SHARE):
        return False
    are_sigmoids = not are_logits and unbalanced > 0.5
    if are_sigmoids and layout.label_flags:
        return True
    return _share_with_several(table, block, layout, classes, options) > (0 if are_sigmoids else STRAY_SHARE)


def without_label_flags(layout: ScoresLayout) -> ScoresLayout:
    """Return the layout of a table that is read as a classifier's, whose label must be in one column."""
    if layout.label_flags:
        log.warning(
            "%s: has no label column, so there will be no AUC. Its scores are read as one class per row, so %s are "
            "not its labels.\nAdd a column that names each row's class.%s",
            *(layout.file, listed(layout.label_flags, 4), layout.multi_label_advice),
        )
    return replace(layout, label_flags={})


def advise_on_sets(block: Block, layout: ScoresLayout) -> None:
    """Add to the problem of each row that was read as a classifier's, but holds a list of several labels or none."""
    if layout.label and (rows := list(block.problems)):
        labels, advice = labels_in(block.cells(layout.label)), layout.multi_label_advice
        for row in (row for row in rows if isinstance(labels[row], tuple) and len(labels[row]) != 1):
            block.problems[row] = block.problems[row].removesuffix(advice) + advice


def _share_with_several(
    table: Table, block: Block, layout: ScoresLayout, classes: tuple[str, ...], options: ReadOptions
) -> float:
    sample = block.take(np.arange(0, len(block), -(-len(block) // LOOKED_AT_ROWS)))
    # What an empty cell means has no bearing here, and a classifier's table may map it to a class.
    options = replace(options, label_map={label: name for label, name in options.label_map.items() if label})
    gold = _gold_reader(table, layout, classes, options)
    several = list_lengths(gold.read(sample)) > 1 if gold else np.zeros(len(sample), bool)
    if layout.label and sample.problems:
        # Names cannot be matched until --label-map gives them their positions, but a list of them is a list.
        labels = labels_in(sample.cells(layout.label))
        several[[row for row in sample.problems if len(items_of(labels[row])) > 1]] = True
    return float(several.mean())


def judged_by_label(
    table: Table, block: Block, layout: ScoresLayout, classes: tuple[str, ...], values: Floats, options: ReadOptions
) -> Arrays:
    """Return the dump's columns that follow from the labels' scores. A bad row's values mean nothing."""
    log.info("%s: read as a multi-label model's scores, each label's on its own", layout.file)
    logits = np.nan_to_num(values if layout.classes.role == "logits" else _logits(block, values))
    gold = _gold_reader(table, layout, classes, options)
    labels, chosen = without_marker(gold.read(block) if gold else pa.nulls(len(block), TEXTS)), applies(logits)
    if gold and (options.skip_bad_rows or not block.problems):
        gold.conclude()
    if layout.prediction:
        chosen = _stated(table, block, layout, classes, chosen, options)
    pairs = sigmoid_pairs(logits)
    return {
        **judged(chosen, labels, classes),
        "logits": array_column(logits),
        "text_lengths": pa.array([[]] * len(block), pa.list_(pa.int32())),
        "conf_maxprob": pa.array(
            stored_product(floored_log(np.where(chosen, pairs[..., 1], pairs[..., 0])).sum(axis=1))
        ),
    }


def _gold_reader(
    table: Table, layout: ScoresLayout, classes: tuple[str, ...], options: ReadOptions
) -> LabelLists | LabelFlags | None:
    if layout.label_flags:
        return LabelFlags(table, layout.label_flags, options, classes)
    return LabelLists(table, layout.label, options, classes) if layout.label else None


def _logits(block: Block, probabilities: Floats) -> Floats:
    for row in np.flatnonzero(((probabilities < 0) | (probabilities > 1)).any(axis=1)).tolist():
        block.problems.setdefault(row, "a label's probability must be from 0 to 1.")
    bounded = probabilities.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.asarray(np.log(bounded / (1 - bounded)))


def _stated(
    table: Table, block: Block, layout: ScoresLayout, classes: tuple[str, ...], usual: Bools, options: ReadOptions
) -> Bools:
    """Return the table's own predictions, which may come from other cut-offs than one half.

    --label-map is about the labels. It reads the predictions too only if they then fit the scores better.
    """
    column = layout.prediction or ""

    def read(label_map: Mapping[str, str]) -> tuple[Bools, set[int]]:
        copy = replace(block, problems={})
        reader = LabelLists(table, column, ReadOptions(label_map={**label_map, "": EMPTY_LIST}), classes)
        return membership(reader.read(copy), classes), set(copy.problems)

    readings = [read({}), *([read(options.label_map)] if options.label_map else [])]
    chosen, unread = min(readings, key=lambda reading: (len(reading[1]), int((reading[0] != usual).sum())))
    texts = texts_of(block, column) if unread else []
    for row in unread:
        block.problems.setdefault(
            row,
            f"the prediction {quoted(texts[row])} is not a set of the labels that have scores ({listed(classes)}).\n"
            f"To predict the labels with a probability of at least 0.5, use {layout.flag(prediction='')}",
        )
    if differing := int(np.delete((chosen != usual).any(axis=1), list(block.problems)).sum()):
        message = (
            "%s: on %s the prediction is not the labels with a probability of at least 0.5, and is judged as it is"
        )
        log.info(message, table.name, counted(differing, "row"))
    return chosen
