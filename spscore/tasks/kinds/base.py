"""What every kind of output does: it judges predictions, and says what a dump's columns mean."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Floats, Ints
from spscore.store.dump import F1_COUNTS, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.probabilities import Factors, class_probabilities, predicted, stored_product

Arrays: TypeAlias = dict[str, pa.Array]
"""Columns of a dump, by name."""


class OutputKind(ABC):
    """A model's run, a table and a log are all judged by `judge`, and measured through the other methods.

    The defaults suit a kind whose `logits` are one softmax over a row's candidates.
    """

    family: ClassVar[str]
    """What a prediction is, in words. One model can take rows over from another of the same family."""
    columns: ClassVar[Sequence[str]] = ()
    """The dump's columns that only this kind has. A kept column of the same name gets a prefix."""
    losses: ClassVar[Sequence[str]] = ("error",)
    """The values that --loss may take."""
    can_ensemble: ClassVar[bool] = False
    """Whether every dropout pass scores the same candidates, so that their mean can make the prediction."""
    has_classes: ClassVar[bool] = False
    """Whether all rows choose from the same classes."""
    unit: ClassVar[str | None] = None
    """What --unit calls the parts of a prediction, if `split` can give each a row."""
    parts_vary: ClassVar[bool] = False
    """Whether the model decides which parts there are. If so, it can miss some, and two models' rows do not pair."""
    empty_abstains: ClassVar[bool] = False
    """Whether an empty prediction means that the model gives no answer."""
    predicts_labels: ClassVar[bool] = True
    """Whether predictions are names from a short list, as opposed to free text."""
    has_runners_up: ClassVar[bool] = True
    """Whether the prediction's rivals can be listed."""
    imitable_features: ClassVar[int] = 0
    """How many of the last `extra_features` a distractor can imitate. If any, `auto` weakens its probes too."""

    @abstractmethod
    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        """Return the dump's columns: `prediction`, `label`, `correct`, any counts, and then the other `outputs`.

        `outputs` is what a runner or an adapter gives. `data/labels/gold.py` describes the form of `gold`.
        """

    @abstractmethod
    def features(self, dump: Dump) -> Floats:
        """Return the forests' input, one row per example."""

    @abstractmethod
    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        """Name each row's first `probabilities`, as another model would name the same candidates."""

    def agrees(self, dump: Dump, other: Dump) -> Bools:
        """Return whether two models made the same prediction for each row."""
        pairs = zip(dump.column("prediction").to_pylist(), other.column("prediction").to_pylist(), strict=True)
        return np.array([self.is_same(*pair) for pair in pairs], bool)

    def is_same(self, prediction: Any, other: Any) -> bool:
        return bool(prediction == other)

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        """Name each row's first `probabilities` for a person. Needs `has_runners_up`."""
        return self.candidates(dump)

    def label_probabilities(self, dump: Dump) -> list[dict[str, float]]:
        """Return what a kind without `has_runners_up` can show in their place, the likeliest first."""
        return [{} for _ in range(len(dump))]

    def probabilities(self, dump: Dump) -> Floats:
        """Return the dropout-free probabilities of the prediction and its rivals: [rows, candidates]."""
        return class_probabilities(dump.padded("logits", -np.inf), dump.provenance.merged_classes)

    def sampled_probabilities(self, dump: Dump, passes: int) -> Floats:
        """Return the same for each of the first dropout passes: [rows, passes, candidates]."""
        return class_probabilities(dump.padded("samples", -np.inf)[:, :passes], dump.provenance.merged_classes)

    def predicted(self, dump: Dump) -> Ints:
        """Return the prediction's column in `probabilities`."""
        return predicted(dump.padded("logits", -np.inf), dump.ensemble, dump.provenance.merged_classes)

    def extra_features(self, dump: Dump) -> Floats:
        """Return what `auto` is given besides MaxProb and the probes. Each column should vary by about 1."""
        return np.empty((len(dump), 0))

    def classes(self, dump: Dump) -> Ints | None:
        """Return each row's true class among the model's, or -1 if it is none of them. None without classes."""
        return None

    def clusters(self, dump: Dump) -> Ints | None:
        """Return the cluster that each row's hidden states belong to, or -1 for none. None if there is only one."""
        return self.classes(dump)

    def split(self, dump: Dump) -> tuple[Ints, Mapping[str, pa.Array | None]]:
        """Return the row of each part of the predictions, and the parts' own columns. Needs `unit`.

        They are `part`, which names a part within its row, `prediction`, `label`, `correct`, and whatever this kind's
        other methods read. `units.py` repeats the rest from the row, except for a column that is given as None.
        """
        raise NotImplementedError

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        """Return the dump that `--predict ensemble` would have given with `passes` samples. Needs `has_classes`."""
        raise NotImplementedError

    def summarised(self, dump: DumpStream) -> Provenance:
        """Return the record of a finished dump, with whatever can be known only from all its rows."""
        return dump.provenance


class ProductKind(OutputKind):
    """A kind whose prediction's probability is a product over factors.

    Its rivals are too many to list, so a row has two candidates: the prediction, and all the others together.
    """

    has_runners_up = False

    @abstractmethod
    def factors(self, dump: Dump) -> Factors:
        """Return the dropout-free probabilities of each row's choices."""

    @abstractmethod
    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        """Return their probabilities in each of the first dropout passes, with the same `chosen` classes."""

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        """Return another model's probabilities of the choices that were made in `dump`, on the same rows."""
        theirs, ours = ([name.casefold() for name in one.provenance.conditions.labels] for one in (member, dump))
        own = self.factors(dump)
        return Factors(self.factors(member).probabilities[:, list(map(theirs.index, ours))], own.counts, own.chosen)

    def probabilities(self, dump: Dump) -> Floats:
        return _against_the_rest(self.factors(dump).log_product)

    def sampled_probabilities(self, dump: Dump, passes: int) -> Floats:
        return _against_the_rest(self.sampled_factors(dump, passes).log_product)

    def predicted(self, dump: Dump) -> Ints:
        return np.zeros(len(dump), np.int64)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [("prediction", "other")] * len(dump)


def _against_the_rest(logarithm: Floats) -> Floats:
    return np.stack([stored_product(logarithm), -np.expm1(logarithm)], axis=-1)


def f1_columns(found: Ints, wrong: Ints, missed: Ints, unlabelled: Bools) -> dict[str, pa.Array]:
    """Return each row's F1, which is 1 where both sets are empty, and the counts that micro F1 is made from."""
    f1 = np.where(wrong + missed == 0, 1, 2 * found / np.maximum(2 * found + wrong + missed, 1))
    counts = (pa.array(count, pa.int32(), mask=unlabelled) for count in (found, wrong, missed))
    return {"f1": pa.array(f1, pa.float64(), mask=unlabelled), **dict(zip(F1_COUNTS, counts, strict=True))}


def verdict_columns(verdicts: Arrays, outputs: Arrays) -> Arrays:
    """Return the prediction, then `verdicts`, then the other outputs."""
    return {"prediction": outputs["prediction"], **verdicts} | outputs
