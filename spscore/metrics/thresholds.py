"""Choosing a threshold: with a guarantee on the risk, for a given coverage, or by cost.

The guarantee is Learn-then-Test's (Angelopoulos et al. 2021). Each candidate threshold has the null
hypothesis that its risk is above the target, and an exact binomial p-value. Candidates are tested in a fixed
order, from low coverage to high, and a run of tests ends at its first failure. One run would end at once on a
few confident mistakes, so there are several, each from its own start and with its own share of delta. A run
that reaches the next start hands its share on, which keeps the chance of any false pass under delta.

A graded loss, from 0 to 1, is not binomial. Its p-value is Hoeffding-Bentkus's (Bates et al. 2021), which holds for
any loss in that range.

Rows of one group may be wrong together. The counts are divided by the design effect that the rows show. That misses
bad groups of which none was drawn, so a p-value is never less than the chance of having missed them all.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import Ranking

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


def unseen_groups_bound(risk: float, groups: float, delta: float) -> float:
    """Return the highest risk that wholly wrong groups could hide by all being missed, with probability `delta`."""
    return float(1 - (1 - risk) * delta ** (1 / groups))


def fewest_rows(risk: float, delta: float) -> float:
    """Return the number of independent rows that a guarantee takes if none of them is wrong."""
    return math.log(delta / STARTS) / math.log1p(-risk)


class Candidates:
    """The candidate thresholds: one below each distinct confidence, from the highest down."""

    def __init__(
        self, confidence: Floats, wrong: Bools | Floats, design_effect: float = 1.0, groups: Ints | None = None
    ) -> None:
        """`wrong` says which rows are wrong, or has each row's graded loss as a float.

        `design_effect` is the number of rows that count as one independent row. `groups` has each row's group.
        """
        self._design_effect = design_effect
        self._p_value = binomial_p_value if wrong.dtype == bool else graded_p_value
        ranking = Ranking.of(confidence)
        curve, levels = ranking.curve(wrong.astype(np.float64)), ranking.thresholds
        # A threshold lies halfway to the next level, so that rounding noise cannot move tied rows across it.
        halfway = levels[:-1] / 2 + levels[1:] / 2
        self._thresholds = np.append(np.where(halfway > levels[1:], halfway, levels[:-1]), levels[-1])
        self._answered, self._mistakes = curve.covered, curve.covered_loss
        self._rows = curve.rows
        self._groups = self._answered if groups is None else _effective_groups(groups, ranking)[self._answered - 1]

    def guaranteed(self, risk: float, delta: float) -> Cut | None:
        """Return the cut with the most coverage whose risk is at most `risk` with probability 1 − `delta`."""
        # The starts and steps depend on the confidences alone. Looking at the labels would void the guarantee.
        independent = fewest_rows(risk, delta)
        fewest = np.ceil(self._design_effect * independent)
        starts = self._reaching(np.maximum([3 * fewest, *(c * self._rows for c in START_COVERAGES)], fewest))
        starts = np.maximum(starts, np.maximum.accumulate(self._groups)[:-1].searchsorted(independent))
        steps = np.union1d(self._reaching(np.linspace(0, self._rows, STEPS + 1)), starts)
        effect = self._design_effect
        p_values = self._p_value(self._mistakes[steps] / effect, self._answered[steps] / effect, risk)
        p_values = np.maximum(p_values, np.exp(-self._evidence_of_groups(risk)[steps]))
        level, best = 0.0, None
        for step, p_value in zip(steps.tolist(), p_values.tolist(), strict=True):
            level += delta / STARTS * int(np.count_nonzero(starts == step))
            if level and p_value <= level:
                best = step
            else:
                level = 0.0
        return None if best is None else self._cut(best)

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
        seen = (self._mistakes + 0.5) / (self._answered + 1)
        # By Chernoff's bound, the log of a p-value falls by this divergence with each answered row.
        divergence = _divergence(seen, risk)
        evidence = np.minimum(self._answered / self._design_effect * divergence, self._evidence_of_groups(risk))
        evidence = evidence[(seen < risk) & (evidence > 0)]
        return math.log(STARTS / delta) / float(evidence.max()) if len(evidence) else None

    def _evidence_of_groups(self, risk: float) -> Floats:
        """Return minus the log of the chance that enough wholly wrong groups to reach `risk` were all missed."""
        seen = np.minimum(self._mistakes / self._answered, risk)
        return np.asarray(self._groups * (np.log1p(-seen) - math.log1p(-risk)))

    def _reaching(self, rows: Floats | Ints) -> Ints:
        return np.asarray(np.minimum(self._answered.searchsorted(rows), len(self._answered) - 1))

    def _cut(self, level: int) -> Cut:
        return Cut(float(self._thresholds[level]), int(self._answered[level]), float(self._mistakes[level]))


def _divergence(seen: Floats, risk: float) -> Floats:
    """Return the Kullback-Leibler divergence between two coins."""
    return np.asarray(scipy.special.rel_entr(seen, risk) + scipy.special.rel_entr(1 - seen, 1 - risk))


def _effective_groups(groups: Ints, ranking: Ranking) -> Floats:
    """Return, for each k, the effective number of groups among the k most confident rows."""
    ranked, positions = groups[ranking.level.argsort()], np.arange(len(groups))
    order = ranked.argsort(kind="stable")
    earlier_in_group = np.empty_like(positions)
    earlier_in_group[order] = positions - ranked[order].searchsorted(ranked[order])
    # A group that grows from n rows to n + 1 adds 2n + 1 to the sum of the squared sizes.
    return np.asarray(np.square(positions + 1.0) / (2 * earlier_in_group + 1).cumsum())
