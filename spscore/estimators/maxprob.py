"""MaxProb (Hendrycks and Gimpel 2017): the probability of the prediction."""

from spscore.arrays import Floats
from spscore.estimators.signals import Signals


class MaxProb:
    name = "maxprob"

    def passes(self, samples: int) -> int:
        return 0

    def confidence(self, signals: Signals) -> Floats:
        return signals.prediction_probability
