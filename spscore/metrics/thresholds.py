"""Choosing a threshold: with a guarantee on the risk, for a given coverage, or by cost.

The guarantee is Learn-then-Test's (Angelopoulos et al. 2021). Each candidate threshold has the null
hypothesis that its risk is above the target, and an exact binomial p-value. Candidates are tested in a fixed
order, from low coverage to high, and a run of tests ends at its first failure. One run would end at once on a
few confident mistakes, so there are several, each from its own start and with its own share of delta. A run
that reaches the next start hands its share on, which keeps the chance of any false pass under delta.

A graded loss, from 0 to 1, is not binomial. Its p-value is Hoeffding-Bentkus's (Bates et al. 2021), which holds for
any loss in that range.

Rows of one group may be wrong together. If any share a group, a candidate must also pass the test in `grouped_risk`.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import Ranking
from spscore.metrics.grouped_risk import GroupTally, added_size_for, largest_group_of

STEPS = 200
START_COVERAGES = (0.15, 0.3, 0.5, 0.75)
STARTS = len(START_COVERAGES) + 1


@dataclass(frozen=True)
class Cut:
    """A threshold, with the number of held-out rows that it answers and the mistakes among them."""

    threshold: float
    answered: int
    mistakes: float
    """For a graded loss, the sum of the losses."""


def binomial_p_value(mistakes: Floats, answered: Floats, risk: float) -> Floats:
    """Return the binomial's lower tail, in a form that also accepts fractional counts."""
    right = answered - mistakes
    return np.where(right > 0, scipy.special.betainc(right, mistakes + 1, 1 - risk), 1)


def graded_p_value(total_loss: Floats, answered: Floats, risk: float) -> Floats:
    """Return the lesser of Hoeffding's and Bentkus's bounds on the chance of so low a loss, if the mean is `risk`."""
    hoeffding = np.exp(-answered * _divergence(np.minimum(total_loss / answered, risk), risk))
    # A sum such as 0.1 + 0.2 + 0.7 must not be rounded up to 2.
    bentkus = math.e * binomial_p_value(np.ceil(total_loss.round(9)), answered, risk)
    return np.minimum(hoeffding, bentkus)


def graded_risk_bound(total_loss: float, answered: float, delta: float) -> float:
    """Return the lowest risk whose `graded_p_value` is at most `delta`."""
    low, high = total_loss / answered, 1.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        passes = graded_p_value(np.array(total_loss), np.array(answered), middle) <= delta
        low, high = (low, middle) if passes else (middle, high)
    return high


def risk_bound(mistakes: float, answered: float, delta: float) -> float:
    """Return the Clopper-Pearson upper bound. It holds if the threshold was chosen without looking at the labels."""
    return float(scipy.special.betaincinv(mistakes + 1, answered - mistakes, 1 - delta)) if answered > mistakes else 1.0


def exact_interval(total: float, rows: int, unknown: int = 0, tail: float = 0.025) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a share. It holds whatever `unknown` further rows of the sample are."""
    return 1 - risk_bound(rows - total + unknown, rows + unknown, tail), risk_bound(
        total + unknown, rows + unknown, tail
    )


def fewest_rows(risk: float, delta: float) -> float:
    """Return the number of independent rows that a guarantee takes if none of them is wrong."""
    return math.log(delta / STARTS) / math.log1p(-risk)


def last_passing(steps: Ints, p_values: Floats, starts: Ints, delta: float) -> int | None:
    """Test the steps in order, in a sequence from each start, and return the last that passes."""
    level, best = 0.0, None
    for step, p_value in zip(steps.tolist(), p_values.tolist(), strict=True):
        level += delta / len(starts) * int(np.count_nonzero(starts == step))
        if level and p_value <= level:
            best = step
        else:
            level = 0.0
    return best


def log_likelihood_ratio(mistakes: Floats, answered: Floats | Ints, risk: float) -> Floats:
    """Return how far the log of a p-value falls with each further sample like this one, by Chernoff's bound."""
    seen = (mistakes + 0.5) / (answered + 1)
    return np.where(seen < risk, answered * _divergence(seen, risk), 0)


