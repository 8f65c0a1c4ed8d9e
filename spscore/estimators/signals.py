"""A dump's columns as the arrays that estimators read."""

from functools import cached_property

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.store.dump import Dump
from spscore.tasks.catalog import task_named
from spscore.tasks.probabilities import class_probabilities, predicted


class Signals:
    def __init__(self, dump: Dump) -> None:
        self.dump = dump
        self._folded = dump.provenance.folded

    @property
    def samples(self) -> int:
        """The run's --samples."""
        return self.dump.provenance.conditions.samples or 0

    @property
    def correct(self) -> Bools:
        return self.dump.correct

    @cached_property
    def prediction_probability(self) -> Floats:
        """In the dropout-free pass."""
        probabilities = class_probabilities(self._logits, self._folded)
        return probabilities[np.arange(len(probabilities)), self._predicted]

    def sampled_probability(self, passes: int) -> Floats:
        """The probability of the prediction in each of the first dropout passes: [rows, passes]."""
        probabilities = class_probabilities(self.dump.padded("samples", -np.inf)[:, :passes], self._folded)
        return probabilities[np.arange(len(probabilities)), :, self._predicted]

    @cached_property
    def features(self) -> Floats:
        """The task's own features for the forests."""
        return task_named(self.dump.provenance.task).features(self.dump)

    @cached_property
    def _logits(self) -> Floats32:
        return self.dump.padded("logits", -np.inf)

    @cached_property
    def _predicted(self) -> Ints:
        return predicted(self._logits, self.dump.ensemble, self._folded)
