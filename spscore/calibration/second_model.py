"""An estimator's second model: training it on held-out rows, and recording its logits in a dump."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from spscore.arguments import PathLike
from spscore.data.example import Example
from spscore.errors import InputError
from spscore.estimators.protocol import Estimator, TextClassifier
from spscore.estimators.signals import Signals
from spscore.models.cache import ModelCache
from spscore.models.training import check_base, plan_training
from spscore.models.training_set import TrainingSet
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Classifier, SecondModel
from spscore.scoring.resuming import training_folder
from spscore.store.bundle import Bundle
from spscore.store.calibrators import Calibrators
from spscore.store.dump import Dump
from spscore.store.training import Recipe
from spscore.tasks.classification.task import CLASSIFICATION_TASK

DEFAULT_BASE = "google-bert/bert-base-uncased"


@dataclass(frozen=True)
class Trainer:
    base: str
    models: ModelCache

    def train(self, estimator: Estimator, heldout: Dump) -> SecondModel:
        """Train and export the estimator's second model, unless the cache has it. Every row must be labelled."""
        wanted, signals = estimator.second_model, Signals(heldout)
        assert wanted is not None
        rows = zip(wanted.inputs(signals), wanted.targets(signals), heldout.array("content_hash").tolist(), strict=True)
        examples = [Example("", 0, texts, (wanted.classes[target],), (), key, key, ()) for texts, target, key in rows]
        data = TrainingSet(
            f"{heldout.name}, for {estimator.name}", CLASSIFICATION_TASK.name, wanted.classes, examples, ()
        )
        bundle = self.models.trained(plan_training(self.base, data, Recipe()), data)
        precision = heldout.provenance.conditions.precision or "fp32"
        try:
            bundle.graph(precision)
        except InputError:
            return SecondModel(bundle, "fp32")
        return SecondModel(bundle, precision)


def open_trainer(
    estimators: Iterable[Estimator], base: PathLike, options: RunOptions, output: Path | None, resources: ExitStack
) -> Trainer | None:
    """Return a trainer that works in a hidden folder beside `output`, or None if no estimator needs one."""
    if not check_second_models(estimators, os.fspath(base)):
        if base != DEFAULT_BASE:
            raise InputError("--calib-t-base is for --method calib_t, which was not asked for.")
        return None
    folder = resources.enter_context(training_folder(output))
    return Trainer(os.fspath(base), ModelCache(folder, options.device, options.threads))


def check_second_models(estimators: Iterable[Estimator], base: str) -> bool:
    """Check, before any model runs, that the second models can be trained from `base`. Return whether there are any."""
    wanted = [estimator.second_model for estimator in estimators if estimator.second_model]
    for model in wanted:
        check_base(base, CLASSIFICATION_TASK.name, model.classes, Recipe())
    return bool(wanted)


def second_models(estimators: Iterable[Estimator], calibrators: Calibrators) -> dict[TextClassifier, SecondModel]:
    """Return the trained model for each one that the estimators declare."""
    models = {}
    for estimator in estimators:
        if estimator.second_model:
            calibrator = calibrators[estimator.name]
            assert isinstance(calibrator.model, Bundle)
            models[estimator.second_model] = SecondModel(calibrator.model, calibrator.model_precision)
    return models


def logits_of(dump: Dump, declared: TextClassifier, classifier: Classifier) -> pa.Array:
    return classifier(declared.inputs(Signals(dump)))


def with_logits(dump: Dump, declared: TextClassifier, logits: pa.Array | pa.ChunkedArray) -> Dump:
    """Add a second model's logits after the model's own columns, and before any that were kept from the input."""
    position = dump.table.column_names.index("group_hash") + 1
    return replace(dump, table=dump.table.add_column(position, declared.column, logits))
