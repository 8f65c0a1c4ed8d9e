"""Fitting an estimator on held-out rows, or across folds of the rows that it is to score."""

import logging

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.errors import InputError, counted
from spscore.estimators.forest import LEAF_ROWS
from spscore.estimators.protocol import Estimator, FittedEstimator, conditions_for
from spscore.estimators.signals import Signals
from spscore.store.bundle import Bundle
from spscore.store.calibrators import Calibrator
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

FOLDS = 5
FEW_ROWS = 2000


def fit(estimator: FittedEstimator, heldout: Dump) -> Calibrator:
    rows = rows_to_fit_on(estimator, heldout)
    return calibrator_of(estimator, heldout, _fit_rows(estimator, heldout, rows))


def rows_to_fit_on(estimator: Estimator, heldout: Dump) -> Ints:
    rows = np.flatnonzero(heldout.labelled)
    if not len(rows):
        raise InputError(f"{heldout.name}: has no labelled rows to fit {estimator.name} on.")
    mistakes = int((~heldout.correct[rows]).sum())
    if mistakes < LEAF_ROWS or len(rows) < 10 * LEAF_ROWS:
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
    confidence = np.empty(len(dump))
    for number in np.unique(fold):
        graph = _fit_rows(estimator, dump, np.flatnonzero(labelled & (fold != number)))
        rows = np.flatnonzero(fold == number)
        confidence[rows] = estimator.confidence(Signals(dump.take(rows)), graph)
    return confidence


def split_in_half(dump: Dump) -> tuple[Dump, Dump]:
    """Two parts that share no group."""
    first = assign_folds(dump, 2) == 0
    if first[dump.labelled].all():
        raise InputError(f"{dump.name}: has too few labelled rows to fit on some and choose a threshold on others.")
    return dump.take(np.flatnonzero(first)), dump.take(np.flatnonzero(~first))


def assign_folds(dump: Dump, folds: int = FOLDS) -> Ints:
    """Deals the labelled groups out in the order of their hashes, which is arbitrary yet not the rows' order."""
    groups = dump.array("group_hash")
    return np.searchsorted(np.unique(groups[dump.labelled]), groups) % folds


def _fit_rows(estimator: FittedEstimator, dump: Dump, rows: Ints) -> bytes:
    # A forest's bootstrap draws by position, so the rows are put in an order of their own first.
    order = np.lexsort((dump.correct[rows], dump.array("content_hash")[rows]))
    return estimator.fit(Signals(dump.take(rows[order])))
