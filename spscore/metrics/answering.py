"""Which rows a rule answers."""

import numpy as np
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats
from spscore.metrics.figures import confidence_of
from spscore.metrics.slices import positions_among
from spscore.store.dump import EMPTY_TEXT, UNANSWERED, Dump
from spscore.store.threshold import Rule
from spscore.tasks.catalog import task_named

DECIDING_COLUMNS = ("prediction", "text_lengths", EMPTY_TEXT, "truncated", UNANSWERED)
"""The columns that can send a row to review, whatever its confidence."""


def without_unanswered(dump: Dump) -> Dump:
    """Leave out a log's requests that failed or were cut off. Their confidence only ranks them last."""
    return dump.take(np.flatnonzero(~dump.unanswered)) if dump.unanswered.any() else dump


def answerable_rows(dump: Dump) -> Bools:
    """Return which rows can be answered. An empty text, and an empty or missing answer, always go to review."""
    answerable = ~dump.unanswered & ~empty_texts(dump)
    if not task_named(dump.provenance.task).output.empty_abstains:
        return answerable
    return np.asarray(answerable & (dump.array("prediction") != ""))


def unfit_inputs(dump: Dump, rule: Rule) -> Bools:
    """Mark the rows whose text is empty, or was truncated though no held-out row was."""
    return empty_texts(dump) | _truncated_for_review(dump, rule)


def is_never_truncated(heldout: Dump) -> bool:
    """Return whether no held-out row was truncated, so that a threshold set on them says nothing of one that is."""
    return heldout.has_recorded("truncated") and not heldout.array("truncated").any()


def _truncated_for_review(dump: Dump, rule: Rule) -> Bools:
    if rule.reviews_truncated and dump.has_recorded("truncated"):
        return np.asarray(dump.array("truncated"))
    return np.zeros(len(dump), dtype=bool)


def abstentions(dump: Dump, rule: Rule) -> Bools:
    is_unsure = is_below(confidence_of(dump, rule.method), _thresholds(dump, rule), rule)
    return is_unsure | ~answerable_rows(dump) | _truncated_for_review(dump, rule)


def is_below(confidence: Floats, threshold: Floats, rule: Rule) -> Bools:
    return confidence < threshold - rule.rounding


def empty_texts(dump: Dump) -> Bools:
    empty = dump.array(EMPTY_TEXT).copy() if dump.has_recorded(EMPTY_TEXT) else np.zeros(len(dump), dtype=bool)
    if dump.has_recorded("text_lengths"):
        lengths = dump.column("text_lengths").combine_chunks()
        if (is_zero := np.asarray(lengths.flatten()) == 0).any():
            empty[pc.list_parent_indices(lengths).to_numpy()[is_zero]] = True
    return empty


def _thresholds(dump: Dump, rule: Rule) -> Floats:
    if rule.per is None:
        return np.asarray(rule.threshold)
    thresholds = [np.inf if one is None else one for one in (*rule.group_thresholds.values(), None)]
    return np.array(thresholds)[positions_among(dump, rule.per, list(rule.group_thresholds))]
