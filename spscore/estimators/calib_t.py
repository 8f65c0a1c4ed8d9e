"""Calib T (Varshney et al. 2022): a transformer's probability, from the input text, that the prediction is correct.

A dump holds no text, so the transformer runs beside the model, and the dump records its logits.
"""

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.estimators.protocol import DirectEstimator, TextClassifier
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import softmax

LOGITS = "calibrator_logits"
CLASSES = ("wrong", "right")


def _inputs(signals: Signals) -> list[tuple[str, ...]]:
    """Return one or two texts as they are. A question's passages or options are joined into one second text."""
    return [(first, " ".join(rest)) if rest else (first,) for first, *rest in signals.texts]


def _targets(heldout: Signals) -> Ints:
    return heldout.correct.astype(np.int64)


class CalibT(DirectEstimator):
    name = "calib_t"
    is_probability = True
    needs_heldout = True
    second_model = TextClassifier(CLASSES, _inputs, _targets, LOGITS)
    min_mistakes = 20

    def confidence(self, signals: Signals) -> Floats:
        return softmax(signals.dump.padded(LOGITS, 0))[:, CLASSES.index("right")]
