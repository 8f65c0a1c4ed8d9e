"""The checks that need no baseline: bounds on AUC, risk and coverage, the threshold's own target, and drift."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from spscore.calibration.decisions import single_method
from spscore.errors import InputError, listed
from spscore.gate.verdict import BoundCheck, DriftCheck, TargetCheck, fitted_on, outcome_of, passes
from spscore.metrics.decisions import Decisions
from spscore.metrics.drift import FEWEST_GROUPS, drift_of, heldout_profile
from spscore.metrics.figures import measure_part
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.thresholds import exact_interval
from spscore.options.verbs import CheckOptions
from spscore.store.conditions import calibrate_command
from spscore.store.dump import CONFIDENCE, Dump, require_labelled
from spscore.store.threshold import ConfidenceProfile

log = logging.getLogger(__name__)


def check_bounds(name: str, dump: Dump, options: CheckOptions) -> Iterator[BoundCheck]:
    """Check the set called `name` against each bound that was given."""
    for method, bound, limit, value, worst in _measured(dump, options):
        is_within = value is not None and (value >= limit if bound == "min_coverage" else value <= limit)
        outcome = outcome_of(dump, method, failed=not is_within, unconfirmed=worst > limit)
        yield BoundCheck(
            set=name,
            method=method,
            bound=bound,
            limit=limit,
            value=value,
            passed=passes(outcome, options.strict),
            outcome=outcome,
            fitted_on=fitted_on(dump, method),
        )


def _measured(dump: Dump, options: CheckOptions) -> Iterator[tuple[str | None, str, float, float | None, float]]:
    """Yield each check's method, bound, limit and measured value, and the risk if all blank rows are mistakes."""
    run = dump.provenance
    if options.max_auc is not None:
        for method, auc in measure_part(require_labelled(dump), MeasureOptions(run.auc_rule, run.loss)).auc.items():
            yield method, "max_auc", options.max_auc, auc, 0
    for bound, limit in (("max_risk", options.max_risk), ("min_coverage", options.min_coverage)):
        if limit is None:
            continue
        given = Decisions(dump, run.loss).answered()
        if bound == "max_risk" and not (given and given.audited):
            require_labelled(dump)
        if given is None:
            remedy = _storing_a_threshold(dump, "Store") or (
                "Add a column named abstain, which is true for the rows that are not answered, or give --threshold T."
            )
            flag = f"--{bound.replace('_', '-')}"
            raise InputError(f"{dump.name}: has no abstain column for {flag} to judge.\n{remedy}")
        if bound == "min_coverage":
            yield given.method, bound, limit, given.coverage, 0
        else:
            judged, blank = given.audited or 0, given.left_blank or 0
            yield (
                given.method,
                bound,
                limit,
                given.risk,
                blank and ((given.risk or 0) * judged + blank) / (judged + blank),
            )


def check_targets(sets: Mapping[str, Dump], strict: bool) -> tuple[TargetCheck, ...]:
    """Check each set that has labelled rows which were answered by a threshold with a target risk."""
    with_target = {
        name: dump
        for name, dump in sets.items()
        if (rule := dump.provenance.threshold) and rule.target_risk is not None
        if dump.labelled.any() or dump.provenance.labelling
    }
    return tuple(filter(None, (_check_target(name, with_target, strict) for name in with_target)))


def _check_target(name: str, sets: Mapping[str, Dump], strict: bool) -> TargetCheck | None:
    dump = sets[name]
    decisions = Decisions(dump, "error")
    if (answered := decisions.answered()) is None or (target := answered.target_risk) is None:
        return None
    if answered.risk is None and not dump.provenance.labelling:
        return None
    # Slices are tested together, so a slice for each set corrects for the number of sets.
    slices = decisions.measured("", {other: np.arange(len(dump) if other == name else 0) for other in sets})
    is_confirmed = any(one.target_broken for one in (*slices, *answered.per_group))
    interval, judged, blank = answered.risk_interval, answered.audited or 0, answered.left_blank or 0
    # The rows that were skipped may be the hard ones, so a pass must not depend on them.
    may_be_broken = answered.risk is None or (
        blank > 0 and exact_interval(answered.risk * judged + blank, judged + blank)[0] > target
    )
    outcome = outcome_of(dump, None, failed=is_confirmed, unconfirmed=bool(answered.target_broken) or may_be_broken)
    return TargetCheck(
        set=name,
        passed=passes(outcome, strict),
        outcome=outcome,
        target_risk=target,
        risk=answered.risk,
        interval=interval,
        held=False if answered.target_broken else True if interval and interval[1] <= target else None,
        audited=answered.audited,
        left_blank=answered.left_blank,
        per=answered.per,
        broken_groups=tuple(group.value for group in answered.per_group if group.target_broken),
    )


