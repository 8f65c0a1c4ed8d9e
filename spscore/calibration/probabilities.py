"""`p_correct`: fitting the map from a method's confidence to the chance of being right, and applying it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from spscore.arrays import Floats
from spscore.calibration.calibrators import cross_fit
from spscore.calibration.confidences import rows_among
from spscore.estimators.catalog import builtin_behind
from spscore.estimators.protocol import Estimator, FittedEstimator
from spscore.metrics.answering import without_unanswered
from spscore.metrics.figures import confidence_of
from spscore.metrics.labelling import Drawn, with_drawn_labels
from spscore.metrics.reliability import monotone_points
from spscore.store.calibrators import Calibrators, ProbabilityMap
from spscore.store.dump import CONFIDENCE, P_CORRECT, AppliedMap, Dump
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)

FEWEST_GROUPS = 30


def has_rows_for_a_map(heldout: Dump) -> bool:
    groups = without_unanswered(with_drawn_labels(heldout)).group_count(labelled_only=True)
    return groups >= FEWEST_GROUPS and bool(heldout.labelled.any())


def fit_map(heldout: Dump, method: str, calibrator_sha256: str | None) -> ProbabilityMap:
    """Fit a map on the method's confidences in labelled rows that the method itself was not fitted on."""
    heldout, drawn = with_drawn_labels(heldout), Drawn.of(heldout)
    labelled, run = heldout.labelled & ~heldout.unanswered, heldout.provenance
    confidence, weights = confidence_of(heldout, method)[labelled], drawn.weights[labelled] if drawn else None
    confidences, probabilities = monotone_points(confidence, heldout.grades[labelled], weights)
    estimator = builtin_behind(heldout, method)
    return ProbabilityMap(
        method=method,
        conditions=estimator.conditions(run.conditions) if estimator else run.conditions,
        calibrator_sha256=calibrator_sha256,
        confidences=tuple(confidences.tolist()),
        probabilities=tuple(probabilities.tolist()),
        fitted_rows=np.unique(heldout.array("content_hash")[labelled]).astype("<i8").tobytes(),
        merged_classes=run.merged_classes,
    )


def maps_for(heldout: Dump, estimators: Sequence[Estimator], calibrators: Calibrators) -> list[ProbabilityMap]:
    """Fit a map for each method. One that has no column was fitted on these very rows, and is cross-fitted."""
    if not has_rows_for_a_map(heldout):
        return []
    heldout, maps = with_drawn_labels(heldout), []
    for estimator in estimators:
        name, scored = estimator.name, heldout
        if name not in heldout.methods and isinstance(estimator, FittedEstimator):
            stored = cast(bytes, calibrators[name].model)
            scored = heldout.with_column(CONFIDENCE + name, cross_fit(estimator, heldout, like=stored))
        if name in scored.methods:
            fitted = fit_map(scored, name, calibrators[name].sha256 if name in calibrators else None)
            maps.append(replace(fitted, conditions=estimator.conditions(heldout.provenance.conditions)))
        else:
            log.info("%s: gets p_correct only with a target, which keeps half of the rows out of its training", name)
    return maps


def with_probabilities(dump: DumpStream, fitted: ProbabilityMap) -> DumpStream:
    applied = AppliedMap(fitted.method, rows_among(dump, np.frombuffer(fitted.fitted_rows, "<i8")))
    run, renamed = dump.provenance.clear_of([P_CORRECT])

    def with_column(block: Dump) -> Dump:
        block = replace(block, table=block.table.rename_columns(renamed))
        return block.with_column(P_CORRECT, probabilities_of(block, fitted))

    return dump.map(with_column, replace(run, p_correct=applied))


def probabilities_of(dump: Dump, fitted: ProbabilityMap) -> Floats:
    return np.where(dump.unanswered, 0.0, mapped(confidence_of(dump, fitted.method), fitted))


def mapped(confidence: Floats, fitted: ProbabilityMap) -> Floats:
    return np.interp(confidence, fitted.confidences, fitted.probabilities)
