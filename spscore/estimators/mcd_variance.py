"""One less the variance, over the dropout passes, of the prediction's probability."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.signals import Signals


class McdVariance:
    name = "mcd_variance"

    def passes(self, samples: int) -> int:
        return samples

    def confidence(self, signals: Signals) -> Floats:
        return np.asarray(1 - signals.sampled_probability(signals.samples).var(axis=1))
