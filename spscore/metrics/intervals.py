"""95% intervals. The unit of sampling is a group of related rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Ints

BOOTSTRAP_ROWS = 20_000
RESAMPLES = 1000
BLOCK_CELLS = 2**16
"""Resamples are measured in blocks of about this many counts, which stay in a CPU's cache."""
Z = 1.959963984540054
FEWEST_GROUPS = 10
FEWEST_OUTCOMES = 5
"""With fewer groups, or with mistakes in fewer groups, the rows say too little about the spread of a measure."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """A measure's standard error and its 95% interval."""

    se: float
    interval: Interval

    def reaching(self, value: float) -> "Spread":
        """Return this spread, widened if its interval does not hold `value`."""
        low, high = self.interval
        if math.isnan(value) or low <= value <= high:
            return self
        low, high = min(low, value), max(high, value)
        return Spread(max(self.se, (high - low) / (2 * Z)), (low, high))


class Groups:
    def __init__(self, keys: Ints) -> None:
        # Groups are numbered by key, so that resamples do not depend on row order.
        _, self._index, self._sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.count = len(self._sizes)

    def resamples(self) -> Iterator[Ints]:
        """Draw the groups with replacement. Yield blocks of [resamples, rows]: how often each row is in each."""
        generator, size = np.random.default_rng(0), max(1, BLOCK_CELLS // len(self._index))
        for start in range(0, RESAMPLES, size):
            drawn = generator.integers(self.count, size=(min(size, RESAMPLES - start), self.count))
            cells = drawn + self.count * np.arange(len(drawn))[:, None]
            yield np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape).take(self._index, axis=1)

    def design_effect(self, outcomes: Bools | Floats) -> float:
        """Return the variance of a share, divided by the variance that it would have if the rows were independent."""
        variance = float(outcomes.var()) / len(outcomes)
        return self.standard_error(outcomes.astype(np.float64)) ** 2 / variance if variance else 1.0

    def share_interval(self, outcomes: Bools | Floats, z: float = Z) -> Interval:
        """Return Wilson's interval for the effective number of rows. It has a width even if all outcomes agree."""
        effect = max(1.0, self.design_effect(outcomes))
        if self.count < FEWEST_GROUPS or outcomes.all() or not outcomes.any():
            effect = max(effect, len(outcomes) / effective_count(self._sizes))
        share, weight = float(outcomes.mean()), z**2 * effect / len(outcomes)
        centre, radius = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
        return max(0.0, (centre - radius) / (1 + weight)), min(1.0, (centre + radius) / (1 + weight))

    def are_few(self, outcomes: Bools) -> bool:
        """Return whether there are too few groups, or too few that hold an outcome, to estimate a spread from."""
        holders = np.zeros(self.count, bool)
        holders[self._index[outcomes]] = True
        return self.count < FEWEST_GROUPS or int(holders.sum()) < FEWEST_OUTCOMES

    def unseen_share(self, rows: Bools | slice) -> float:
        """Return Wilson's upper bound on the share of groups of a kind that `rows` happen not to include."""
        return Z**2 / (effective_count(np.bincount(self._index[rows])) + Z**2)

    def standard_error(self, influence: Floats) -> float:
        return math.sqrt(self.covariance([influence])[0, 0])

    def covariance(self, influences: Sequence[Floats]) -> Floats:
        """Return the covariance matrix of the measures that have these influence functions."""
        totals = np.array([np.bincount(self._index, rows) - rows.mean() * self._sizes for rows in influences])
        return np.asarray(np.einsum("ig,jg->ij", totals, totals) / len(self._index) ** 2)


def effective_count(sizes: Ints) -> float:
    """Return the number of equal groups that would weigh as evenly as groups of these sizes (Kish 1965)."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def bootstrap_spread(replicates: Floats) -> Spread | None:
    """Return the standard error and percentile interval, from the resamples in which the measure is defined."""
    defined = replicates[~np.isnan(replicates)]
    if len(defined) < 2:
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return Spread(float(defined.std(ddof=1)), (float(low), float(high)))


def normal_spread(value: float, se: float, bounds: Interval) -> Spread | None:
    if math.isnan(value + se):
        return None
    return Spread(se, (max(bounds[0], value - Z * se), min(bounds[1], value + Z * se)))
