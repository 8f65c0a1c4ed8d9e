"""Adding `abstain` and `p_correct` to existing dumps, from a threshold, a bundle or held-out rows."""

import json
import logging
import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from spscore.arguments import PathLike, is_path
from spscore.arrays import Floats
from spscore.calibration import abstain
from spscore.calibration.confidence import add_confidences
from spscore.calibration.fitting import from_bundle
from spscore.calibration.probabilities import fit_map, has_rows_for_a_map, stored_map, with_probabilities
from spscore.errors import InputError, listed, printable, quoted
from spscore.estimators.catalog import ESTIMATORS, builtin_behind
from spscore.estimators.methods import asked_methods
from spscore.metrics.figures import confidence_of
from spscore.metrics.measures import REFERENCE
from spscore.metrics.operating_point import Calibrated, rule_of
from spscore.metrics.slices import slice_column
from spscore.store.bundle import Bundle
from spscore.store.dump import AppliedThreshold, Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.threshold import THRESHOLD, Rule, StoredThreshold, read_threshold

log = logging.getLogger(__name__)

Threshold = float | PathLike | Calibrated
"""A number, what `calibrate` returned, or a file that holds what `calibrate --json` printed."""


def threshold_given(threshold: Threshold | None) -> float | Rule | None:
    if threshold is None:
        return None
    if is_path(threshold):
        threshold = _number_or_file(threshold)
    if isinstance(threshold, Calibrated):
        if (rule := rule_of(threshold)) is None:
            raise InputError("--threshold: that run of `calibrate` found no threshold.")
        return rule
    if not isinstance(threshold, numbers.Real) or isinstance(threshold, bool) or not math.isfinite(threshold):
        raise InputError(f"--threshold takes a number, such as 0.9, not {quoted(threshold)}.")
    return float(threshold)


def _number_or_file(given: PathLike) -> float | Calibrated:
    path, usage = Path(given), "--threshold takes a number, or a file that holds what `calibrate --json` printed"
    try:
        # PowerShell's `>` writes UTF-16 or a byte-order mark, which `json` detects.
        return msgspec.convert(json.loads(path.read_bytes()), Calibrated) if path.is_file() else float(str(given))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = "holds something else" if path.is_file() else "is not a number, and there is no such file"
        hint = "\nFor a bundle's threshold, give its folder to `eval --model`." if path.name == THRESHOLD else ""
        raise InputError(f"{usage}. {quoted(given)} {cause}.{hint}") from error


def leading_method(dump: Dump, typed: Sequence[str], purpose: str) -> str:
    """Return the one method that was named, or else the deployed one, or else the only one, or else MaxProb."""
    rule, named = dump.provenance.threshold, list(asked_methods(dump.methods, typed))
    if len(named) == 1:
        return named[0]
    if rule and rule.method in named:
        return rule.method
    if typed or REFERENCE not in named:
        raise InputError(f"{dump.name}: {purpose} one method, and it has {listed(named)}.\nName one with --method.")
    log.info("%s: %s %s. To use another method, name it with --method", dump.name, purpose, REFERENCE)
    return REFERENCE


def with_threshold(dump: Dump, threshold: float | Rule, typed: Sequence[str]) -> Dump:
    """Replace the dump's decisions. The target that it was scored under stays, to be compared with."""
    if isinstance(threshold, Rule):
        if threshold.method not in dump.methods:
            raise InputError(
                f"{dump.name}: has {listed(dump.methods)}, and the threshold is for {threshold.method}.\n"
                "Name that method with --method."
            )
        return abstain.with_abstentions(DumpStream.of(dump), threshold).whole()
    method, earlier = leading_method(dump, typed, "--threshold applies to"), dump.provenance.threshold
    confidence = confidence_of(dump, method)
    if threshold > 1 and confidence.max() <= 1:
        message = "%s: no row is answered, because --threshold is %g and %s is never above 1. For 90%%, give 0.9."
        log.warning(message, dump.name, threshold, printable(method))
    if not dump.provenance.scored_by:
        threshold = _in_precision_of(confidence, threshold)
    rule = Rule(method=method, threshold=threshold)
    if earlier:
        kept = {name: getattr(earlier, name) for name in ("target_risk", "cost_wrong", "cost_review")}
        rule = replace(rule, **kept)
    decided = abstain.with_abstentions(DumpStream.of(dump), rule).whole()
    if earlier is None or earlier.method != method:
        return decided
    # Whether the confidences have drifted does not depend on the threshold.
    applied = AppliedThreshold(
        **replace(rule, profile=earlier.profile).rule_fields(),
        drifted=earlier.drifted,
        drift_tested=earlier.drift_tested,
    )
    return replace(decided, provenance=replace(decided.provenance, threshold=applied))


