"""Calib T (Varshney et al. 2022): a transformer's probability, from the input text, that the prediction is correct.

A dump holds no text, so the calibrator runs beside the model, and the dump records its logits.
"""

from collections.abc import Sequence

from spscore.arrays import Floats
from spscore.errors import InputError
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import softmax

CALIBRATOR_LOGITS = "calibrator_logits"
CLASSES = ("wrong", "right")


class CalibT:
    name = "calib_t"

    def passes(self, samples: int) -> int:
        return 0

    def confidence(self, signals: Signals) -> Floats:
        if not signals.dump.has(CALIBRATOR_LOGITS):
            raise InputError(
                f"{signals.dump.name}: calib_t reads the texts, which a dump does not hold.\n"
                "Score the file with it: spscore score FILE --method calib_t --heldout HELDOUT"
            )
        return softmax(signals.dump.padded(CALIBRATOR_LOGITS, 0))[:, CLASSES.index("right")]


def calibrator_texts(texts: Sequence[str]) -> tuple[str, ...]:
    """One text or two as they are; a question's passages or options as one second text."""
    first, *rest = texts
    return (first, " ".join(rest)) if rest else (first,)
