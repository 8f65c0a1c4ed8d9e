"""Predictive entropy, as exp(−H): 1 for a certain row, and 1/K for an even one."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import entropy


class Entropy:
    name = "entropy"

    def passes(self, samples: int) -> int:
        return 0

    def confidence(self, signals: Signals) -> Floats:
        return np.exp(-entropy(signals.probabilities))
