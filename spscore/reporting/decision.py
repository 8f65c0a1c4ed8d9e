"""Whether a rule's target holds on a set, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from spscore.errors import listed
from spscore.metrics.decisions import Answered, Decisions, Slice, handing_costs, row_costs
from spscore.metrics.drift import heldout_profile
from spscore.metrics.figures import is_flattered
from spscore.metrics.intervals import Groups, Interval, Z
from spscore.render.formatting import cost_text, percent, share
from spscore.reporting.shift import Shift
from spscore.store.dump import Dump

BROKEN, DRIFTED, IN_DOUBT, HOLDS, UNLABELLED, UNUSED = "broken", "drifted", "in doubt", "holds", "unlabelled", "unused"
NO_TARGET = "no target"
FEWEST_LEVELS = 10
"""With fewer distinct confidences, two sets may have the same quantiles by chance."""


@dataclass(frozen=True)
class Standing:
    """How a set fares under its threshold."""

    answered: Answered
    """Its risk is the error rate, on which a target is set."""
    outcome: str
    reason: str
    remarks: Sequence[str]

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.reason, *self.remarks]))


def standing_of(
    dump: Dump, drifted: bool | None, slices: Sequence[Slice] = (), shift: Shift | None = None
) -> Standing | None:
    """Return None if the dump has no decisions. The `slices` and the `shift` are remarked on, and decide nothing."""
    answered, rule = Decisions(dump, "error").answered(), dump.provenance.threshold
    if answered is None:
        return None
    if rule is None or not (rule.target_risk or rule.target_coverage or rule.cost_wrong):
        outcome, reason = NO_TARGET, ""
    elif rule.target_coverage:
        outcome, reason = _against_coverage(dump, answered, rule.target_coverage)
    elif not (dump.labelled.any() or (answered.audited and rule.target_risk)):
        outcome, reason = DRIFTED if drifted else UNLABELLED, "There are no labels to check the target with."
        reason = "No random answered row has a label." if dump.provenance.labelling else reason
    elif rule.cost_wrong and rule.cost_review:
        outcome, reason = _against_costs(dump, rule.cost_wrong, rule.cost_review)
    else:
        outcome, reason = _against_risk(answered, rule.target_risk or 0)
    remarks = [*(() if outcome == BROKEN else _slices_above_target(slices)), _caveat(dump, drifted)]
    return Standing(answered, outcome, reason, [*remarks, shift.label_text if shift else ""])


def _slices_above_target(slices: Sequence[Slice]) -> Iterator[str]:
    for column, broken in groupby((one for one in slices if one.target_broken), lambda one: one.column):
        values = listed((f"{one.value} ({percent(one.risk)})" for one in broken), limit=3)
        yield f"Among the rows where {column} is {values}, the risk is above the target beyond noise."


def _against_risk(answered: Answered, target: float) -> tuple[str, str]:
    if answered.risk is None or answered.risk_interval is None:
        return UNUSED, "No labelled row is answered."
    if broken := [group.value for group in answered.per_group if group.target_broken]:
        where = f"where {answered.per} is {listed(broken)}"
        return BROKEN, f"The risk is above {share(target)} beyond noise {where}."
    if answered.target_broken:
        return BROKEN, f"The risk is above {share(target)} beyond noise."
    if answered.risk > target:
        return IN_DOUBT, f"The risk is above {share(target)}, but within noise."
    if above := [group.value for group in answered.per_group if (group.risk or 0) > target]:
        where = f"where {answered.per} is {listed(above)}"
        return IN_DOUBT, f"The risk is above {share(target)} {where}, but within noise."
    # With this few rows, not even a clean record would show the target.
    if answered.risk_interval[1] > 2 * target:
        return IN_DOUBT, f"The risk is at most {share(target)}, but the rows are too few to rule out twice that."
    at_most = f"The risk is at most {share(target)}{_in_groups(answered)}"
    if answered.risk_interval[1] > target:
        return HOLDS, f"{at_most}, though its interval reaches above that."
    if any(group.risk_interval and group.risk_interval[1] > target for group in answered.per_group):
        return HOLDS, f"{at_most}, though a group's interval reaches above that."
    return HOLDS, f"The risk is below {share(target)} beyond noise{_in_groups(answered)}."


def _in_groups(answered: Answered) -> str:
    return f" for each {answered.per}" if answered.per else ""


def _against_coverage(dump: Dump, answered: Answered, target: float) -> tuple[str, str]:
    if answered.coverage >= target:
        return HOLDS, f"The coverage is at least {share(target)}."
    if coverage_interval(dump)[1] < target:
        return BROKEN, f"The coverage is below {share(target)} beyond noise."
    return IN_DOUBT, f"The coverage is below {share(target)}, but within noise."


def coverage_interval(dump: Dump) -> Interval:
    groups = dump.array("group_hash") if dump.has("group_hash") else np.arange(len(dump))
    return Groups(groups).share_interval(~dump.array("abstain"))


def _against_costs(dump: Dump, cost_wrong: float, cost_review: float) -> tuple[str, str]:
    """A threshold that was chosen by cost should cost no more than answering every row, or than reviewing every row."""
    labelled = dump.labelled
    given, correct = ~dump.array("abstain")[labelled], dump.grades[labelled]
    own, *plain = (
        row_costs(chosen, correct, cost_wrong, cost_review)
        for chosen in (given, np.ones_like(given), np.zeros_like(given))
    )
    # Reviewing every row needs no model, but the predictions are the cascade's, whichever of them are answered.
    own, plain[0] = (costs + handing_costs(dump)[labelled] for costs in (own, plain[0]))
    reason = "A row costs {}, against {} for answering all and {} for reviewing all."
    reason = reason.format(*(cost_text(costs.mean()) for costs in (own, *plain)))
    groups, excesses = Groups(dump.array("group_hash")[labelled]), [own - costs for costs in plain]
    if any(excess.mean() > Z * groups.standard_error(excess) for excess in excesses):
        return BROKEN, reason
    return IN_DOUBT if any(excess.mean() > 0 for excess in excesses) else HOLDS, reason


def _caveat(dump: Dump, drifted: bool | None) -> str:
    if _is_heldout(dump):
        return "The threshold was calibrated on these very rows, so the result is optimistic."
    if drifted:
        return "Confidences have drifted."
    return "Confidences show no drift." if drifted is False and not dump.labelled.any() else ""


def _is_heldout(dump: Dump) -> bool:
    run, rule = dump.provenance, dump.provenance.threshold
    if rule is None:
        return False
    if is_flattered(run.fitted_on.get(rule.method, 0), len(dump)):
        return True
    if rule.profile is None or rule.method not in dump.methods or len(set(rule.profile.quantiles)) < FEWEST_LEVELS:
        return False
    return heldout_profile(dump, rule.method).quantiles == rule.profile.quantiles
