"""Storing what `calibrate` found in a bundle: calibrators, maps to `p_correct`, and a threshold."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spscore.calibration.hints import set_threshold_again
from spscore.estimators.catalog import ESTIMATORS
from spscore.metrics.operating_point import Calibrated, rule_of
from spscore.store.calibrators import Calibrators, write_calibrator
from spscore.store.dump import Dump
from spscore.store.probability_map import ProbabilityMap, write_probability_map
from spscore.store.threshold import THRESHOLD, Rule, StoredThreshold, read_threshold, write_threshold
from spscore.store.variant import write_variant

log = logging.getLogger(__name__)


def store_in_bundle(
    bundle: Path, outcome: Calibrated, calibrators: Calibrators, maps: Sequence[ProbabilityMap], choosing: Dump
) -> Calibrated:
    """Store everything, unless the target was missed. Return the updated outcome."""
    variant = choosing.provenance.conditions.variant
    if not outcome.met:
        if (variant.folder(bundle) / THRESHOLD).exists():
            log.warning("%s: the threshold that it already held stays deployed.", bundle)
        return replace(outcome, fitted_rows=0)
    write_variant(bundle, variant)
    for calibrator in calibrators.values():
        write_calibrator(bundle, calibrator)
    for fitted in maps:
        write_probability_map(bundle, fitted)
    if rule := rule_of(outcome):
        write_threshold(bundle, _stored(rule, outcome, choosing, calibrators))
    elif (
        (old := read_threshold(bundle, variant))
        and (new := calibrators.get(old.method))
        and new.sha256 != old.calibrator_sha256
    ):
        warning = "the threshold was set for the earlier %s calibrator, and will be refused.\n%s"
        log.warning(warning, old.method, set_threshold_again(bundle, old, new.conditions))
    return replace(outcome, model=str(bundle), fitted=tuple(calibrators), p_correct=tuple(one.method for one in maps))


def _stored(rule: Rule, outcome: Calibrated, dump: Dump, calibrators: Calibrators) -> StoredThreshold:
    point, method = outcome.thresholds[0], rule.method
    return StoredThreshold(
        **rule.rule_fields(),
        rows=point.rows,
        risk=point.risk,
        conditions=ESTIMATORS[method].conditions(dump.provenance.conditions),
        calibrator_sha256=calibrators[method].sha256 if method in calibrators else None,
    )
