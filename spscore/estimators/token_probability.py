"""The mean and the least probability of an answer's tokens. Unlike their product, these do not punish length."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import floored_log, stored_product


class MeanToken(DirectEstimator):
    """The geometric mean, which is the inverse of the answer's perplexity."""

    name = "mean_token"

    def confidence(self, signals: Signals) -> Floats:
        return stored_product(signals.tokens.log_product / np.maximum(signals.tokens.counts, 1))


class MinToken(DirectEstimator):
    name = "min_token"

    def confidence(self, signals: Signals) -> Floats:
        return stored_product(signals.tokens.least(floored_log(signals.tokens.of_chosen)).clip(max=0))
