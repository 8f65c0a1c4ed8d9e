"""MC dropout to first order (the delta method): the prediction's log-odds over their standard deviation."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.spreads import log_odds_per_logarithm

SOFTENING = 0.5
"""This is added to each row's spread. It stands for the doubt that dropout does not show."""


class McdLinear(DirectEstimator):
    name = "mcd_linear"
    needs_spread = True

    def confidence(self, signals: Signals) -> Floats:
        return standardised_log_odds(signals)


def standardised_log_odds(signals: Signals) -> Floats:
    log_odds = signals.prediction_log_odds
    if signals.is_product:
        # The spread of a product grows with its factors, so its log-odds must have no floor.
        logarithm = signals.factors.log_product
        log_odds = logarithm + np.log(log_odds_per_logarithm(logarithm))
    return log_odds / (SOFTENING + signals.spread)
