"""Choosing a threshold on held-out rows, and storing it in a bundle with its calibrators."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spscore.calibration.dumps import require_labelled
from spscore.calibration.hints import set_threshold_again
from spscore.errors import InputError, listed
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.folds import assign_folds
from spscore.estimators.methods import asked_methods
from spscore.metrics.calibrated import Calibrated
from spscore.metrics.drift import profile_of
from spscore.metrics.operating_point import OperatingPoint, Target, operating_point
from spscore.metrics.summary import confidence_of
from spscore.store.calibrators import Calibrators, write_calibrator
from spscore.store.dump import Dump
from spscore.store.threshold import THRESHOLD, StoredThreshold, read_threshold, write_threshold

log = logging.getLogger(__name__)


def split_in_half(dump: Dump) -> tuple[Dump, Dump]:
    """Return two parts that share no group: one to fit on, and one to choose the threshold on."""
    first = assign_folds(dump, 2) == 0
    if first[dump.labelled].all():
        raise InputError(f"{dump.name}: has too few labelled rows to fit on some and choose a threshold on others.")
    return dump.take(np.flatnonzero(first)), dump.take(np.flatnonzero(~first))


def choose_threshold(heldout: Dump, choosing: Dump, methods: Sequence[str], target: Target) -> Calibrated:
    """Find each method's threshold on `choosing`, which is all or part of `heldout`, and take the best."""
    if target.risk is not None:
        choosing = choosing.take(np.flatnonzero(require_labelled(choosing).labelled))
    # Taking the best of several methods is one more choice made on these rows, so the methods share delta.
    shared = replace(target, delta=target.delta / len(methods))
    points = [operating_point(choosing, name, shared) for name in methods] if target else []
    points.sort(key=lambda point: (not point.met, -point.coverage if target.risk else point.risk or 0))
    best = points[0] if points and points[0].met else None
    return Calibrated(
        met=best is not None or not target,
        labelled=int(heldout.labelled.sum()),
        mistakes=int((heldout.labelled & ~heldout.correct).sum()),
        target_risk=target.risk,
        target_coverage=target.coverage,
        delta=target.delta,
        method=best.method if best else None,
        threshold=best.threshold if best else None,
        thresholds=tuple(points),
    )


def threshold_for_table(table: Dump, typed: Sequence[str], target: Target) -> Calibrated:
    """Choose a threshold for scores that were made elsewhere. There is no bundle to store it in."""
    if not target:
        raise InputError(f"{table.name}: holds scores made elsewhere.\nGive --target-risk or --target-coverage.")
    asked = asked_methods(table.methods, typed)
    if missing := [name for name in asked if name not in table.methods]:
        raise InputError(
            f"{table.name}: has {listed(table.methods)} but not {listed(missing)}.\n"
            "No calibrator can be stored for scores made elsewhere, so name one of the table's own confidences."
        )
    log.info("%s: a threshold for a table of scores is not stored. For a bundle, give the file or its dump", table.name)
    return choose_threshold(table, table, asked, target)


def store_in_bundle(bundle: Path, outcome: Calibrated, calibrators: Calibrators, choosing: Dump) -> Calibrated:
    """Store the calibrators and the best threshold, unless the target was missed. Return the updated outcome."""
    if not outcome.met:
        if (bundle / THRESHOLD).exists():
            log.warning("%s: the threshold that it already held stays deployed.", bundle)
        return replace(outcome, fitted_rows=0)
    for calibrator in calibrators.values():
        write_calibrator(bundle, calibrator)
    if outcome.thresholds:
        write_threshold(bundle, _stored(outcome.thresholds[0], outcome, choosing, calibrators))
    elif (
        (old := read_threshold(bundle)) and (new := calibrators.get(old.method)) and new.sha256 != old.calibrator_sha256
    ):
        warning = "the threshold was set for the earlier %s calibrator, and will be refused.\n%s"
        log.warning(warning, old.method, set_threshold_again(bundle, old, new.conditions))
    return replace(outcome, model=str(bundle), fitted=tuple(calibrators))


def _stored(point: OperatingPoint, outcome: Calibrated, dump: Dump, calibrators: Calibrators) -> StoredThreshold:
    assert point.threshold is not None
    return StoredThreshold(
        method=point.method,
        threshold=point.threshold,
        target_risk=outcome.target_risk,
        target_coverage=outcome.target_coverage,
        delta=outcome.delta,
        rows=point.rows,
        coverage=point.coverage,
        risk=point.risk,
        conditions=ESTIMATORS[point.method].conditions(dump.provenance.conditions),
        calibrator_sha256=calibrators[point.method].sha256 if point.method in calibrators else None,
        profile=profile_of(confidence_of(dump, point.method), dump.group_count()),
    )
