"""Paired tests: did a measure change, on the same rows, by more than noise?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import POINTS, Ranking, normalised_auc
from spscore.metrics.intervals import Groups, Influence, Interval

ALPHA = 0.05
POWER = 0.8
ROUNDING = 1e-9
"""Summing the same losses in another order gives a tiny change, which must not count."""


class UnpairedRows(Groups):
    """The groups of two sides that share their groups and not their rows. Each function below takes it as `groups`."""

    def __init__(self, before: Ints, after: Ints) -> None:
        super().__init__(np.concatenate([before, after]))


@dataclass(frozen=True)
class Change:
    """One measure, before and after, and the standard error of the paired difference."""

    before: float
    after: float
    se: float
    groups: int
    interval_se: float = 0
    """The standard error to use for the interval, if it is larger than `se`."""

    @property
    def rise(self) -> float:
        return self.after - self.before

    @property
    def _freedom(self) -> int:
        """One group has no degree of freedom. Only scores that did not change are measured on so few."""
        return max(1, self.groups - 1)

    @property
    def reversed(self) -> "Change":
        return replace(self, before=self.after, after=self.before)

    def interval(self, limit: float = 1) -> Interval:
        """Return the 95% interval of the rise, for a measure that lies between 0 and `limit`."""
        radius = float(scipy.special.stdtrit(self._freedom, 1 - ALPHA / 2)) * max(self.se, self.interval_se)
        return max(-limit, self.rise - radius), min(limit, self.rise + radius)

    @property
    def two_sided_p_value(self) -> float:
        return min(1.0, 2 * min(self.p_value, self.reversed.p_value))

    @property
    def p_value(self) -> float:
        """The one-sided p-value, under the null hypothesis that the measure did not rise."""
        return float(scipy.special.stdtr(self._freedom, -(self.rise - ROUNDING) / max(self.se, 1e-12)))

    @property
    def moved(self) -> bool:
        """Whether a two-sided test at 5% finds a change."""
        return abs(self.rise) > ROUNDING + float(scipy.special.stdtrit(self._freedom, 1 - ALPHA / 2)) * self.se

    def exceeds(self, tolerance: float) -> bool:
        return self.rise > tolerance + ROUNDING

    def visible_rise(self, tests: int) -> float:
        """Return the smallest rise that would be confirmed four times in five, when `tests` tests are made."""
        return float(scipy.special.stdtrit(self._freedom, [1 - ALPHA / tests, POWER]).sum() * self.se)


@dataclass(frozen=True)
class Comparison:
    auc: Change
    """The AUC, in points."""
    auroc: Change
    from_accuracy: float
    """The part of the AUC's change, in points, that would remain if the ranking's quality had not changed."""


def compare(
    before: tuple[Floats, Floats], after: tuple[Floats, Floats], groups: Groups, rule: str = "mean"
) -> Comparison:
    """Compare two (confidences, losses) pairs for the same rows."""
    old, new = (Influence(Ranking.of(confidence), loss) for confidence, loss in (before, after))

    def change(first: float, second: float, influences: tuple[Floats, Floats], unit: int = 1) -> Change:
        return Change(unit * first, unit * second, unit * _error_of_change(*influences, groups), groups.count)

    aucs = old.curve.auc(rule), new.curve.auc(rule)
    errors = old.curve.error, new.curve.error
    oracles = [Ranking.by_loss(loss).curve(loss).auc(rule) for _, loss in (before, after)]
    # AUC = oracle + normalised AUC × (error − oracle), and only the normalised AUC depends on the ranking.
    shares = [float(normalised_auc(*side)) for side in zip(aucs, oracles, errors, strict=True)]
    from_ranking = np.nan_to_num((shares[1] - shares[0]) * (sum(errors) - sum(oracles)) / 2)
    return Comparison(
        change(*aucs, (old.auc, new.auc), POINTS),
        change(old.curve.auroc, new.curve.auroc, (old.auroc, new.auroc)),
        POINTS * float(aucs[1] - aucs[0] - from_ranking),
    )


def share_change(before: Bools | Floats, after: Bools | Floats, groups: Groups, most: float = 1) -> Change:
    """Compare the means of two values per row, each from 0 to `most`.

    One more row that differs each way is added to the variance, so that a few rows that all agree prove nothing.
    """
    se = _error_of_change(before.astype(np.float64), after.astype(np.float64), groups)
    unseen = most / len(before)
    return Change(float(before.mean()), float(after.mean()), math.hypot(se, unseen, unseen), groups.count)


def risk_change(before: tuple[Bools, Floats], after: tuple[Bools, Floats], groups: Groups) -> Change | None:
    """Compare the risks of two (answered, losses) pairs. Return None if either answers no row.

    The two answer different rows, so each risk is a ratio of two means. Each side gets one more mistake's variance.
    """
    risks, influences, unseen = [], [], []
    for answered, loss in (before, after):
        if not answered.any():
            return None
        risks.append(float(loss[answered].mean()))
        influences.append(answered * (loss - risks[-1]) / answered.mean())
        unseen.append(1 / int(answered.sum()))
    se = _error_of_change(influences[0], influences[1], groups)
    return Change(risks[0], risks[1], math.hypot(se, *unseen), groups.count)


def count_change(before: Bools, after: Bools, total: int, groups: Groups) -> Change:
    """Compare the numbers of marked rows, as shares of a `total` that is the same for both, as in recall.

    `groups` must be `UnpairedRows`.
    """
    signed = np.concatenate([-before.astype(np.float64), after.astype(np.float64)])
    se = math.hypot(_standard_error(signed * len(signed), groups), 1, 1) / total
    return Change(int(before.sum()) / total, int(after.sum()) / total, se, groups.count)


def _error_of_change(before: Floats, after: Floats, groups: Groups) -> float:
    """Return the standard error of a measure's change, from each side's influence function."""
    if not isinstance(groups, UnpairedRows):
        return _standard_error(after - before, groups)
    rows = len(before) + len(after)
    parts = [(before.mean() - before) * rows / len(before), (after - after.mean()) * rows / len(after)]
    return _standard_error(np.concatenate(parts), groups)


def _standard_error(influence: Floats, groups: Groups) -> float:
    return groups.standard_error(influence) * math.sqrt(groups.count / max(1, groups.count - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return list(map(float, np.minimum(adjusted, 1)))


@dataclass(frozen=True)
class Finding:
    """What a test found of one change, in which a rise is for the worse."""

    is_past_tolerance: bool
    p_value: float
    """One-sided, and corrected for the tests that were made with it."""
    tests: int

    @property
    def is_confirmed(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def is_regression(self) -> bool:
        return self.is_past_tolerance and self.is_confirmed


def regressions(changes: Sequence[Change], tolerances: Sequence[float], shares: int = 1) -> list[Finding]:
    """Test whether each change is a rise past its own tolerance, with Holm's correction over them all.

    The error rate is split into `shares` equal parts, of which these tests get one.
    """
    adjusted = holm([shares * change.p_value for change in changes])
    return [
        Finding(change.exceeds(tolerance), p_value, shares * len(changes))
        for change, tolerance, p_value in zip(changes, tolerances, adjusted, strict=True)
    ]
