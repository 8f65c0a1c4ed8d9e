"""A multi-label model's table: a probability or a logit for each label, and a set of gold labels."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import SUM_TOLERANCE, items_of, labels_in, texts_of
from spscore.adapters.class_scores import read_predictions
from spscore.adapters.roles import LABEL_SET, ScoresLayout
from spscore.adapters.score_table import ScoreTable, TableScores, logit_columns
from spscore.arrays import Bools, Floats
from spscore.data.labels.gold import EMPTY_LIST
from spscore.data.labels.matching import LabelMatcher
from spscore.data.list_arrays import array_column, list_lengths
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table
from spscore.errors import counted, listed, quoted
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.label_set import applies, marked_labels, named_labels
from spscore.tasks.multi_label.gold import LabelFlags, LabelLists
from spscore.tasks.multi_label.task import MULTI_LABEL_TASK
from spscore.tasks.probabilities import LEAST_PROBABILITY, floored_log, sigmoid_pairs, stored_product

log = logging.getLogger(__name__)

LOOKED_AT_ROWS = 5000
STRAY_SHARE = 0.02
"""A classifier's table may have a few rows with two labels, or with probabilities that were rounded badly."""


class LabelScoresAdapter(ScoreTable):
    def __init__(self, scores: TableScores, classes: tuple[str, ...], values: Floats) -> None:
        super().__init__(scores, MULTI_LABEL_TASK)
        log.info("%s: read as a multi-label model's scores, each label's on its own", self.table.name)
        self._logits = np.nan_to_num(values if self.layout.classes.role == "logits" else _logits(self.block, values))
        self.classes, self.gold = classes, _gold_reader(self.table, self.layout, classes, self.options)

    def outputs(self) -> Arrays:
        chosen, pairs = applies(self._logits), sigmoid_pairs(self._logits)
        if self.layout.prediction:
            chosen = _stated(self.table, self.block, self.layout, self.classes, chosen, self.options)
        maxprob = stored_product(floored_log(np.where(chosen, pairs[..., 1], pairs[..., 0])).sum(axis=1))
        return {
            "prediction": named_labels(chosen, self.classes),
            **logit_columns(array_column(self._logits), maxprob),
            **super().outputs(),
        }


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
    """Return the table's own predictions, which may come from other cut-offs than one half."""
    column = layout.prediction or ""

    def read(label_map: Mapping[str, str]) -> dict[int, list[str] | None]:
        clean = replace(block, problems={})
        reader = LabelLists(table, column, ReadOptions(label_map={**label_map, "": EMPTY_LIST}), classes)
        return {row: labels for row, labels in enumerate(reader.read(clean).to_pylist()) if row not in clean.problems}

    knows = LabelMatcher(classes, ReadOptions()).knows
    sets = read_predictions(layout, options, read, may_be_labels=not all(map(knows, options.label_map)))
    chosen = marked_labels(pa.array(map(sets.get, range(len(block))), pa.list_(pa.string())), classes)
    unread = [row for row in range(len(block)) if row not in sets]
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
