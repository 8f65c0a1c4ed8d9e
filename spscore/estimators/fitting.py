"""Fitting an estimator on held-out rows, or across folds of the rows that it is to score."""

import logging
from collections import Counter

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.errors import InputError, counted, listed
from spscore.estimators.calib_c import CalibC
from spscore.estimators.calib_t import CalibT
from spscore.estimators.folds import assign_folds
from spscore.estimators.forest import LEAF_ROWS
from spscore.estimators.mahalanobis import Mahalanobis
from spscore.estimators.protocol import Chooser, Estimator, FittedEstimator, conditions_for
from spscore.estimators.signals import Signals
from spscore.store.bundle import Bundle
from spscore.store.calibrators import Calibrator
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

FEW_ROWS = 2000


def fit(estimator: FittedEstimator, heldout: Dump) -> Calibrator:
    rows = rows_to_fit_on(estimator, heldout)
    graph = _fit_rows(estimator, heldout, rows)
    if isinstance(estimator, Chooser):
        log.info("%s: %s uses %s: %s", heldout.name, estimator.name, *estimator.choice(graph))
    return calibrator_of(estimator, heldout, graph)


def rows_to_fit_on(estimator: Estimator, heldout: Dump) -> Ints:
    rows = np.flatnonzero(heldout.labelled)
    if not len(rows):
        raise InputError(f"{heldout.name}: has no labelled rows to fit {estimator.name} on.")
    mistakes = int((~heldout.correct[rows]).sum())
    # The others fall back to MaxProb by themselves, or are the user's own.
    can_be_worse = isinstance(estimator, CalibC | CalibT | Mahalanobis)
    if can_be_worse and (mistakes < LEAF_ROWS or len(rows) < 10 * LEAF_ROWS):
        log.warning(
            "%s: %s with %s are too few for %s to learn from. Expect it to rank worse than maxprob.",
            heldout.name,
            counted(len(rows), "labelled row"),
            counted(mistakes, "mistake"),
            estimator.name,
        )
    return rows


def calibrator_of(estimator: Estimator, heldout: Dump, model: bytes | Bundle) -> Calibrator:
    conditions = conditions_for(estimator, heldout.provenance.conditions)
    return Calibrator(estimator.name, conditions, model, np.unique(heldout.array("content_hash")[heldout.labelled]))


def cross_fit(estimator: FittedEstimator, dump: Dump) -> Floats:
    """Each row's confidence from a calibrator that saw no row of its group. Takes two labelled groups or more."""
    labelled, fold = dump.labelled, assign_folds(dump)
    confidence, forms = np.empty(len(dump)), []
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    for rows in folds:
        graph = _fit_rows(estimator, dump, np.flatnonzero(labelled & (fold != fold[rows[0]])))
        confidence[rows] = estimator.confidence(Signals(dump.take(rows)), graph)
        forms += [estimator.choice(graph).form] if isinstance(estimator, Chooser) else []
    if forms:
        chosen = (f"{form} in {counted(count, 'fold')}" for form, count in Counter(forms).items())
        log.info("%s: %s uses %s", dump.name, estimator.name, listed(chosen))
    if len(set(forms)) > 1:
        maxprob = Signals(dump).prediction_probability
        for rows in folds:
            confidence[rows] = _on_scale_of(maxprob[rows], confidence[rows])
    return confidence


def _on_scale_of(scale: Floats, confidence: Floats) -> Floats:
    """The values of `scale`, dealt out in the order of `confidence`, so that folds of different forms compare."""
    return np.sort(scale)[np.sort(confidence).searchsorted(confidence)]


def split_in_half(dump: Dump) -> tuple[Dump, Dump]:
    """Two parts that share no group."""
    first = assign_folds(dump, 2) == 0
    if first[dump.labelled].all():
        raise InputError(f"{dump.name}: has too few labelled rows to fit on some and choose a threshold on others.")
    return dump.take(np.flatnonzero(first)), dump.take(np.flatnonzero(~first))


def _fit_rows(estimator: FittedEstimator, dump: Dump, rows: Ints) -> bytes:
    # A forest's bootstrap draws by position, so the rows are put in an order of their own first.
    order = np.lexsort((dump.correct[rows], dump.array("content_hash")[rows]))
    return estimator.fit(Signals(dump.take(rows[order])))
