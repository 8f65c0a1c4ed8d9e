"""Calib T (Varshney et al. 2022): a transformer's probability, from the input text, that the prediction is correct.

A dump holds no text, so the calibrator runs beside the model, and the dump records its logits.
"""

from collections.abc import Sequence

import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.example import Example
from spscore.engine.engine import Engine
from spscore.errors import InputError
from spscore.estimators.signals import Signals
from spscore.store.bundle import Bundle
from spscore.store.dump import list_column
from spscore.tasks.encoder import Encoder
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


def calibrator_texts(example: Example) -> tuple[str, ...]:
    """One text or two as they are; a question's passages or options as one second text."""
    first, *rest = example.texts
    return (first, " ".join(rest)) if rest else (first,)


class TextCalibrator:
    def __init__(self, bundle: Bundle, device: str, threads: int | None, single_examples: bool = False) -> None:
        self._encoder = Encoder.of(bundle)
        self._engine = Engine(bundle, device, threads=threads, single_examples=single_examples)
        self._engine.load(dropout=False)

    def logits(self, examples: Sequence[Example]) -> pa.Array:
        encoded = self._encoder.encode([calibrator_texts(example) for example in examples])
        return list_column(self._engine.run([row.tokens for row in encoded]))
