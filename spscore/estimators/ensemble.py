"""An ensemble (Lakshminarayanan et al. 2017): several models' mean probability of this model's prediction."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.kinds.base import ProductKind
from spscore.tasks.probabilities import stored_product


class Ensemble(DirectEstimator):
    name = "ensemble"
    is_probability = True
    needs_other_dumps = True

    def confidence(self, signals: Signals) -> Floats:
        if isinstance(output := signals.output, ProductKind):
            members = (output.factors_like(dump, signals.dump) for dump in signals.model_dumps)
            return np.asarray(np.mean([stored_product(factors.log_product) for factors in members], axis=0))
        candidates = signals.output.candidates(signals.dump)
        chosen = [names[number] for names, number in zip(candidates, signals.predicted, strict=True)]
        return np.asarray(np.mean([_probability_of(chosen, Signals(dump)) for dump in signals.model_dumps], axis=0))


def _probability_of(chosen: Sequence[str], member: Signals) -> Floats:
    """An answer that is not among the member's best answers counts as 0."""
    rows = zip(chosen, member.output.candidates(member.dump), member.probabilities, strict=True)
    return np.array([row[names.index(name)] if name in names else 0 for name, names, row in rows])
