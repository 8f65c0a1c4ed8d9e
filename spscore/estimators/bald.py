"""BALD (Houlsby et al. 2011), as exp(−I): I is the entropy of the passes' mean minus their mean entropy."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import ALL_PASSES, DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import entropy, stored_product


class Bald(DirectEstimator):
    name = "bald"
    max_passes = ALL_PASSES

    def confidence(self, signals: Signals) -> Floats:
        factors = signals.sampled_factors(signals.samples)
        sampled = factors.probabilities
        if not (signals.output.can_ensemble or signals.is_product):
            # Each pass has different rivals, so the answer is compared with all of them together.
            sampled = np.stack([sampled[..., 0], sampled[..., 1:].sum(axis=-1)], axis=-1)
        information = entropy(sampled.mean(axis=1)) - entropy(sampled).mean(axis=1)
        return stored_product(-factors.summed(information.clip(0)))
