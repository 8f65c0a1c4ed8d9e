"""CoCoA (Vashurin et al. 2025), as exp(−√U): U is −log p times the answer's mean dissimilarity to sampled answers.

The dissimilarity of two answers is 1 − token F1. One further sample counts as 1 − p, the chance that a sample is
another sequence. So answers that all samples agree with do not tie, and a task that samples none needs no special case.
The root changes no rank. It keeps the digits of a sure answer, whose U is about (1 − p)².
"""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.protocol import DirectEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.kinds.squad import judge_extracted
from spscore.tasks.probabilities import stored_product


class Consistency(DirectEstimator):
    name = "consistency"
    max_sampled_answers = 10

    def confidence(self, signals: Signals) -> Floats:
        logarithm = signals.factors.log_product
        dissimilarity = -np.expm1(logarithm)
        if count := self.sampled_answers(signals.samples) if signals.task.runner.generates else 0:
            rows = zip(signals.dump.column("prediction").to_pylist(), signals.sampled_answers, strict=True)
            dissimilarity += [
                sum(1 - judge_extracted(answer, [one])[1] for one in samples[:count]) for answer, samples in rows
            ]
        return stored_product(-np.sqrt(np.abs(logarithm * dissimilarity) / (count + 1)))
