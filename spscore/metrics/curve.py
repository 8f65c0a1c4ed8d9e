"""The risk-coverage curve and the measures read from it.

Rows of equal confidence form one level, and each carries its level's mean loss, so nothing depends on row
order. All measures here are shares; the AUC becomes points when it is reported.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from spscore.arrays import Floats, Ints

POINTS = 100
AUC_RULES = ("mean", "trapezoid")


@dataclass(frozen=True)
class Ranking:
    """Rows in order of falling confidence. Rows that tie share a level."""

    level: Ints
    """Each row's level; 0 is the most confident."""
    thresholds: Floats
    """Each level's confidence."""

    @classmethod
    def of(cls, confidence: Floats) -> "Ranking":
        values, level = np.unique(-confidence, return_inverse=True)
        return cls(level, -values)

    @classmethod
    def by_loss(cls, loss: Floats) -> "Ranking":
        """Return the oracle's ranking. Losses take few distinct values, so the rows need no sorting."""
        values = np.unique(loss)
        return cls(values.searchsorted(loss), -values)

    def curve(self, loss: Floats, counts: Ints | None = None) -> "Curve":
        """Return the risk-coverage curve. In a bootstrap resample, `counts` says how often each row was drawn."""
        sizes = np.bincount(self.level, counts).astype(np.int64, copy=False)
        losses = np.bincount(self.level, loss if counts is None else loss * counts)
        drawn = slice(None) if counts is None else sizes > 0
        return Curve(sizes[drawn], np.asarray(losses[drawn], np.float64))


@dataclass(frozen=True)
class Curve:
    sizes: Ints
    losses: Floats
    """Each level's number of rows and total loss."""

    @cached_property
    def covered(self) -> Ints:
        return self.sizes.cumsum()

    @cached_property
    def covered_loss(self) -> Floats:
        return self.losses.cumsum()

    @property
    def mean_losses(self) -> Floats:
        return self.losses / self.sizes

    @property
    def rows(self) -> int:
        return int(self.covered[-1])

    @property
    def error(self) -> float:
        return float(self.covered_loss[-1] / self.rows)

    def risks(self) -> Floats:
        """Return r_k, the mean loss of the k most confident rows, for k = 1…n."""
        return np.asarray(np.repeat(self.mean_losses, self.sizes).cumsum() / np.arange(1, self.rows + 1))

    def auc(self, rule: str = "mean") -> float:
        """Return the mean of r_k.

        Within a level of mean loss m that starts after N rows of total loss L, r_k = m + (L − Nm)/k, so a
        level's sum takes only a difference of harmonic numbers.
        """
        before = self.covered - self.sizes
        harmonic = _harmonic_numbers(1 << self.rows.bit_length())
        excess = self.covered_loss - self.losses
        excess -= before * self.mean_losses
        excess *= harmonic[self.covered] - harmonic[before]
        total = self.covered_loss[-1] + excess.sum()
        if rule == "trapezoid":
            total -= (self.mean_losses[0] + self.error) / 2
        return max(0.0, float(total / self.rows))

    @cached_property
    def augrc(self) -> float:
        """The area under the generalised risk, which is the answered rows' loss over all rows (Traub et al. 2024)."""
        return float((self.sizes * (self.covered_loss - self.losses / 2)).sum() / self.rows**2)

    @property
    def auroc(self) -> float:
        """The chance that a right row is more confident than a wrong one, a tie counting half."""
        error = self.error
        if not 0 < error < 1:
            return math.nan
        # Rounding makes a flawless ranking exactly 1, and its reverse exactly 0.
        return round(1 - (self.augrc - error**2 / 2) / (error * (1 - error)), 13) + 0.0

    def rows_at(self, coverage: float) -> int:
        return max(1, rows_covering(coverage, self.rows))

    def loss_of_first(self, k: int) -> float:
        level = self.covered.searchsorted(k)
        return float(self.covered_loss[level] - (self.covered[level] - k) * self.losses[level] / self.sizes[level])

    def risk_at(self, coverage: float) -> float:
        k = self.rows_at(coverage)
        return self.loss_of_first(k) / k

    def coverage_at(self, risk: float) -> float:
        """Return the highest coverage that a threshold can give at a risk of at most `risk`."""
        within = self.covered[self.covered_loss <= (risk + 1e-12) * self.covered]
        return float(within[-1] / self.rows) if len(within) else 0.0


def rows_covering(coverage: float, rows: int) -> int:
    # In floating point, 0.07 * 100 is slightly above 7.
    return math.ceil(round(coverage * rows, 6))


def normalised_auc(auc: float, oracle: float, error: float) -> float:
    """Rescale an AUC so that the oracle's ranking gives 0 and a random ranking gives 1."""
    return (auc - oracle) / (error - oracle) if 0 < error < 1 and error - oracle > 1e-12 else math.nan


@lru_cache(maxsize=2)
def _harmonic_numbers(count: int) -> Floats:
    return np.append(0, (1 / np.arange(1, count + 1)).cumsum())
