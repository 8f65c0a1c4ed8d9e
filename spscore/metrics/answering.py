"""Which rows a rule answers."""

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.metrics.figures import confidence_of
from spscore.metrics.slices import positions_among
from spscore.store.dump import UNANSWERED, Dump
from spscore.store.threshold import Rule
from spscore.tasks.catalog import task_named


def answerable_rows(dump: Dump) -> Bools:
    """Return which rows can be answered. An empty or missing answer is an abstention, whatever its confidence."""
    answerable = ~dump.array(UNANSWERED) if dump.has_recorded(UNANSWERED) else np.ones(len(dump), dtype=bool)
    if not task_named(dump.provenance.task).output.empty_abstains:
        return answerable
    return np.asarray(answerable & (dump.array("prediction") != ""))


def abstentions(dump: Dump, rule: Rule) -> Bools:
    return (confidence_of(dump, rule.method) < _thresholds(dump, rule)) | ~answerable_rows(dump)


def _thresholds(dump: Dump, rule: Rule) -> Floats:
    if rule.per is None:
        return np.asarray(rule.threshold)
    thresholds = [np.inf if one is None else one for one in (*rule.group_thresholds.values(), None)]
    return np.array(thresholds)[positions_among(dump, rule.per, list(rule.group_thresholds))]
