"""`p_correct`: fitting the map from a method's confidence to the chance of being right, and applying it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from spscore.arrays import Floats
from spscore.calibration.fitting import cross_fit
from spscore.estimators.catalog import builtin_behind
from spscore.estimators.protocol import Estimator, FittedEstimator
from spscore.metrics.figures import confidence_of
from spscore.metrics.reliability import monotone_points
from spscore.store.calibrators import Calibrators
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, CROSS_FITTED, P_CORRECT, AppliedMap, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.store.probability_map import ProbabilityMap, read_probability_map

log = logging.getLogger(__name__)

FEWEST_GROUPS = 30


def has_rows_for_a_map(heldout: Dump) -> bool:
    return heldout.group_count(labelled_only=True) >= FEWEST_GROUPS


def fit_map(heldout: Dump, method: str, calibrator_sha256: str | None = None) -> ProbabilityMap:
    """Fit a map on the method's confidences in labelled rows that the method itself was not fitted on."""
    labelled, conditions = heldout.labelled, heldout.provenance.conditions
    confidences, probabilities = monotone_points(confidence_of(heldout, method)[labelled], heldout.grades[labelled])
    estimator = builtin_behind(heldout, method)
    return ProbabilityMap(
        method=method,
        conditions=estimator.conditions(conditions) if estimator else conditions,
        calibrator_sha256=calibrator_sha256,
        confidences=tuple(confidences.tolist()),
        probabilities=tuple(probabilities.tolist()),
        fitted_rows=np.unique(heldout.array("content_hash")[labelled]).astype("<i8").tobytes(),
    )


def maps_for(heldout: Dump, estimators: Sequence[Estimator], calibrators: Calibrators) -> list[ProbabilityMap]:
    """Fit a map for each method. One that has no column was fitted on these very rows, and is cross-fitted."""
    if not has_rows_for_a_map(heldout):
        return []
    maps = []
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


def stored_map(bundle: Path, run: Provenance, estimators: Sequence[Estimator]) -> ProbabilityMap | None:
    """Return the map that holds for the run: that of its threshold's method, or else of its last method with one."""
    if run.merged_classes:
        return None
    deployed = run.threshold.method if run.threshold else None
    last_first = estimators[::-1]
    for estimator in sorted(last_first, key=lambda one: one.name != deployed):
        if estimator.is_custom or run.fits.get(estimator.name) == CROSS_FITTED:
            continue
        if fitted := map_for(bundle, estimator, run.conditions, run.calibrators.get(estimator.name, "")):
            return fitted
    return None


def map_for(bundle: Path, estimator: Estimator, now: Conditions, calibrator_sha256: str) -> ProbabilityMap | None:
    """Return the method's stored map, if it holds under these conditions and for this calibrator."""
    if (fitted := read_probability_map(bundle, estimator.name, now.variant)) is None:
        return None
    if differences := fitted.conditions.differences(estimator.conditions(now)):
        log.info("%s: p_correct for %s was fitted with %s, so it is not used", bundle, estimator.name, differences)
        return None
    return fitted if (fitted.calibrator_sha256 or "")[:8] == calibrator_sha256[:8] else None


def with_probabilities(dump: DumpStream, fitted: ProbabilityMap) -> DumpStream:
    run, rows = dump.provenance, np.frombuffer(fitted.fitted_rows, "<i8")
    # In external tables, equal ids or positions need not be the same rows.
    blocks = () if not run.identifies_content else dump.blocks()
    seen = sum(int(np.isin(block.array("content_hash"), rows).sum()) for block in blocks)
    run, renamed = run.clear_of([P_CORRECT])

    def with_column(block: Dump) -> Dump:
        block = replace(block, table=block.table.rename_columns(renamed))
        return block.with_column(P_CORRECT, probabilities_of(block, fitted))

    return dump.map(with_column, replace(run, p_correct=AppliedMap(fitted.method, seen)))


def probabilities_of(dump: Dump, fitted: ProbabilityMap) -> Floats:
    return np.interp(confidence_of(dump, fitted.method), fitted.confidences, fitted.probabilities)
