"""Predictions that are made of several independent choices, such as a set of labels or a sentence's tags."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.data.list_arrays import offsets_of
from spscore.store.dump import Dump
from spscore.tasks.probabilities import entropy, one_hot
from spscore.tasks.protocol import Task

SMALLEST_PRODUCT = 1e-300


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


class ProductTask(Task):
    """A task whose prediction's probability is a product over factors.

    Its rivals are too many to list, so a row has two candidates: the prediction, and all the others together.
    """

    has_runners_up = False

    @abstractmethod
    def factors(self, dump: Dump) -> Factors:
        """Return the dropout-free probabilities of each row's choices."""

    @abstractmethod
    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        """Return their probabilities in each of the first dropout passes, with the same `chosen` classes."""

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        """Return another model's probabilities of the choices that were made in `dump`, on the same rows."""
        theirs, ours = ([name.casefold() for name in one.provenance.conditions.labels] for one in (member, dump))
        own = self.factors(dump)
        return Factors(self.factors(member).probabilities[:, list(map(theirs.index, ours))], own.counts, own.chosen)

    def probabilities(self, dump: Dump) -> Floats:
        return _against_the_rest(self.factors(dump).log_product)

    def sampled_probabilities(self, dump: Dump, passes: int) -> Floats:
        return _against_the_rest(self.sampled_factors(dump, passes).log_product)

    def predicted(self, dump: Dump) -> Ints:
        return np.zeros(len(dump), np.int64)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [("prediction", "other")] * len(dump)


def _against_the_rest(logarithm: Floats) -> Floats:
    return np.stack([stored_product(logarithm), -np.expm1(logarithm)], axis=-1)
