"""What changed between two sides on their paired rows. `check` and `compare` both take every figure from here."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.errors import InputError, counted
from spscore.gate.pairing import Pairing
from spscore.metrics import paired
from spscore.metrics.curve import POINTS
from spscore.metrics.decisions import row_costs
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import ROUNDING, Change
from spscore.store.baseline import ScoredSet

Value = TypeVar("Value")


class _Rows:
    """Some paired rows of both sides, and their groups."""

    def __init__(self, before: ScoredSet, after: ScoredSet) -> None:
        self.before, self.after = before, after
        keys = [side.groups for side in (before, after) if side.groups is not None]
        groups = list(map(Groups, keys))
        self.groups: Groups
        if after.has_own_rows:
            self.groups, self.groups_by_side = paired.UnpairedRows(*keys), groups
        else:
            # A table may name no groups, so those of the side that relates more rows serve both.
            self.groups = min(groups, key=lambda one: one.count)
            self.groups_by_side = [self.groups] * 2

    def both(self, value_of: Callable[[ScoredSet], Value]) -> tuple[Value, Value]:
        return value_of(self.before), value_of(self.after)

    def answered(self) -> tuple[Bools, Bools] | None:
        before, after = self.before.answered, self.after.answered
        return None if before is None or after is None else (before, after)

    def grades(self) -> tuple[Floats, Floats]:
        before, after = self.before.grades, self.after.grades
        return self.both(lambda side: 1 - side.losses) if before is None or after is None else (before, after)


class Changes:
    """Each measure is None where the rows lack what it needs: labels, or decisions on both sides."""

    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        sides = pairing.before.take(pairing.before_rows), pairing.after.take(pairing.after_rows)
        self._all = self._judged = _Rows(*sides)
        self.has_labels = all(side.labelled.any() for side in sides)
        if self.has_labels and not all(side.labelled.all() for side in sides):
            self._judged = _Rows(*(side.take(np.flatnonzero(side.labelled)) for side in sides))

    @property
    def groups(self) -> int:
        """The number of groups that the labelled rows make, or that all the rows make if none is labelled."""
        return self._judged.groups.count

    def require_groups(self, fewest: float) -> None:
        if self.groups < fewest:
            after = self._judged.after
            raise InputError(
                f"{after.source}: cannot be compared: its {counted(len(after), 'paired row')} "
                f"make only {counted(self.groups, 'group')}, and the test counts groups.\n"
                "Add rows on other texts. In a table, --columns group= ignores its groups, and --columns text= its "
                "texts. A stored baseline keeps the groups that it was written with."
            )

    @property
    def methods(self) -> list[str]:
        """The methods that both sides have."""
        return [method for method in self.pairing.after.confidences if method in self.pairing.before.confidences]

    def curve(self, before_method: str, after_method: str) -> paired.Comparison | None:
        """Return the changes in the AUC and the AUROC, by the loss and the AUC rule of `before`."""
        if not self.has_labels:
            return None
        rows = self._judged
        before = rows.before.confidences[before_method], rows.before.losses
        after = rows.after.confidences[after_method], rows.after.losses
        comparison = paired.compare(before, after, rows.groups, rows.before.auc_rule)
        return replace(comparison, auc=self._allowing_for_few(comparison.auc))

    def _allowing_for_few(self, auc: Change) -> Change:
        """A few rows that are all right must not prove two models equal, so one more mistake is allowed for.

        Identical scores have no noise to test a change against, so only their interval gets that allowance.
        """
        rows = self._judged
        sides = zip(rows.groups_by_side, rows.both(lambda side: side.losses), strict=True)
        if not any(groups.are_few(outcomes) for groups, loss in sides for outcomes in (loss > 0, loss < 1)):
            return auc
        unseen = POINTS / len(rows.before)
        se = math.hypot(auc.se, unseen, unseen)
        return replace(auc, interval_se=se) if max(auc.se, abs(auc.rise)) < ROUNDING else replace(auc, se=se)

    def accuracy(self) -> Change | None:
        return paired.share_change(*self._judged.grades(), self._judged.groups) if self.has_labels else None

    def recall(self) -> Change | None:
        """A gold entity that a model never predicts has no row, so only this measure shows that it was missed."""
        rows = self._judged
        if not (self.has_labels and rows.before.gold_parts):
            return None
        return paired.count_change(*rows.both(lambda side: side.losses == 0), rows.before.gold_parts, rows.groups)

    def coverage(self) -> Change | None:
        """It needs no labels, so it counts the unlabelled pairs too. A baseline has none of those."""
        answered = self._all.answered()
        return paired.share_change(*answered, self._all.groups) if answered else None

    def risk(self) -> Change | None:
        """It is also None if either side answers no labelled row."""
        rows = self._judged
        if not (self.has_labels and (answered := rows.answered())):
            return None
        return paired.risk_change((answered[0], rows.before.losses), (answered[1], rows.after.losses), rows.groups)

    def cost(self, wrong: float, review: float) -> Change | None:
        """Return the change in the cost per row. The costs of different rows are not compared."""
        rows = self._judged
        if rows.after.has_own_rows or not (self.has_labels and (answered := rows.answered())):
            return None
        before, after = (row_costs(*side, wrong, review) for side in zip(answered, rows.grades(), strict=True))
        return paired.share_change(before, after, rows.groups, max(wrong, review))
