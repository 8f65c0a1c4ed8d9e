"""Influence functions, which give standard errors without resampling.

A row's influence is how far it moves a measure, times the number of rows. A constant may be added to every row's.
"""

import math
from functools import cached_property

import numpy as np

from spscore.arrays import Floats
from spscore.metrics.curve import Ranking


class Influence:
    def __init__(self, ranking: Ranking, loss: Floats) -> None:
        self._level, self._loss = ranking.level, loss
        self.curve = ranking.curve(loss)

    @cached_property
    def auc(self) -> Floats:
        """Inserting a row of loss l at rank k adds a term r_k, and moves each later r_j by (l − r_j)/j."""
        risks, inverse_ranks = self.curve.risks(), 1 / np.arange(1.0, self.curve.rows + 1)
        risks -= _tail_sums(risks * inverse_ranks)
        influence = self._over_ties(_tail_sums(inverse_ranks))
        influence *= self._loss
        influence += self._over_ties(risks)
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
        return (self._loss - self._marginal_loss(k)) * self._covered(k) * (self.curve.rows / k)

    def coverage_at(self, risk: float) -> Floats:
        """Return the influence on the risk at that point of the curve, divided by the curve's slope."""
        k = round(self.curve.coverage_at(risk) * self.curve.rows)
        if k in (0, self.curve.rows):
            return np.zeros(len(self._loss))
        marginal = self._marginal_loss(k)
        return (marginal - self._loss) * self._covered(k) / max(marginal - risk, 1 / self.curve.rows)

    def _covered(self, k: int) -> Floats:
        """Return how much of each row is among the first k. Rows that tie at rank k are covered in part."""
        curve = self.curve
        edge = curve.covered.searchsorted(k)
        share = (self._level < edge).astype(np.float64)
        share[self._level == edge] = 1 - (curve.covered[edge] - k) / curve.sizes[edge]
        return share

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
