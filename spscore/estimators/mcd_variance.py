"""One minus the variance, over the dropout passes, of the prediction's probability."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import ALL_PASSES, DirectEstimator
from spscore.estimators.signals import Signals


class McdVariance(DirectEstimator):
    name = "mcd_variance"
    max_passes = ALL_PASSES

    def confidence(self, signals: Signals) -> Floats:
        return np.asarray(1 - signals.sampled_probability(signals.samples).var(axis=1))
