"""The paired changes between two dumps whose rows are in the same order."""

import math
from collections.abc import Sequence
from dataclasses import replace

from spscore.errors import InputError
from spscore.gate.comparison import A, B, PairedChange
from spscore.metrics import paired
from spscore.metrics.curve import POINTS
from spscore.metrics.decisions import row_costs
from spscore.metrics.intervals import Groups
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.summary import confidence_of
from spscore.store.dump import Dump


class Changes:
    """Each measure is None where the rows lack what it needs: labels, decisions on both sides, or costs."""

    def __init__(self, dumps: Sequence[Dump], options: MeasureOptions) -> None:
        self._dumps, self._options, self._labelled = dumps, options, dumps[0].labelled
        # A table may name no groups, so those of the side that knows more of them serve both.
        keys = min(dumps, key=Dump.group_count).array("group_hash")
        self._all_groups = Groups(keys)
        self.groups = Groups(keys[self._labelled]) if self._labelled.any() else self._all_groups
        if self.groups.count < 2:
            raise InputError(
                f"{dumps[1].name}: cannot be compared: its rows make only one group, and an interval takes several.\n"
                "Add rows on other texts. In a table, --columns group= ignores the column."
            )
        is_decided = all(dump.has("abstain") for dump in dumps)
        self._answered = [~dump.array("abstain") for dump in dumps] if is_decided else []
        self._losses = [dump.losses(options.loss)[self._labelled] for dump in dumps] if self._labelled.any() else []

    def auc(self, methods: Sequence[str]) -> PairedChange | None:
        if not self._losses:
            return None
        before, after = (
            (confidence_of(dump, method)[self._labelled], loss)
            for dump, method, loss in zip(self._dumps, methods, self._losses, strict=True)
        )
        change = paired.compare(before, after, self.groups, self._options.auc_rule).auc
        if any(self.groups.are_few(outcomes) for loss in self._losses for outcomes in (loss > 0, loss < 1)):
            # A few rows that are all right must not prove two models equal, so one more mistake is allowed for.
            change = replace(change, se=math.hypot(change.se, *[POINTS / len(self._losses[0])] * 2))
        return _described(change, higher_is_better=False, limit=POINTS)

    def accuracy(self) -> PairedChange | None:
        if not self._losses:
            return None
        before, after = (dump.grades[self._labelled] for dump in self._dumps)
        return _described(paired.share_change(before, after, self.groups), higher_is_better=True)

    def coverage(self) -> PairedChange | None:
        if not self._answered:
            return None
        before, after = self._answered
        return _described(paired.share_change(before, after, self._all_groups), higher_is_better=True)

    def risk(self) -> PairedChange | None:
        if not (self._answered and self._losses):
            return None
        before, after = zip((answered[self._labelled] for answered in self._answered), self._losses, strict=True)
        change = paired.risk_change(before, after, self.groups)
        return _described(change, higher_is_better=False) if change else None

    def cost(self) -> PairedChange | None:
        """Both thresholds must have been chosen for the same costs."""
        rules = [dump.provenance.threshold for dump in self._dumps]
        costs = {(rule.cost_wrong, rule.cost_review) if rule else (None, None) for rule in rules}
        wrong, review = costs.pop()
        if costs or not (wrong and review and self._answered and self._losses):
            return None
        before, after = (
            row_costs(answered, dump.grades, wrong, review)[self._labelled]
            for answered, dump in zip(self._answered, self._dumps, strict=True)
        )
        most = max(wrong, review)
        return _described(paired.share_change(before, after, self.groups, most), higher_is_better=False, limit=most)


def _described(change: paired.Change, higher_is_better: bool, limit: float = 1) -> PairedChange:
    return PairedChange(
        a=change.before,
        b=change.after,
        change=change.rise,
        interval=change.interval(limit),
        se=change.se,
        p_value=change.two_sided_p_value,
        better=(B if (change.rise > 0) == higher_is_better else A) if change.moved else None,
    )
