"""Monte Carlo dropout (Gal and Ghahramani 2016): the prediction's mean probability over dropout passes."""

from spscore.arrays import Floats
from spscore.estimators.protocol import ALL_PASSES, DirectEstimator
from spscore.estimators.signals import Signals


class MonteCarloDropout(DirectEstimator):
    name = "mcd"
    is_probability = True
    max_passes = ALL_PASSES
    averages_passes = True

    def confidence(self, signals: Signals) -> Floats:
        mean: Floats = signals.sampled_probability(self.passes(signals.samples)).mean(axis=1)
        return mean


class McdLite(MonteCarloDropout):
    name = "mcd_lite"
    max_passes = 10
