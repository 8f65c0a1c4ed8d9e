"""Applying a bundle's threshold."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spscore.arrays import Bools
from spscore.calibration.hints import set_threshold_again
from spscore.errors import InputError
from spscore.estimators.protocol import Estimator
from spscore.metrics.drift import has_drifted
from spscore.metrics.operating_point import answerable_rows
from spscore.metrics.summary import confidence_of
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle
from spscore.store.calibrators import read_calibrator
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, AppliedThreshold, Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.threshold import StoredThreshold

log = logging.getLogger(__name__)

DRIFT_ROWS = 100_000


def with_settings_of(conditions: Conditions, bundle: Bundle, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Fill the options that were not given from an earlier run of the same bundle, such as a threshold's."""
    if not conditions.holds_for(bundle):
        return options
    return conditions.settings | {name: value for name, value in options.items() if value is not None}


def mismatch(stored: StoredThreshold, bundle: Bundle, now: Conditions) -> str | None:
    """Return why the threshold does not hold for a run, or None if it holds."""
    if stored.conditions.precision != now.precision and not stored.conditions.holds_for(bundle):
        return f"{bundle.path}: its threshold was set for the {stored.conditions.precision} graph of an earlier export"
    if differences := stored.conditions.differences(now.for_method(stored.conditions.samples is not None)):
        return f"{bundle.path}: its threshold was set with {differences}"
    calibrator = read_calibrator(bundle.path, stored.method)
    if stored.calibrator_sha256 != (calibrator and calibrator.sha256):
        return f"{bundle.path}: its threshold was set for another {stored.method} calibrator than the one it now holds"
    return None


def hint_for_mismatch(stored: StoredThreshold, bundle: Bundle, now: Conditions) -> str:
    """After a new export a run falls back on fp32, so the hint names the precision that was deployed."""
    deployed = stored.conditions.precision
    if not stored.conditions.holds_for(bundle) and deployed in {"tf32", *bundle.manifest.precisions}:
        now = replace(now, precision=deployed) if now.precision == "fp32" else now
    return set_threshold_again(bundle.path, stored, now)


def applies(
    stored: StoredThreshold, scorer: Scorer, estimators: Sequence[Estimator], by_default: bool, refitted: bool
) -> bool:
    """Return whether a run gets an `abstain` column. A run that relies on the threshold fails if it does not hold."""
    if stored.method not in (estimator.name for estimator in estimators if not estimator.is_custom):
        log.info("the threshold is for %s, which was not asked for, so there is no abstain column", stored.method)
        return False
    problem = mismatch(stored, scorer.bundle, scorer.conditions)
    if refitted and stored.calibrator_sha256:
        problem = f"--heldout replaces the {stored.method} calibrator that the threshold was set for"
    if problem and by_default:
        again = hint_for_mismatch(stored, scorer.bundle, scorer.conditions)
        remedy = "Leave out --heldout." if refitted and stored.calibrator_sha256 else again
        raise InputError(f"{problem}.\n{remedy}\nOr score without the threshold, by naming a --method.")
    if problem:
        log.warning("%s, so there is no abstain column.", problem)
    return problem is None


def abstentions(dump: Dump, stored: StoredThreshold) -> Bools:
    return (confidence_of(dump, stored.method) < stored.threshold) | ~answerable_rows(dump)


def with_abstentions(dump: DumpStream, stored: StoredThreshold) -> DumpStream:
    def abstaining(block: Dump) -> Dump:
        return block.with_column("abstain", abstentions(block, stored))

    # Evenly spaced rows show a drift as well as millions would.
    step, columns = math.ceil(dump.rows / DRIFT_ROWS), [CONFIDENCE + stored.method, "group_hash", "abstain"]
    sample = dump.map(lambda block: abstaining(block.take(np.arange(0, len(block), step))).select(columns)).whole()
    drifted = has_drifted(stored.profile, confidence_of(sample, stored.method), sample.group_count())
    if drifted:
        warn_of_drift(dump.name, stored, 1 - float(sample.array("abstain").mean()))
    applied = AppliedThreshold(stored.method, stored.threshold, bool(drifted), drift_tested=drifted is not None)
    return dump.map(abstaining, replace(dump.provenance, threshold=applied))


def warn_of_drift(name: str, stored: StoredThreshold, coverage: float) -> None:
    log.warning(
        "%s: confidences have drifted from the held-out set's: %.1f%% are answered here, and %.1f%% were there.\n"
        "The threshold's %s holds only for data like that set. Calibrate again on rows like these.",
        *(name, 100 * coverage, 100 * stored.coverage, "guarantee" if stored.target_risk else "coverage"),
    )
