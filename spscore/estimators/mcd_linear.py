"""MC dropout to first order (the delta method): the prediction's log-odds over their standard deviation."""

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals

SOFTENING = 0.5
"""This is added to each row's spread. It stands for the doubt that dropout does not show."""


class McdLinear(DirectEstimator):
    name = "mcd_linear"
    needs_spread = True

    def confidence(self, signals: Signals) -> Floats:
        return standardised_log_odds(signals)


def standardised_log_odds(signals: Signals) -> Floats:
    return signals.prediction_log_odds / (SOFTENING + signals.spread)
