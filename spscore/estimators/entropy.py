"""Predictive entropy, as exp(−H): 1 for a certain row, and 1/K where K candidates are equally likely."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import entropy


class Entropy(DirectEstimator):
    name = "entropy"

    def confidence(self, signals: Signals) -> Floats:
        return np.exp(-entropy(signals.probabilities))
