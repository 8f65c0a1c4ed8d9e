"""The margin (Scheffer et al. 2001): the largest probability less the second largest."""

from spscore.arrays import Floats
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import best_probabilities


class Margin:
    name = "margin"

    def passes(self, samples: int) -> int:
        return 0

    def confidence(self, signals: Signals) -> Floats:
        best = best_probabilities(signals.probabilities, 2)
        return best[:, 0] - best[:, 1]