class Candidates:
    """The candidate thresholds: one below each distinct confidence, from the highest down."""

    def __init__(
        self, confidence: Floats, wrong: Bools | Floats, groups: Ints | None = None, least_size: float = 1
    ) -> None:
        """`wrong` says which rows are wrong, or has each row's graded loss as a float.

        `groups` has each row's group. `least_size` is for large groups that are known of, but are not among these.
        """
        self.largest_group, self._least_size = 1 if groups is None else largest_group_of(groups), least_size
        self._p_value = binomial_p_value if wrong.dtype == bool else graded_p_value
        ranking = Ranking.of(confidence)
        curve, levels = ranking.curve(wrong.astype(np.float64)), ranking.thresholds
        # A threshold lies halfway to the next level, so that rounding noise cannot move tied rows across it.
        halfway = levels[:-1] / 2 + levels[1:] / 2
        self._thresholds = np.append(np.where(halfway > levels[1:], halfway, levels[:-1]), levels[-1])
        self._answered, self._mistakes = curve.covered, curve.covered_loss
        self._rows = curve.rows
        self._groups, self._wrong, self._level = groups, wrong, ranking.level
        self._grid = np.unique(self._reaching(np.linspace(0, self._rows, STEPS + 1)))

    def guaranteed(self, risk: float, delta: float) -> Cut | None:
        """Return the cut with the most coverage whose risk is at most `risk` with probability 1 − `delta`."""
        added_size, starts = self._added_size(risk), self._starts(risk, delta)
        steps = np.union1d(self._grid, starts)
        p_values = self._p_value(self._mistakes[steps], self._answered[steps].astype(np.float64), risk)
        if added_size > 1 and (hopeful := (p_values <= delta) & (steps >= starts.min())).any():
            by_group = self._tally(steps).only(hopeful).p_values(risk, added_size)
            p_values[hopeful] = np.maximum(p_values[hopeful], by_group)
        best = last_passing(steps, p_values, starts, delta)
        return None if best is None else self._cut(best)

    def can_guarantee(self, risk: float, delta: float) -> bool:
        """Return whether `guaranteed` finds a cut. A clear case is settled without SciPy, which is slow to import."""
        if self._rows < math.log(delta) / math.log1p(-risk):
            return False
        if self._wrong.dtype == bool and self._added_size(risk) <= 1:
            # Chernoff's bound is above the p-value, and a sequence that passes at its start finds a cut.
            starts = self._starts(risk, delta)
            evidence = log_likelihood_ratio(self._mistakes[starts], self._answered[starts], risk)
            if evidence.max() > math.log(len(starts) / delta):
                return True
        return self.guaranteed(risk, delta) is not None

    def _starts(self, risk: float, delta: float) -> Ints:
        """They depend on the confidences and the groups alone. The labels would void the guarantee."""
        fewest = np.ceil(self._added_size(risk) * fewest_rows(risk, delta))
        return self._reaching(np.maximum([3 * fewest, *(c * self._rows for c in START_COVERAGES)], fewest))

    def empirical(self, risk: float) -> Cut | None:
        """Return the cut with the most coverage whose risk on these rows is at most `risk`. It has no guarantee."""
        within = np.flatnonzero(self._mistakes <= (risk + 1e-12) * self._answered)
        return self._cut(within[-1]) if len(within) else None

    def answering(self, rows: int) -> Cut:
        """Return the highest cut that answers at least `rows` rows, or every row if there are fewer."""
        return self._cut(self._reaching(np.array([rows]))[0])

    def cheapest(self, cost_wrong: float, cost_review: float) -> Cut | None:
        """Return the cut that costs the least on these rows, or None if reviewing them all costs no more."""
        savings = cost_review * self._answered - cost_wrong * self._mistakes
        return self._cut(int(savings.argmax())) if savings.max() > 0 else None

    def growth_needed(self, risk: float, delta: float) -> float | None:
        """Estimate the factor by which the rows must grow for a guarantee. Return None if no cut looks good enough."""
        evidence = log_likelihood_ratio(self._mistakes, self._answered, risk)
        if (added_size := self._added_size(risk)) > 1:
            evidence = np.minimum(evidence[self._grid], self._tally(self._grid).evidence(risk, added_size))
        return math.log(STARTS / delta) / float(evidence.max()) if evidence.max() > 0 else None

    def _added_size(self, risk: float) -> float:
        if self._groups is None or self.largest_group == 1:
            return self._least_size
        return max(self._least_size, added_size_for(self._groups, risk))

    def _tally(self, steps: Ints) -> GroupTally:
        """Tally the groups of the rows that each of these candidates answers. The last must answer every row."""
        assert self._groups is not None
        return GroupTally.of(self._groups, self._wrong.astype(np.float64), steps.searchsorted(self._level))

    def _reaching(self, rows: Floats | Ints) -> Ints:
        return np.asarray(np.minimum(self._answered.searchsorted(rows), len(self._answered) - 1))

    def _cut(self, level: int) -> Cut:
        return Cut(float(self._thresholds[level]), int(self._answered[level]), float(self._mistakes[level]))


def _divergence(seen: Floats, risk: float) -> Floats:
    """Return the Kullback-Leibler divergence between two coins."""
    shares, expected = np.stack([seen, 1 - seen], axis=-1), np.array([risk, 1 - risk])
    return np.asarray((shares * np.log(np.where(shares > 0, shares, 1) / expected)).sum(axis=-1))
