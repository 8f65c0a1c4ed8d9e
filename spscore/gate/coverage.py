"""Whether a dump's threshold answers fewer rows than its baseline's did."""

import logging
from collections.abc import Mapping

from spscore.arrays import Bools, Floats
from spscore.gate.outcomes import WARNING, outcome_of, passes
from spscore.gate.pairing import Pairing
from spscore.gate.verdict import CoverageCheck, Unchecked
from spscore.metrics import paired
from spscore.store.dump import Dump

log = logging.getLogger(__name__)


def compare_coverage(
    sets: Mapping[str, Dump], pairings: Mapping[str, Pairing], tolerance: float, strict: bool
) -> tuple[tuple[CoverageCheck, ...], tuple[Unchecked, ...]]:
    """Test the coverage of each set that has decisions on both sides."""
    changes, unchecked = {}, []
    for name, dump in sets.items():
        answered = pairings[name].baseline.answered
        if answered is not None and dump.has("abstain"):
            changes[name] = _changes(dump, pairings[name], answered)
        elif answered is not None:
            reason = "the baseline has a threshold's decisions, and this dump has no abstain column"
            unchecked.append(Unchecked(set=name, method="coverage", reason=reason))
        elif dump.has("abstain"):
            log.warning(
                "%s: its coverage is not compared, because the baseline has no decisions.\n"
                "Make the baseline from a dump that has an abstain column.",
                dump.name,
            )
    losses = paired.regressions([coverage.reversed for coverage, _ in changes.values()], tolerance + 1e-9)
    checks = []
    for (name, (coverage, risk)), (is_lost, p_value) in zip(changes.items(), losses, strict=True):
        rule = sets[name].provenance.threshold
        unconfirmed = -coverage.rise > tolerance + 1e-9
        outcome = WARNING if is_lost else outcome_of(sets[name], None, failed=False, unconfirmed=unconfirmed)
        checks.append(
            CoverageCheck(
                set=name,
                method=rule.method if rule else None,
                passed=passes(outcome, strict),
                outcome=outcome,
                lost=is_lost,
                tolerance=tolerance,
                rows=len(pairings[name].dump_rows),
                baseline_coverage=coverage.before,
                coverage=coverage.after,
                interval=coverage.interval(),
                p_value=p_value,
                baseline_risk=risk.before if risk else None,
                risk=risk.after if risk else None,
                risk_interval=risk.interval() if risk else None,
            )
        )
    return tuple(checks), tuple(unchecked)


def _changes(dump: Dump, pairing: Pairing, answered: Bools) -> tuple[paired.Change, paired.Change | None]:
    stored, rows = pairing.baseline, dump.labelled.nonzero()[0][pairing.dump_rows]
    before: tuple[Bools, Floats] = answered[pairing.baseline_rows], stored.losses[pairing.baseline_rows]
    after = ~dump.array("abstain")[rows], dump.losses(stored.loss)[rows]
    groups = pairing.groups(dump)
    return paired.share_change(before[0], after[0], groups), paired.risk_change(before, after, groups)