def _in_precision_of(confidence: Floats, threshold: float) -> float:
    """Lower the threshold to its float32 value if a row has just that value, since 0.9 in float32 is below 0.9."""
    with np.errstate(over="ignore"):
        rounded = float(np.float32(threshold))
    return rounded if rounded < threshold and (confidence == rounded).any() else threshold


def with_stored_threshold(dump: Dump, bundle: Bundle) -> Dump:
    """Apply the bundle's threshold to a dump that has no decisions. If it does not hold for the dump, warn."""
    stored = None if dump.has("abstain") else read_threshold(bundle.path, dump.provenance.conditions.variant)
    if stored is None:
        return dump
    try:
        return _with_stored_threshold(dump, bundle, stored)
    except InputError as error:
        log.warning("the bundle's threshold was not applied.\n%s", error)
        return dump


def _with_stored_threshold(dump: Dump, bundle: Bundle, stored: StoredThreshold) -> Dump:
    run, estimator = dump.provenance, ESTIMATORS[stored.method]
    if not run.scored_by:
        raise InputError(f"{dump.name}: was not scored by {bundle.path}. For a table of scores, use --threshold.")
    if problem := abstain.mismatch(stored, bundle, run.conditions):
        raise InputError(f"{problem}.\n{abstain.hint_for_mismatch(stored, bundle, run.conditions)}")
    if stored.per:
        slice_column(dump, stored.per, "its threshold")
    scores = DumpStream.of(dump)
    if stored.method in dump.methods and not builtin_behind(dump, stored.method):
        raise InputError(f"{dump.name}: its {stored.method} is your own method, and not the bundle's.")
    if stored.method not in dump.methods:
        scores = add_confidences(scores, [estimator], from_bundle([estimator], bundle.path, run.conditions))
    elif run.calibrators.get(stored.method, "") != (stored.calibrator_sha256 or "")[:8]:
        raise InputError(f"{dump.name}: its {stored.method} is not from the calibrator that the threshold was set for.")
    return abstain.with_abstentions(scores, stored).whole()


def with_stored_probabilities(dump: Dump, bundle: Bundle) -> Dump:
    if dump.provenance.p_correct or not dump.provenance.scored_by:
        return dump
    estimators = [one for name in dump.methods if (one := builtin_behind(dump, name))]
    fitted = stored_map(bundle.path, dump.provenance, estimators)
    return dump if fitted is None else with_probabilities(DumpStream.of(dump), fitted).whole()


def with_heldout_probabilities(dump: Dump, heldout: Dump, typed: Sequence[str]) -> Dump:
    """Give the dump `p_correct`, by a map that is fitted on the held-out rows' confidences."""
    method = leading_method(dump, typed, "p_correct is mapped from")
    if method not in heldout.methods:
        raise InputError(f"{heldout.name}: has {listed(heldout.methods)} but not {method}, to fit p_correct on.")
    if not has_rows_for_a_map(heldout):
        raise InputError(f"{heldout.name}: has too few labelled rows to fit p_correct on.")
    fitted, estimator = fit_map(heldout, method), builtin_behind(dump, method)
    now = estimator.conditions(dump.provenance.conditions) if estimator else dump.provenance.conditions
    if differences := fitted.conditions.differences(now):
        raise InputError(f"{dump.name}: the held-out rows were scored with {differences}.")
    return with_probabilities(DumpStream.of(dump), fitted).whole()
