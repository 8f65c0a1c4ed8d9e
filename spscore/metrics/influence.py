"""Influence functions: how far each row moves a measure, times the number of rows, up to a constant."""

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
        """A row of loss l put in at rank k adds a term r_k, and moves each later r_j by (l − r_j)/j."""
        risks = self.curve.risks()
        ranks = np.arange(1, len(risks) + 1)
        weight, offset = _tail_sums(1 / ranks), risks - _tail_sums(risks / ranks)
        return self._loss * self._over_ties(weight) + self._over_ties(offset)

    @cached_property
    def augrc(self) -> Floats:
        curve = self.curve
        after = 1 - (curve.covered - curve.sizes / 2) / curve.rows
        loss_before = (curve.covered_loss - curve.losses / 2) / curve.rows
        return self._loss * after[self._level] + loss_before[self._level]

    @property
    def auroc(self) -> Floats:
        error = self.curve.error
        if not 0 < error < 1:
            return np.full(len(self._loss), np.nan)
        by_error = error + (1 - self.curve.auroc) * (1 - 2 * error)
        return (by_error * self._loss - self.augrc) / (error * (1 - error))

    def risk_at(self, coverage: float) -> Floats:
        k = self.curve.rows_at(coverage)
        return (self._loss - self._marginal_loss(k)) * self._covered(k) * self.curve.rows / k

    def coverage_at(self, risk: float) -> Floats:
        """The risk's influence there, over the slope of the curve."""
        k = round(self.curve.coverage_at(risk) * self.curve.rows)
        if k in (0, self.curve.rows):
            return np.zeros(len(self._loss))
        marginal = self._marginal_loss(k)
        return (marginal - self._loss) * self._covered(k) / max(marginal - risk, 1 / self.curve.rows)

    def _covered(self, k: int) -> Floats:
        """How much of each row is among the first k: the level at the edge is covered in part."""
        curve = self.curve
        share: Floats = np.clip((k - curve.covered + curve.sizes) / curve.sizes, 0, 1)
        return share[self._level]

    def _marginal_loss(self, k: int) -> float:
        """The mean loss of the rows ranked near k."""
        curve = self.curve
        reach = math.ceil(curve.rows ** (2 / 3))
        ends = np.array([max(0, k - reach), min(curve.rows, k + reach)])
        low, high = np.interp(ends, np.append(0, curve.covered), np.append(0, curve.covered_loss))
        return float((high - low) / (ends[1] - ends[0]))

    def _over_ties(self, by_rank: Floats) -> Floats:
        """For each row, the mean of `by_rank` over the ranks of its level."""
        curve = self.curve
        means: Floats = np.add.reduceat(by_rank, curve.covered - curve.sizes) / curve.sizes
        return means[self._level]


def _tail_sums(values: Floats) -> Floats:
    return values[::-1].cumsum()[::-1]
