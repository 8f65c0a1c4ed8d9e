"""MaxProb (Hendrycks and Gimpel 2017): the probability of the prediction."""

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals


class MaxProb(DirectEstimator):
    name = "maxprob"
    is_probability = True

    def confidence(self, signals: Signals) -> Floats:
        return signals.prediction_probability
