"""`--fail-on-drift`: whether a dump's confidences still look like the held-out rows'. It needs no labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from spscore.calibration.decisions import single_method
from spscore.errors import InputError, listed
from spscore.gate.outcomes import outcome_of, passes
from spscore.gate.verdict import DriftCheck
from spscore.metrics.decisions import Decisions
from spscore.metrics.drift import FEWEST_GROUPS, allowed_distance, distance_from, has_drifted, profile_of
from spscore.metrics.figures import confidence_of
from spscore.render.summary import broken_target_text
from spscore.store.conditions import calibrate_command
from spscore.store.dump import CONFIDENCE, Dump
from spscore.store.threshold import ConfidenceProfile

log = logging.getLogger(__name__)


def check_drift(name: str, dump: Dump, heldout: Dump | None, typed: Sequence[str], strict: bool) -> DriftCheck:
    """Test the dump against `heldout`, or else against the rows that its threshold was chosen on."""
    rule = dump.provenance.threshold
    # A model can be as confident as ever and more often wrong, which only labels show.
    if dump.labelled.any() and (answered := Decisions(dump, "error").answered()) and answered.target_broken:
        # --max-risk bounds the whole set's risk, which can be on target while a group's is not.
        is_above = (answered.risk or 0) > (answered.target_risk or 0)
        hint = f"\nTo fail on that, add --max-risk {answered.target_risk:g}." if is_above else ""
        log.warning("%s: %s.%s", dump.name, broken_target_text(answered), hint)
    if heldout is not None:
        method = single_method(dump, typed, "--fail-on-drift tests")
        return _tested(name, dump, method, _profile(heldout, dump, method), _coverage(heldout), strict)
    if rule is None or not (rule.profile or rule.drift_tested):
        raise InputError(f"{dump.name}: has no held-out rows for --fail-on-drift to compare it with.\n{_remedy(dump)}")
    if rule.profile and dump.has("group_hash") and dump.has(CONFIDENCE + rule.method):
        return _tested(name, dump, rule.method, rule.profile, rule.coverage, strict)
    # A minimal dump has no groups, and one from the first release no profile, but `score` recorded the test's result.
    groups = dump.group_count() if dump.has("group_hash") else len(dump)
    is_known = rule.drifted or (rule.drift_tested and groups >= FEWEST_GROUPS)
    return _check(name, dump, rule.method, rule.drifted if is_known else None, rule.coverage, strict)


def _tested(
    name: str, dump: Dump, method: str, profile: ConfidenceProfile, coverage: float | None, strict: bool
) -> DriftCheck:
    confidence, groups = confidence_of(dump, method), dump.group_count()
    return replace(
        _check(name, dump, method, has_drifted(profile, confidence, groups), coverage, strict),
        groups=groups,
        heldout_groups=profile.groups,
        distance=distance_from(profile, confidence),
        limit=min(1.0, allowed_distance(profile, groups)),
    )


def _check(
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
    if before.scored_by and now.scored_by:
        uses_samples = bool(before.passes and now.passes)
        if differences := before.conditions.for_method(uses_samples).differences(
            now.conditions.for_method(uses_samples)
        ):
            log.warning("%s: was scored with %s, which alone can look like drift.", heldout.name, differences)
    return profile_of(confidence_of(heldout, method), heldout.group_count())


def _coverage(dump: Dump) -> float | None:
    return float((~dump.array("abstain")).mean()) if dump.has("abstain") else None


def _remedy(dump: Dump) -> str:
    run, remedy = dump.provenance, "Name the scores of earlier rows with --heldout FILE."
    if run.scored_by is None:
        return remedy
    command = calibrate_command(run.scored_by.model, run.conditions, target="--target-risk R")
    return f"{remedy}\nOr store a threshold: {command}\nThen score the file again, without --method."
