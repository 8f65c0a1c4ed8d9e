"""95% intervals, by the bootstrap or from influence functions. The unit of sampling is a group of related rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import Ranking, numbered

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
        self._index = numbered(keys)[1]
        self._sizes = np.bincount(self._index)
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
        totals = np.zeros((len(influences), self.count))
        for total, rows in zip(totals, influences, strict=True):
            np.add.at(total, self._index, np.asarray(rows, np.float64))
            total -= rows.mean() * self._sizes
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


class Influence:
    """Influence functions, which give standard errors without resampling.

    A row's influence is how far it moves a measure, times the number of rows. A constant may be added to every row's.
    """

    def __init__(self, ranking: Ranking, loss: Floats) -> None:
        self._level, self._loss = ranking.level, loss
        self.curve = ranking.curve(loss)

    @property
    def auc(self) -> Floats:
        """Inserting a row of loss l at rank k adds a term r_k, and moves each later r_j by (l − r_j)/j."""
        risks, inverse_ranks = self.curve.risks(), 1 / np.arange(1.0, self.curve.rows + 1)
        risks -= _tail_sums(risks * inverse_ranks)
        risks = self._over_ties(risks)
        influence = self._over_ties(_tail_sums(inverse_ranks))
        influence *= self._loss
        influence += risks
        return influence

    @property
    def augrc(self) -> Floats:
        curve = self.curve
        influence: Floats = (curve.rows - curve.covered + curve.sizes / 2)[self._level]
        influence *= self._loss
        influence += (curve.covered_loss - curve.losses / 2)[self._level]
        influence /= curve.rows
        return influence

    @property
    def auroc(self) -> Floats:
        error = self.curve.error
        if not 0 < error < 1:
            return np.full(len(self._loss), np.nan)
        by_error = error + (1 - self.curve.auroc) * (1 - 2 * error)
        return (self.augrc - by_error * self._loss) / (error * (error - 1))

    def risk_at(self, coverage: float) -> Floats:
        k = self.curve.rows_at(coverage)
        influence = self._where_covered(self._loss - self._marginal_loss(k), k)
        influence *= self.curve.rows / k
        return influence

    def coverage_at(self, risk: float) -> Floats:
        """Return the influence on the risk at that point of the curve, divided by the curve's slope."""
        k = round(self.curve.coverage_at(risk) * self.curve.rows)
        if k in (0, self.curve.rows):
            return np.zeros(len(self._loss))
        marginal = self._marginal_loss(k)
        return self._where_covered(marginal - self._loss, k) / max(marginal - risk, 1 / self.curve.rows)

    def _where_covered(self, values: Floats, k: int) -> Floats:
        """Scale each row's value, in place, by how much of the row is among the first k. Ties are covered in part."""
        curve = self.curve
        edge = int(curve.covered.searchsorted(k))
        values *= self._level <= edge
        values[self._level == edge] *= 1 - (curve.covered[edge] - k) / curve.sizes[edge]
        return values

    def _marginal_loss(self, k: int) -> float:
        """Return the mean loss of the rows ranked near k."""
        reach = math.ceil(self.curve.rows ** (2 / 3))
        low, high = max(0, k - reach), min(self.curve.rows, k + reach)
        return (self.curve.loss_of_first(high) - self.curve.loss_of_first(low)) / (high - low)

    def _over_ties(self, by_rank: Floats) -> Floats:
        """Return, for each row, the mean of `by_rank` over the ranks of its level."""
        curve = self.curve
        if len(curve.sizes) < curve.rows:
            by_rank = np.add.reduceat(by_rank, curve.covered - curve.sizes)
            by_rank /= curve.sizes
        return by_rank[self._level]


def _tail_sums(values: Floats) -> Floats:
    """Replace each value, in place, with the sum of itself and all later values."""
    np.cumsum(values[::-1], out=values[::-1])
    return values
