"""Fitting calibrators: on held-out rows, across the folds of the rows to be scored, or as a second model."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.data.example import Example
from spscore.errors import InputError, counted, listed
from spscore.estimators.estimate import estimate, require_signals
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import LINEAR_FORM, MAXPROB_FORM
from spscore.estimators.protocol import Estimator, FittedEstimator, fitted_among
from spscore.estimators.signals import Signals
from spscore.metrics.answering import without_unanswered
from spscore.models.cache import ModelCache
from spscore.models.training import TrainingSet, check_base, plan_training
from spscore.options.forms import PathLike
from spscore.options.groups import DEFAULT_BASE
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import SecondModel
from spscore.scoring.resuming import training_folder
from spscore.store.bundle import Bundle
from spscore.store.calibrators import Calibrator
from spscore.store.conditions import Conditions, calibrate_command
from spscore.store.dump import Dump
from spscore.store.training import Recipe
from spscore.tasks.classification.task import CLASSIFICATION_TASK

log = logging.getLogger(__name__)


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
        precision = heldout.provenance.conditions.precision or "fp32"
        bundle = self.models.for_runs_in(precision).trained(plan_training(self.base, data, Recipe()), data)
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


def fit_calibrators(
    estimators: Sequence[Estimator], heldout: Dump, trainer: Trainer | None = None
) -> dict[str, Calibrator]:
    """Fit each estimator that learns from labels. `trainer` is needed for those with a second model."""
    for estimator in estimators:
        require_signals(heldout, estimator)
    calibrators = {}
    for estimator in fitted_among(estimators):
        graph = _fit(estimator, heldout, _labelled_rows(estimator, heldout))
        if choice := estimator.choice(graph):
            log.info("%s: %s uses %s: %s", heldout.name, estimator.name, *choice)
        calibrators[estimator.name] = _calibrator(estimator, heldout, graph)
    for estimator in estimators:
        if estimator.second_model and trainer:
            model = trainer.train(estimator, heldout.take(_labelled_rows(estimator, heldout)))
            calibrators[estimator.name] = _calibrator(estimator, heldout, model.bundle, model.precision)
    return calibrators


def cross_fit(estimator: FittedEstimator, dump: Dump, like: bytes | None = None) -> Floats:
    """Return each row's confidence from a calibrator that saw no row of its group.

    With `like`, every fold takes the form of that calibrator, so that the confidences are on its scale.
    """
    if (unanswered := dump.unanswered).any() and not unanswered.all():
        confidence = np.zeros(len(dump))
        confidence[~unanswered] = cross_fit(estimator, without_unanswered(dump), like)
        return confidence
    require_signals(dump, estimator)
    dump.column("correct")
    run = dump.provenance
    require_folds(
        dump.name,
        dump.group_count(labelled_only=True),
        [estimator],
        run.scored_by.model if run.scored_by else None,
        run.conditions,
    )
    labelled, fold = dump.labelled, assign_folds(dump)
    confidence, forms = np.empty(len(dump)), Counter[str]()
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    for rows in folds:
        graph = _fit(estimator, dump, np.flatnonzero(labelled & (fold != fold[rows[0]])), like)
        confidence[rows] = estimate(estimator, Signals(dump.take(rows)), _calibrator(estimator, dump, graph))
        if like is None and (choice := estimator.choice(graph)):
            forms[choice.form] += 1
    if forms:
        chosen = (f"{form} in {counted(count, 'fold')}" for form, count in forms.items())
        log.info("%s: %s uses %s", dump.name, estimator.name, listed(chosen))
    if len(forms) > 1 and (
        any(form.startswith((MAXPROB_FORM, LINEAR_FORM)) for form in forms) or not estimator.is_probability
    ):
        log.info("%s: %s is given on maxprob's scale, since its folds' scales differ", dump.name, estimator.name)
        maxprob = Signals(dump).prediction_probability
        for rows in folds:
            confidence[rows] = np.sort(maxprob[rows])[np.sort(confidence[rows]).searchsorted(confidence[rows])]
    return confidence


def require_folds(
    name: str, labelled_groups: int, uncalibrated: Sequence[Estimator], model: PathLike | None, conditions: Conditions
) -> None:
    """Raise an error if any method must be cross-fitted on a file with fewer than two labelled groups."""
    if not uncalibrated or labelled_groups >= 2:
        return
    methods = ",".join(estimator.name for estimator in uncalibrated)
    lack = "its labelled rows all share one text, so it has no folds" if labelled_groups else "has no labels"
    can_be_stored = not any(estimator.is_custom for estimator in uncalibrated)
    remedy = calibrate_command(model, conditions, methods) if model and can_be_stored else "add --heldout HELDOUT"
    raise InputError(
        f"{name}: {lack} to cross-fit {methods} on, and there is no calibrator.\n"
        f"Fit one on other labelled rows: {remedy}"
    )


def _labelled_rows(estimator: Estimator, heldout: Dump) -> Ints:
    rows = np.flatnonzero(heldout.labelled & ~heldout.unanswered)
    if not len(rows):
        raise InputError(f"{heldout.name}: has no labelled rows to fit {estimator.name} on.")
    mistakes = int((~heldout.correct[rows]).sum())
    if mistakes < estimator.min_mistakes or len(rows) < 10 * estimator.min_mistakes:
        log.warning(
            "%s: %s with %s are too few for %s to learn from. Expect it to rank worse than maxprob.",
            *(heldout.name, counted(len(rows), "labelled row"), counted(mistakes, "mistake"), estimator.name),
        )
    return rows


def _fit(estimator: FittedEstimator, dump: Dump, rows: Ints, like: bytes | None = None) -> bytes:
    # A forest's bootstrap draws by position, so the rows are sorted to make the fit independent of their order.
    order = np.lexsort((dump.correct[rows], dump.array("content_hash")[rows]))
    heldout = Signals(dump.take(rows[order]))
    return estimator.fit(heldout) if like is None else estimator.refit(heldout, like)


def _calibrator(estimator: Estimator, heldout: Dump, model: bytes | Bundle, precision: str = "fp32") -> Calibrator:
    run, rows = heldout.provenance, np.unique(heldout.array("content_hash")[heldout.labelled])
    conditions = estimator.conditions(run.conditions)
    return Calibrator(estimator.name, conditions, model, rows, precision, "heldout", bool(run.merged_classes))
