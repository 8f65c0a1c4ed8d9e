"""The margin (Scheffer et al. 2001): the prediction's probability minus its best rival's."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals


class Margin(DirectEstimator):
    name = "margin"

    def confidence(self, signals: Signals) -> Floats:
        rivals = np.where(signals.is_predicted, 0, signals.probabilities)
        return np.asarray(signals.prediction_probability - rivals.max(axis=1))
