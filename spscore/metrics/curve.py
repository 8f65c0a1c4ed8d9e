"""The risk-coverage curve and the measures read from it.

Rows of equal confidence form one level, and each carries its level's mean loss, so nothing depends on row
order. All measures here are shares; the AUC becomes points when it is reported.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Floats, Ints

POINTS = 100
_KEPT_HARMONIC_NUMBERS = 2**16


def numbered(values: NDArray[Any], descending: bool = False) -> tuple[NDArray[Any], Ints]:
    """Return the distinct values in order, and each value's place among them, in half the memory of `np.unique`."""
    order = values.argsort()[:: -1 if descending else 1]
    ordered, is_new = values[order], np.ones(len(values), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    ordered = ordered[is_new]
    is_new[:1] = False
    places = np.empty(len(values), _index_type(len(ordered)))
    places[order] = is_new.cumsum(dtype=places.dtype)
    return ordered, places


def _index_type(count: int) -> type[np.signedinteger[Any]]:
    return np.int32 if count < 2**31 else np.int64


@dataclass(frozen=True)
class Ranking:
    """Rows in order of falling confidence. Rows that tie share a level."""

    level: Ints
    """Each row's level; 0 is the most confident."""
    thresholds: Floats
    """Each level's confidence."""

    @classmethod
    def of(cls, confidence: Floats) -> "Ranking":
        thresholds, level = numbered(confidence, descending=True)
        return cls(level, thresholds)

    @classmethod
    def by_loss(cls, loss: Floats) -> "Ranking":
        """Return the oracle's ranking. Losses take few distinct values, so the rows need no sorting."""
        values = np.unique(loss)
        return cls(values.searchsorted(loss).astype(_index_type(len(values))), -values)

    def curve(self, loss: Floats) -> "Curve":
        """Return the risk-coverage curve."""
        return Curve(np.bincount(self.level), np.asarray(np.bincount(self.level, loss), np.float64))

    def condensed(self, loss: Floats) -> "Ranking":
        """Join the neighbouring levels that have no loss, which leaves a good model's ranking with few.

        The risk only falls along such levels, so no measure of the curve changes, in any resample.
        """
        has_loss = np.bincount(self.level, loss) != 0
        is_first = has_loss | np.append(True, has_loss[:-1])
        return Ranking((is_first.cumsum() - 1)[self.level], self.thresholds[np.append(is_first[1:], True)])

    def curves(self, loss: Floats, counts: Ints) -> "Curves":
        """Return the curve of each bootstrap resample. `counts` is [resamples, rows]: how often each row was drawn."""
        sizes, wrong = np.add.reduceat(counts.take(self._order, axis=1), self._starts, axis=1), np.flatnonzero(loss > 0)
        cells = self.level[wrong] + sizes.shape[1] * np.arange(len(counts))[:, None]
        losses = np.bincount(cells.ravel(), (loss[wrong] * counts.take(wrong, axis=1)).ravel(), sizes.size)
        return Curves(sizes, np.asarray(losses, np.float64).reshape(sizes.shape))

    @cached_property
    def _order(self) -> Ints:
        return self.level.argsort()

    @cached_property
    def _starts(self) -> Ints:
        """Where each level starts in `_order`."""
        return np.append(0, np.bincount(self.level).cumsum()[:-1])


@dataclass(frozen=True)
class Curves:
    """Any number of curves, measured at once. The last axis is the level, and a resample may leave a level empty."""

    sizes: Ints
    losses: Floats
    """Each level's number of rows and total loss."""

    @cached_property
    def covered(self) -> Ints:
        return self.sizes.cumsum(axis=-1)

    @cached_property
    def covered_loss(self) -> Floats:
        return self.losses.cumsum(axis=-1)

    @property
    def mean_losses(self) -> Floats:
        return self.losses / np.maximum(self.sizes, 1)

    @property
    def row_counts(self) -> Ints:
        return self.covered[..., -1]

    @property
    def errors(self) -> Floats:
        return self.covered_loss[..., -1] / self.row_counts

    def aucs(self, rule: str = "mean") -> Floats:
        """Return the mean of r_k, which is the mean loss of the k most confident rows.

        Within a level of mean loss m that starts after N rows of total loss L, r_k = m + (L − Nm)/k, so a
        level's sum takes only a difference of harmonic numbers.
        """
        # The steps are taken in place, since a curve may have millions of levels.
        before = self.covered - self.sizes
        harmonic = _harmonic_numbers(int(self.row_counts.max()))
        spread = harmonic[self.covered]
        spread -= harmonic[before]
        del harmonic
        excess = self.mean_losses
        excess *= before
        del before
        np.subtract(self.covered_loss - self.losses, excess, out=excess)
        excess *= spread
        total = self.covered_loss[..., -1] + excess.sum(axis=-1)
        if rule == "trapezoid":
            total -= (self.losses_of_first(np.ones_like(self.row_counts)) + self.errors) / 2
        return np.asarray(np.maximum(0.0, total / self.row_counts))

    @cached_property
    def augrcs(self) -> Floats:
        """The area under the generalised risk, which is the answered rows' loss over all rows (Traub et al. 2024)."""
        return np.asarray((self.sizes * (self.covered_loss - self.losses / 2)).sum(axis=-1) / self.row_counts**2)

    @property
    def aurocs(self) -> Floats:
        """The chance that a right row is more confident than a wrong one, a tie counting half."""
        errors = _unless_all_alike(self.errors)
        # Rounding makes a flawless ranking exactly 1, and its reverse exactly 0.
        return np.round(1 - (self.augrcs - errors**2 / 2) / (errors * (1 - errors)), 13) + 0.0

    def losses_of_first(self, k: Ints) -> Floats:
        """Return the total loss of each curve's `k` most confident rows."""
        level = (self.covered >= k[..., None]).argmax(axis=-1, keepdims=True)
        covered_loss, covered, losses, sizes = (
            np.take_along_axis(values, level, axis=-1)[..., 0]
            for values in (self.covered_loss, self.covered, self.losses, self.sizes)
        )
        return np.asarray(covered_loss - (covered - k) * losses / np.maximum(sizes, 1))

    def risks_at(self, coverage: float) -> Floats:
        k = np.maximum(1, _rows_covering(coverage, self.row_counts))
        return self.losses_of_first(k) / k

    def coverages_at(self, risk: float) -> Floats:
        """Return the highest coverage that a threshold can give at a risk of at most `risk`."""
        within = self.covered_loss <= (risk + 1e-12) * self.covered
        return np.asarray((self.covered * within).max(axis=-1) / self.row_counts)


class Curve(Curves):
    """A single curve, whose measures are plain numbers."""

    @property
    def rows(self) -> int:
        return int(self.row_counts)

    @property
    def error(self) -> float:
        return float(self.errors)

    @property
    def augrc(self) -> float:
        return float(self.augrcs)

    @property
    def auroc(self) -> float:
        return float(self.aurocs)

    def risks(self) -> Floats:
        """Return r_k, the mean loss of the k most confident rows, for k = 1…n."""
        return np.asarray(np.repeat(self.mean_losses, self.sizes).cumsum() / np.arange(1, self.rows + 1))

    def auc(self, rule: str = "mean") -> float:
        return float(self.aucs(rule))

    def rows_at(self, coverage: float) -> int:
        return max(1, rows_covering(coverage, self.rows))

    def loss_of_first(self, k: int) -> float:
        return float(self.losses_of_first(np.array(k)))

    def risk_at(self, coverage: float) -> float:
        return float(self.risks_at(coverage))

    def coverage_at(self, risk: float) -> float:
        return float(self.coverages_at(risk))


def rows_covering(coverage: float, rows: int) -> int:
    return int(_rows_covering(coverage, np.array(rows)))


def normalised_auc(auc: Floats | float, oracle: Floats | float, error: Floats | float) -> Floats:
    """Rescale an AUC so that the oracle's ranking gives 0 and a random ranking gives 1."""
    room = _unless_all_alike(error) - oracle
    return np.asarray((auc - oracle) / np.where(room > 1e-12, room, np.nan))


def _rows_covering(coverage: float, rows: Ints) -> Ints:
    # In floating point, 0.07 * 100 is slightly above 7.
    return np.asarray(np.ceil(np.round(coverage * rows, 6)), np.int64)


def _unless_all_alike(error: Floats | float) -> Floats:
    """Return the error, or NaN where every row is right or every row is wrong, so that there is nothing to rank."""
    return np.where((error > 0) & (error < 1), error, np.nan)


def _harmonic_numbers(count: int) -> Floats:
    """Return at least those up to `count`. A bootstrap asks many times, so a short table is kept."""
    return _kept_harmonic_numbers() if count <= _KEPT_HARMONIC_NUMBERS else _first_harmonic_numbers(count)


@cache
def _kept_harmonic_numbers() -> Floats:
    return _first_harmonic_numbers(_KEPT_HARMONIC_NUMBERS)


def _first_harmonic_numbers(count: int) -> Floats:
    numbers = np.arange(count + 1.0)
    np.divide(1, numbers[1:], out=numbers[1:])
    return numbers.cumsum(out=numbers)
