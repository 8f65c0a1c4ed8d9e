"""From logits to probabilities and predictions, and the factors of a prediction that is made of several choices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import offsets_of

LEAST_PROBABILITY = 1e-12
SMALLEST_PRODUCT = 1e-300


def softmax(logits: Floats32 | Floats) -> Floats:
    """Compute in float64, because float32 rounds confident rows to one value and makes false ties."""
    logits = logits.astype(np.float64)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def sigmoid_pairs(logits: Floats32 | Floats) -> Floats:
    """Return 1 − p and p on a new last axis, each with all its digits."""
    return softmax(np.stack([np.zeros_like(logits), logits], axis=-1).astype(np.float64))


def class_probabilities(logits: Floats32, merged_classes: Sequence[str] = ()) -> Floats:
    """Return the softmax. Classes that share a name in `merged_classes` are added up, in order of first mention."""
    probabilities = softmax(logits)
    if not merged_classes:
        return probabilities
    return np.asarray(probabilities @ membership(merged_classes))


def membership(merged_classes: Sequence[str]) -> Bools:
    """Return which merged class each of the model's classes belongs to: [classes, merged classes]."""
    return np.array([[name == judged for judged in dict.fromkeys(merged_classes)] for name in merged_classes])


def predicted(logits: Floats32, ensemble: Floats32 | None = None, merged_classes: Sequence[str] = ()) -> Ints:
    """Return each row's most probable class, in the dropout-free pass or on average over an `ensemble` of samples."""
    if ensemble is None:
        return np.asarray(class_probabilities(logits, merged_classes).argmax(axis=-1))
    return np.asarray(class_probabilities(ensemble, merged_classes).mean(axis=1).argmax(axis=-1))


def one_hot(columns: Ints, width: int) -> Bools:
    """Return one-hot rows. A row whose column is -1 is all false."""
    return np.asarray(np.equal.outer(columns, np.arange(width)))


def log_odds(probabilities: Floats, chosen: Bools) -> Floats:
    """Return the log-odds of each row's `chosen` entries. The rest are summed, as 1 − p loses its digits near 1."""
    inside, outside = (np.where(side, probabilities, 0).sum(axis=-1) + LEAST_PROBABILITY for side in (chosen, ~chosen))
    return np.asarray(np.log(inside / outside))


def entropy(probabilities: Floats) -> Floats:
    """Return the entropy in nats."""
    return np.asarray(-(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1))


def best_probabilities(probabilities: Floats, count: int = 5) -> Floats:
    """Return the `count` largest of each row, largest first, padded with zeros."""
    best = -np.sort(-probabilities, axis=1)[:, :count]
    return np.pad(best, [(0, 0), (0, count - best.shape[1])])


def stored_product(logarithm: Floats) -> Floats:
    """Return exp(`logarithm`). Below `SMALLEST_PRODUCT` it falls more slowly, so that it keeps its rank."""
    limit = math.log(SMALLEST_PRODUCT)
    return np.where(logarithm >= limit, np.exp(logarithm), SMALLEST_PRODUCT * limit / np.minimum(logarithm, limit))


def floored_log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, SMALLEST_PRODUCT))


@dataclass(frozen=True)
class Factors:
    """The choices of some rows, one row's after another's."""

    probabilities: Floats
    """[factors, classes], or [factors, passes, classes]"""
    counts: Ints
    """The number of factors in each row. It may be 0."""
    chosen: Ints
    """The class that each factor's prediction is."""
    entropies: Floats | None = None
    """Each factor's entropy, if `probabilities` lists only its likeliest classes."""

    @classmethod
    def one_per_row(cls, probabilities: Floats, chosen: Ints) -> "Factors":
        return cls(probabilities, np.ones(len(chosen), np.int64), chosen)

    @property
    def entropy(self) -> Floats:
        return entropy(self.probabilities) if self.entropies is None else self.entropies

    @property
    def is_chosen(self) -> Bools:
        return one_hot(self.chosen, self.probabilities.shape[-1])

    @property
    def of_chosen(self) -> Floats:
        """The probability of each factor's prediction: [factors], or [factors, passes]."""
        return self.probabilities[np.arange(len(self.chosen)), ..., self.chosen]

    @property
    def log_product(self) -> Floats:
        """The logarithm of the probability of each row's prediction: [rows], or [rows, passes]."""
        return self.summed(floored_log(self.of_chosen))

    def summed(self, values: Floats) -> Floats:
        """Add up the values of each row's factors."""
        return self._reduced(np.add, values, 0)

    def least(self, values: Floats) -> Floats:
        """Return the least of the values of each row's factors, or 1 for a row that has none."""
        return self._reduced(np.minimum, values, 1)

    def _reduced(self, function: np.ufunc, values: Floats, empty: float) -> Floats:
        result, filled = np.full((len(self.counts), *values.shape[1:]), empty, np.float64), self.counts > 0
        result[filled] = function.reduceat(values, offsets_of(self.counts)[:-1][filled])
        return result
