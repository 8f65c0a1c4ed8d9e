"""Choosing a threshold: with a guarantee on the risk, or for a given coverage.

The guarantee is Learn-then-Test's (Angelopoulos et al. 2021). Each candidate threshold has the null
hypothesis that its risk is above the target, and an exact binomial p-value. Candidates are tested in a fixed
order, from low coverage to high, and a run of tests ends at its first failure. One run would end at once on a
few confident mistakes, so there are several, each from its own start and with its own share of delta. A run
that reaches the next start hands its share on, which keeps the chance of any false pass under delta.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import Ranking

STEPS = 200
START_COVERAGES = (0.15, 0.3, 0.5, 0.75)
STARTS = len(START_COVERAGES) + 1


@dataclass(frozen=True)
class Cut:
    """A threshold, and what it answers of the rows that it was chosen on."""

    threshold: float
    answered: int
    mistakes: int


def risk_bound(mistakes: float, answered: float, delta: float) -> float:
    """Clopper and Pearson's upper bound, which holds where the threshold was chosen without seeing the labels."""
    return float(special.betaincinv(mistakes + 1, answered - mistakes, 1 - delta)) if answered > mistakes else 1.0


class Candidates:
    """One cut after each level of confidence, from the highest."""

    def __init__(self, confidence: Floats, wrong: Bools, design_effect: float = 1.0) -> None:
        """`design_effect` rows count as one independent row."""
        self._design_effect = design_effect
        ranking = Ranking.of(confidence)
        curve, levels = ranking.curve(wrong.astype(np.float64)), ranking.thresholds
        # Halfway to the next level, so that rounding noise moves no tie across the threshold.
        halfway = levels[:-1] / 2 + levels[1:] / 2
        self._thresholds = np.append(np.where(halfway > levels[1:], halfway, levels[:-1]), levels[-1])
        self._answered, self._mistakes = curve.covered, np.rint(curve.covered_loss).astype(np.int64)
        self._rows = curve.rows

    def guaranteed(self, risk: float, delta: float) -> Cut | None:
        """The most coverage whose risk is at most `risk` with probability 1 − `delta`."""
        # The starts and steps depend on the confidences alone. Looking at the labels would void the guarantee.
        fewest = np.ceil(self._design_effect * math.log(delta / STARTS) / math.log1p(-risk))
        starts = self._reaching(np.maximum([3 * fewest, *(c * self._rows for c in START_COVERAGES)], fewest))
        steps = np.union1d(self._reaching(np.linspace(0, self._rows, STEPS + 1)), starts)
        wrong = self._mistakes[steps] / self._design_effect
        right = self._answered[steps] / self._design_effect - wrong
        # The binomial's lower tail, in the form that also takes counts which are not whole.
        p_values = np.where(right > 0, special.betainc(right, wrong + 1, 1 - risk), 1)
        level, best = 0.0, None
        for step, p_value in zip(steps.tolist(), p_values.tolist(), strict=True):
            level += delta / STARTS * int(np.count_nonzero(starts == step))
            if level and p_value <= level:
                best = step
            else:
                level = 0.0
        return None if best is None else self._cut(best)

    def empirical(self, risk: float) -> Cut | None:
        """The most coverage whose risk on these rows is at most `risk`. It promises nothing of other rows."""
        within = np.flatnonzero(self._mistakes <= (risk + 1e-12) * self._answered)
        return self._cut(within[-1]) if len(within) else None

    def answering(self, rows: int) -> Cut:
        """The highest threshold that answers at least `rows`, or all that there are."""
        return self._cut(self._reaching(np.array([rows]))[0])

    def growth_needed(self, risk: float, delta: float) -> float | None:
        """Roughly how many times as many rows a guarantee would take; None where no cut looks good enough."""
        seen = (self._mistakes + 0.5) / (self._answered + 1)
        # By Chernoff's bound, the log of a p-value falls by this divergence with each answered row.
        divergence = special.rel_entr(seen, risk) + special.rel_entr(1 - seen, 1 - risk)
        evidence = (self._answered / self._design_effect * divergence)[seen < risk]
        return math.log(STARTS / delta) / float(evidence.max()) if len(evidence) else None

    def _reaching(self, rows: Floats | Ints) -> Ints:
        return np.asarray(np.minimum(self._answered.searchsorted(rows), len(self._answered) - 1))

    def _cut(self, level: int) -> Cut:
        return Cut(float(self._thresholds[level]), int(self._answered[level]), int(self._mistakes[level]))
