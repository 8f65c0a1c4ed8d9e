"""Running one seed of one model: every method's confidences on every set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spscore.calibration.confidence import Calibration, add_confidences, calibrated_among, from_heldout, text_model
from spscore.calibration.in_run import recording_for, with_logits
from spscore.calibration.text_training import TextTraining
from spscore.estimators.calib_t import CALIBRATOR_LOGITS, CalibT
from spscore.estimators.cost import cost_of
from spscore.estimators.maxprob import MaxProb
from spscore.estimators.protocol import Estimator
from spscore.scoring.recording import Recording, SecondModel
from spscore.scoring.scorer import Scorer
from spscore.store.dump import TEXTS, Dump
from spscore.store.row_cache import RowCache
from spscore.studies.plan import Plan, Trial, ensembling
from spscore.studies.rows import StudyRows, sets_in
from spscore.tasks.classification.task import ensembled

LABEL_SMOOTHING = "label_smoothing"


@dataclass(frozen=True)
class Line:
    """A line of the table, for one seed: a method's confidences in each set's dump."""

    name: str
    method: str
    cost: str
    dumps: Sequence[Dump]


def run_trial(plan: Plan, trial: Trial, sets: Sequence[StudyRows], work: Path) -> dict[str, list[Line]]:
    """The lines on "all" rows, and those on the "dropout" rows where these are fewer. MaxProb's comes first."""
    scorer = Scorer(trial.model.bundle(plan.shelf), plan.running)
    passes = recording_for(plan.estimators, scorer).passes
    scopes = {"all": passes}
    if passes and any(len(rows.dropout_examples) < len(rows.examples) for rows in sets):
        scopes = {"all": 0, "dropout": passes}
    calibrations = _calibrations(plan, trial, scorer, work)
    lines = {
        scope: list(_lines(plan, scorer, sets_in(scope, sets), own, calibrations, work))
        for scope, own in scopes.items()
    }
    if trial.smoothed:
        scorer = Scorer(trial.smoothed.bundle(plan.shelf), plan.running)
        for scope in scopes:
            chosen = [replace(rows, examples=rows.chosen(scope == "dropout")) for rows in sets_in(scope, sets)]
            dumps = [add_confidences(_dump(scorer, rows, Recording(), work), [MaxProb()], {}) for rows in chosen]
            lines[scope].insert(1, Line(LABEL_SMOOTHING, MaxProb.name, "1 pass, training again", dumps))
    return lines


def _calibrations(plan: Plan, trial: Trial, scorer: Scorer, work: Path) -> dict[str, Calibration]:
    calibrations: dict[str, Calibration] = {}
    by_passes: dict[int, Dump] = {}
    for estimator in calibrated_among(plan.estimators):
        assert trial.heldout is not None
        if (passes := recording_for([estimator], scorer).passes) not in by_passes:
            by_passes[passes] = _dump(
                scorer, trial.heldout, replace(recording_for(plan.estimators, scorer), passes=passes), work
            )
        dump = by_passes[passes]
        if isinstance(estimator, CalibT):
            examples = {example.content_hash: example for example in trial.heldout.examples}
            calibrations |= TextTraining(plan.calib_t_base, examples, plan.running).fit(dump, work)
        else:
            calibrations |= from_heldout([estimator], dump)
    return calibrations


def _lines(
    plan: Plan, scorer: Scorer, sets: Sequence[StudyRows], passes: int, calibrations: dict[str, Calibration], work: Path
) -> Iterator[Line]:
    samples = plan.running.samples
    estimators = [estimator for estimator in plan.estimators if estimator.passes(samples) <= passes]
    calibrator = text_model(calibrations)
    recording = replace(recording_for(plan.estimators, scorer), passes=passes, texts=calibrator is not None)
    scored = (_dump(scorer, rows, recording, work) for rows in sets)
    if calibrator:
        scored = (_with_logits(dump, scorer, SecondModel(calibrator), work) for dump in scored)
    dumps = [add_confidences(dump, estimators, calibrations).without_states() for dump in scored]
    for estimator in estimators:
        cost = cost_of(estimator, samples).in_brief
        yield Line(estimator.name, estimator.name, cost, dumps)
        if plan.ensemble and ensembling([estimator]):
            yield Line(f"{estimator.name}_ensemble", estimator.name, cost, [_ensemble(d, estimator) for d in dumps])


def _dump(scorer: Scorer, rows: StudyRows, recording: Recording, work: Path) -> Dump:
    return scorer.score_part(rows.dataset, rows.chosen(recording.passes > 0), recording, work / "scores", rows.name)


def _with_logits(dump: Dump, scorer: Scorer, model: SecondModel, work: Path) -> Dump:
    cache, keys = RowCache(work / "scores" / model.bundle.model_hash[:16]), dump.array("content_hash")
    if len(missing := np.flatnonzero(~np.isin(keys, list(cache.held())))):
        logits = with_logits(dump.take(missing), scorer.classifier(model)).table.select([CALIBRATOR_LOGITS])
        cache.add(keys[missing].tolist(), logits)
    logits = cache.take(keys.tolist())[CALIBRATOR_LOGITS]
    return replace(dump, table=dump.table.append_column(CALIBRATOR_LOGITS, logits)).without(TEXTS)


def _ensemble(dump: Dump, estimator: Estimator) -> Dump:
    passes = estimator.passes(dump.provenance.passes)
    return add_confidences(ensembled(dump.only_methods([]), passes), [estimator], {})
