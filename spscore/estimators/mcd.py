"""Monte Carlo dropout (Gal and Ghahramani 2016): the prediction's mean probability over dropout passes."""

from dataclasses import dataclass

from spscore.arrays import Floats
from spscore.estimators.signals import Signals


@dataclass(frozen=True)
class MonteCarloDropout:
    name: str
    most_passes: int | None = None

    def passes(self, samples: int) -> int:
        return min(samples, self.most_passes or samples)

    def confidence(self, signals: Signals) -> Floats:
        mean: Floats = signals.sampled_probability(self.passes(signals.samples)).mean(axis=1)
        return mean
