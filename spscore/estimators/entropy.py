"""Predictive entropy, as exp(−H): 1 for a certain row, and 1/K where K candidates are equally likely."""

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import stored_product


class Entropy(DirectEstimator):
    name = "entropy"

    def confidence(self, signals: Signals) -> Floats:
        factors = signals.factors
        return stored_product(-factors.summed(factors.entropy))
