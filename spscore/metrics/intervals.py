"""95% intervals. The unit of sampling is a group of related rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Ints

BOOTSTRAP_ROWS = 20_000
RESAMPLES = 1000
Z = 1.959963984540054

Interval = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """A measure's standard error and its 95% interval."""

    se: float
    interval: Interval


class Groups:
    def __init__(self, keys: Ints) -> None:
        # Groups are numbered by key, so that resamples do not depend on row order.
        _, self._index, self._sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.count = len(self._sizes)

    def resamples(self) -> Iterator[Ints]:
        """Draw the groups with replacement, and yield how often each row is in each resample."""
        generator = np.random.default_rng(0)
        for _ in range(RESAMPLES):
            drawn = generator.integers(self.count, size=self.count)
            yield np.bincount(drawn, minlength=self.count)[self._index]

    def design_effect(self, outcomes: Bools) -> float:
        """Return the variance of a share, divided by the variance that it would have if the rows were independent."""
        variance = float(outcomes.var()) / len(outcomes)
        return self.standard_error(outcomes.astype(np.float64)) ** 2 / variance if variance else 1.0

    def share_interval(self, outcomes: Bools) -> Interval:
        """Return Wilson's interval for the effective number of rows. It has a width even if all outcomes agree."""
        share, weight = float(outcomes.mean()), Z**2 * max(1.0, self.design_effect(outcomes)) / len(outcomes)
        centre, radius = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
        return max(0.0, (centre - radius) / (1 + weight)), min(1.0, (centre + radius) / (1 + weight))

    def standard_error(self, influence: Floats) -> float:
        return math.sqrt(self.covariance([influence])[0, 0])

    def covariance(self, influences: Sequence[Floats]) -> Floats:
        """Return the covariance matrix of the measures that have these influence functions."""
        totals = np.array([np.bincount(self._index, rows) - rows.mean() * self._sizes for rows in influences])
        return np.asarray(np.einsum("ig,jg->ij", totals, totals) / len(self._index) ** 2)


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
