"""Training Calib T's transformer on which of the held-out rows the model got right."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spscore.arguments import PathLike
from spscore.calibration.confidence import Calibration
from spscore.data.dataset import Dataset
from spscore.data.example import Example
from spscore.errors import InputError
from spscore.estimators.calib_t import CLASSES, CalibT, calibrator_texts
from spscore.estimators.fitting import calibrator_of, rows_to_fit_on
from spscore.estimators.protocol import Estimator
from spscore.models.cache import Shelf
from spscore.models.training_set import CLASSIFICATION, TrainingSet
from spscore.scoring.options import RunOptions
from spscore.store.dump import Dump
from spscore.store.training import Recipe
from spscore.workflows.finetune import check_base, plan_training

DEFAULT_BASE = "google-bert/bert-base-uncased"


@dataclass(frozen=True)
class TextTraining:
    base: str
    examples: Mapping[int, Example]
    """The held-out rows, by content hash."""
    running: RunOptions

    def fit(self, heldout: Dump, folder: Path) -> dict[str, Calibration]:
        """Trains and exports under `folder`, unless that is done already."""
        judged = heldout.take(rows_to_fit_on(CalibT(), heldout))
        rows = [
            replace(example, texts=calibrator_texts(example.texts), gold=(CLASSES[correct],))
            for example, correct in zip(self._examples_of(judged), judged.correct.tolist(), strict=True)
        ]
        data = TrainingSet(f"{heldout.name}, for calib_t", CLASSIFICATION, CLASSES, rows, ())
        bundle = Shelf(folder, self.running).trained(plan_training(self.base, data, Recipe()), data)
        calibrator = calibrator_of(CalibT(), heldout, bundle)
        return {CalibT.name: Calibration(calibrator, "heldout", bool(heldout.provenance.folded))}

    def _examples_of(self, heldout: Dump) -> list[Example]:
        return [self.examples[content] for content in heldout.array("content_hash").tolist()]


def plan_text_training(
    estimators: Iterable[Estimator], heldout: Sequence[Dataset | Dump], base: PathLike, running: RunOptions
) -> TextTraining | None:
    """None where Calib T is not among `estimators`. Finds what would stop its training, before any model runs."""
    if not any(isinstance(estimator, CalibT) for estimator in estimators):
        if base != DEFAULT_BASE:
            raise InputError("--calib-t-base is for --method calib_t, which was not asked for.")
        return None
    examples: dict[int, Example] = {}
    for part in heldout:
        if isinstance(part, Dump):
            raise InputError(f"{part.name}: calib_t learns from the texts, which a dump does not hold.\nName the file.")
        examples |= {example.content_hash: example for example in part.examples()}
    check_base(os.fspath(base), CLASSIFICATION, CLASSES, Recipe())
    return TextTraining(os.fspath(base), examples, running)