def check_drift(name: str, dump: Dump, heldout: Dump | None, typed: Sequence[str], strict: bool) -> DriftCheck:
    """Test the dump against `heldout`, or else against the rows that its threshold was chosen on."""
    rule = dump.provenance.threshold
    if heldout is not None:
        method = single_method(dump, typed, "--fail-on-drift tests")
        return _tested_for_drift(name, dump, method, _profile(heldout, dump, method), _coverage(heldout), strict)
    if rule is None or not (rule.profile or rule.drift_tested):
        raise InputError(
            f"{dump.name}: has no held-out rows for --fail-on-drift to compare it with.\n"
            f"Name the scores of earlier rows with --heldout FILE.\n{_storing_a_threshold(dump, 'Or store')}".rstrip()
        )
    if rule.profile and dump.has("group_hash") and dump.has(CONFIDENCE + rule.method):
        return _tested_for_drift(name, dump, rule.method, rule.profile, rule.coverage, strict)
    # A minimal dump has no groups, and a rule may have no profile, but `score` recorded the test's result.
    groups = dump.group_count() if dump.has("group_hash") else len(dump)
    is_known = rule.drifted or (rule.drift_tested and groups >= FEWEST_GROUPS)
    return _drift_check(name, dump, rule.method, rule.drifted if is_known else None, rule.coverage, strict)


def _tested_for_drift(
    name: str, dump: Dump, method: str, profile: ConfidenceProfile, coverage: float | None, strict: bool
) -> DriftCheck:
    drift = drift_of(dump, method, profile)
    check = _drift_check(name, dump, method, drift.drifted, coverage, strict)
    return replace(
        check, groups=drift.groups, heldout_groups=profile.groups, distance=drift.distance, limit=drift.limit
    )


def _drift_check(
    name: str, dump: Dump, method: str, drifted: bool | None, heldout_coverage: float | None, strict: bool
) -> DriftCheck:
    outcome = outcome_of(dump, None, failed=bool(drifted), unconfirmed=drifted is None)
    return DriftCheck(
        set=name,
        method=method,
        passed=passes(outcome, strict),
        outcome=outcome,
        drifted=drifted,
        rows=len(dump),
        coverage=_coverage(dump),
        heldout_coverage=heldout_coverage,
    )


def _profile(heldout: Dump, dump: Dump, method: str) -> ConfidenceProfile:
    if method not in heldout.methods:
        raise InputError(
            f"{heldout.name}: has {listed(heldout.methods)} but not {method}, which is to be tested for drift.\n"
            "Name a method that both have with --method."
        )
    before, now = heldout.provenance, dump.provenance
    differences = before.conditions.for_method(bool(before.passes and now.passes)).differences(now.conditions)
    if differences and before.scored_by and now.scored_by:
        log.warning("%s: was scored with %s, which alone can look like drift.", heldout.name, differences)
    return heldout_profile(heldout, method)


def _coverage(dump: Dump) -> float | None:
    return float((~dump.array("abstain")).mean()) if dump.has("abstain") else None


def _storing_a_threshold(dump: Dump, opening: str) -> str:
    """Return how to store a threshold in the dump's bundle, or an empty text if no bundle scored it."""
    run = dump.provenance
    if run.scored_by is None:
        return ""
    command = calibrate_command(run.scored_by.model, run.conditions, target="--target-risk R")
    return f"{opening} a threshold: {command}\nThen score the file again, without --method."
