"""The margin (Scheffer et al. 2001): the prediction's probability minus its best rival's."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import floored_log, stored_product


class Margin(DirectEstimator):
    name = "margin"

    def confidence(self, signals: Signals) -> Floats:
        factors = signals.factors
        margins = factors.of_chosen - np.where(factors.is_chosen, 0, factors.probabilities).max(axis=1)
        # The best rival differs from the prediction in one factor, and shares the probability of all the others.
        others = np.repeat(factors.log_product, factors.counts) - floored_log(factors.of_chosen)
        return factors.least(margins * stored_product(others))
