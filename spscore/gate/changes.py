"""The paired changes between two dumps whose rows are in the same order, or are each model's own."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.errors import InputError
from spscore.gate.comparison import A, B, PairedChange
from spscore.gate.own_rows import gold_count
from spscore.metrics import paired
from spscore.metrics.curve import POINTS
from spscore.metrics.decisions import row_costs
from spscore.metrics.figures import confidence_of
from spscore.metrics.intervals import Groups
from spscore.metrics.measures import MeasureOptions
from spscore.store.dump import Dump
from spscore.tasks.units import has_own_rows


class Changes:
    """Each measure is None where the rows lack what it needs: labels, decisions on both sides, or costs."""

    def __init__(self, dumps: Sequence[Dump], options: MeasureOptions) -> None:
        self._dumps, self._options, self._labelled = dumps, options, [dump.labelled for dump in dumps]
        self._has_own_rows, is_judged = has_own_rows(dumps[0].provenance), all(map(np.any, self._labelled))
        # A table may name no groups, so those of the side that knows more of them serve both.
        keys = [
            (dump if self._has_own_rows else min(dumps, key=Dump.group_count)).array("group_hash") for dump in dumps
        ]
        judged = self._of_labelled(keys) if is_judged else keys
        self._all_groups, self.groups = (
            paired.UnpairedRows(*sides) if self._has_own_rows else Groups(sides[0]) for sides in (keys, judged)
        )
        self._groups_by_side = list(map(Groups, judged)) if self._has_own_rows else [self.groups] * 2
        if self.groups.count < 2:
            raise InputError(
                f"{dumps[1].name}: cannot be compared: its rows make only one group, and an interval takes several.\n"
                "Add rows on other texts. In a table, --columns group= ignores the column."
            )
        is_decided = all(dump.has("abstain") for dump in dumps)
        self._answered = [~dump.array("abstain") for dump in dumps] if is_decided else []
        self._losses = self._of_labelled(dump.losses(options.loss) for dump in dumps) if is_judged else []

    def _of_labelled(self, sides: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        return [values[rows] for values, rows in zip(sides, self._labelled, strict=True)]

    def auc(self, methods: Sequence[str]) -> PairedChange | None:
        if not self._losses:
            return None
        before, after = zip(self._of_labelled(map(confidence_of, self._dumps, methods)), self._losses, strict=True)
        change = paired.compare(before, after, self.groups, self._options.auc_rule).auc
        sides = zip(self._groups_by_side, self._losses, strict=True)
        if any(groups.are_few(outcomes) for groups, loss in sides for outcomes in (loss > 0, loss < 1)):
            # A few rows that are all right must not prove two models equal, so one more mistake is allowed for.
            change = replace(change, se=math.hypot(change.se, *[POINTS / len(self._losses[0])] * 2))
        return _described(change, higher_is_better=False, limit=POINTS)

    def accuracy(self) -> PairedChange | None:
        if not self._losses:
            return None
        before, after = self._of_labelled(dump.grades for dump in self._dumps)
        return _described(paired.share_change(before, after, self.groups), higher_is_better=True)

    def recall(self) -> PairedChange | None:
        if not (self._losses and self._has_own_rows and (gold := gold_count(self._dumps[0]))):
            return None
        before, after = (loss == 0 for loss in self._losses)
        return _described(paired.count_change(before, after, gold, self.groups), higher_is_better=True)

    def coverage(self) -> PairedChange | None:
        if not self._answered:
            return None
        before, after = self._answered
        return _described(paired.share_change(before, after, self._all_groups), higher_is_better=True)

    def risk(self) -> PairedChange | None:
        if not (self._answered and self._losses):
            return None
        before, after = zip(self._of_labelled(self._answered), self._losses, strict=True)
        change = paired.risk_change(before, after, self.groups)
        return _described(change, higher_is_better=False) if change else None

    def cost(self) -> PairedChange | None:
        """Both thresholds must have been chosen for the same costs. Those of different rows are not compared."""
        rules = [dump.provenance.threshold for dump in self._dumps]
        costs = {(rule.cost_wrong, rule.cost_review) if rule else (None, None) for rule in rules}
        wrong, review = costs.pop()
        if costs or self._has_own_rows or not (wrong and review and self._answered and self._losses):
            return None
        before, after = self._of_labelled(
            row_costs(answered, dump.grades, wrong, review)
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
