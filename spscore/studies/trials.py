"""Running one seed of one model: every method's confidences on every set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from spscore.calibration.confidence import add_confidences
from spscore.calibration.fitting import from_heldout
from spscore.calibration.in_run import recording_for
from spscore.calibration.second_model import logits_of, second_models, with_logits
from spscore.estimators.catalog import estimators_named
from spscore.estimators.cost import short_cost
from spscore.estimators.protocol import Estimator, TextClassifier
from spscore.metrics.measures import REFERENCE
from spscore.progress import progress
from spscore.scoring.recording import Recording, SecondModel
from spscore.scoring.scorer import Scorer, cache_origin
from spscore.store.calibrators import Calibrator, Calibrators
from spscore.store.dump import TEXTS, Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import record_hash
from spscore.store.row_cache import RowCache
from spscore.studies.plan import Plan, Trial
from spscore.studies.rows import StudyRows, sets_in

SECOND_MODEL_ROWS = 1024
"""A second model's logits are saved after this many rows, so that a stopped study loses little."""


@dataclass(frozen=True)
class Line:
    """A line of the table, for one seed: a method's confidences in each set's dump."""

    name: str
    method: str
    cost: str
    dumps: Sequence[Dump]


def run_trial(plan: Plan, trial: Trial, sets: Sequence[StudyRows], cache: Path) -> dict[str, list[Line]]:
    """Return the lines for "all" rows, and for the "dropout" rows if those are fewer. MaxProb's line comes first."""
    running = replace(plan.running, **vars(trial.variant))
    scorer = Scorer(trial.model.bundle(plan.cache), running)
    recording, calibrators = recording_for(plan.estimators, scorer), dict[str, Calibrator]()
    scopes = {"all": recording}
    if recording.passes and any(len(rows.dropout_examples) < len(rows.examples) for rows in sets):
        scopes = {"all": replace(recording, passes=0), "dropout": recording}
    for estimator in plan.estimators:
        if estimator.needs_heldout and trial.heldout:
            passes = estimator.passes(plan.running.samples)
            heldout = _score(scorer, trial.heldout, replace(recording, passes=passes), cache)
            calibrators |= from_heldout([estimator], heldout, plan.trainer)
    lines = {
        scope: list(_lines(plan, scorer, sets_in(scope, sets), recorded, calibrators, cache))
        for scope, recorded in scopes.items()
    }
    if trial.smoothed:
        scorer = Scorer(trial.smoothed.bundle(plan.cache), running)
        for scope in scopes:
            chosen = [replace(rows, examples=rows.chosen(scope == "dropout")) for rows in sets_in(scope, sets)]
            dumps = [_estimated(_score(scorer, rows, Recording(), cache), estimators_named([]), {}) for rows in chosen]
            lines[scope].insert(1, Line("label_smoothing", REFERENCE, "1 pass, training again", dumps))
    return lines


def _lines(
    plan: Plan, scorer: Scorer, sets: Sequence[StudyRows], recording: Recording, calibrators: Calibrators, cache: Path
) -> Iterator[Line]:
    samples, dumps = plan.running.samples, []
    estimators = [estimator for estimator in plan.estimators if estimator.passes(samples) <= recording.passes]
    for rows in sets:
        dump = _score(scorer, rows, recording, cache)
        for declared, model in second_models(estimators, calibrators).items():
            dump = with_logits(dump, declared, _cached_logits(scorer, dump, declared, model, cache))
        dumps.append(_estimated(dump, estimators, calibrators))
    for estimator in estimators:
        cost, passes = short_cost(estimator, samples), estimator.passes(samples)
        yield Line(estimator.name, estimator.name, cost, dumps)
        if plan.ensemble and estimator.averages_passes:
            predicted = (scorer.task.ensembled(dump.only_methods([]), passes) for dump in dumps)
            ensembles = [_estimated(dump, [estimator], {}) for dump in predicted]
            yield Line(f"{estimator.name}_ensemble", estimator.name, cost, ensembles)


def _score(scorer: Scorer, rows: StudyRows, recording: Recording, cache: Path) -> Dump:
    return scorer.score_part(rows.dataset, rows.chosen(dropout=recording.passes > 0), recording, cache, rows.name)


def _estimated(dump: Dump, estimators: Sequence[Estimator], calibrators: Calibrators) -> Dump:
    return add_confidences(DumpStream.of(dump), estimators, calibrators).whole().without("hidden", TEXTS)


def _cached_logits(
    scorer: Scorer, dump: Dump, declared: TextClassifier, model: SecondModel, folder: Path
) -> pa.ChunkedArray:
    settings = [*cache_origin(dump.provenance), model.bundle.hash_for(model.precision), model.precision]
    cache = RowCache(folder / record_hash(settings))
    keys = dump.array("content_hash")
    missing = np.flatnonzero(~np.isin(keys, list(cache.held())))
    with progress(f"{dump.name}, second model", len(missing)) as advance:
        for start in range(0, len(missing), SECOND_MODEL_ROWS):
            rows = missing[start : start + SECOND_MODEL_ROWS]
            logits = logits_of(dump.take(rows), declared, scorer.classifier(model))
            cache.add(keys[rows].tolist(), pa.table({declared.column: logits}))
            advance(len(rows))
    return cache.take(keys.tolist())[declared.column]
