"""MC dropout to first order (the delta method): the prediction's log-odds over their standard deviation."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals

SOFTENING = 0.25
"""A variance that is added to each row's. It stands for the doubt that dropout does not show."""


class McdLinear(DirectEstimator):
    name = "mcd_linear"
    needs_spread = True

    def confidence(self, signals: Signals) -> Floats:
        return standardised(signals.prediction_log_odds, signals.spread)


def standardised(log_odds: Floats, spread: Floats, softening: float = SOFTENING) -> Floats:
    return np.asarray(log_odds / np.sqrt(softening + np.square(spread)))
