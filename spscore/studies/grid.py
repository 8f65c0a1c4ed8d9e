"""Running a whole study: each seed of each model on every set, their dumps on disk, and the tables' figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from spscore.calibration.deployment import Deployment
from spscore.estimators.catalog import estimators_named, short_cost
from spscore.metrics.figures import confidence_of
from spscore.progress import progress
from spscore.scoring.recording import Classifier, Recording, SecondModel
from spscore.scoring.scorer import Scorer, cache_origin
from spscore.store.calibrators import Calibrator, Calibrators
from spscore.store.dump import REFERENCE, SPREAD, TEXTS, Dump
from spscore.store.dump_file import write_dump
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import record_hash
from spscore.store.row_cache import RowCache
from spscore.studies.figures import Figure, Ranked, RankedSet, study_figures
from spscore.studies.plan import Plan, Published, Subject, Trial
from spscore.studies.rows import StudyRows, sets_in
from spscore.studies.study_file import SETTINGS

SECOND_MODEL_ROWS = 1024
"""A second model's logits are saved after this many rows, so that a stopped study loses little."""
ONE_PASS = "_one_pass"
"""Ends the name of the further line that shows a method without the spread, in a study that records it."""

DumpsBySetting = dict[str, list[Path]]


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
    recording, calibrators = scorer.recording_for(plan.estimators), dict[str, Calibrator]()
    scopes = {"all": recording}
    if recording.passes and any(len(rows.dropout_examples) < len(rows.examples) for rows in sets):
        scopes = {"all": replace(recording, passes=0), "dropout": recording}
    for estimator in plan.estimators:
        if estimator.needs_heldout and trial.heldout:
            passes = estimator.passes(plan.running.samples)
            heldout = _score(scorer, trial.heldout, replace(recording, passes=passes), cache)
            calibrators |= Deployment([estimator]).fit(heldout, plan.trainer).calibrators
            if estimator.optional_spread and recording.spread:
                fitted = Deployment([estimator]).fit(heldout.without(SPREAD)).calibrators
                calibrators[estimator.name + ONE_PASS] = fitted[estimator.name]
    lines = {
        scope: list(_lines(plan, scorer, sets_in(scope, sets), recorded, calibrators, cache))
        for scope, recorded in scopes.items()
    }
    if trial.smoothed:
        scorer = Scorer(trial.smoothed.bundle(plan.cache), running)
        for scope in scopes:
            chosen = [replace(rows, examples=rows.chosen(scope == "dropout")) for rows in sets_in(scope, sets)]
            dumps = [
                _estimated(_score(scorer, rows, Recording(), cache), Deployment(estimators_named([])))
                for rows in chosen
            ]
            lines[scope].insert(1, Line("label_smoothing", REFERENCE, "1 pass, training again", dumps))
    return lines


def _lines(
    plan: Plan, scorer: Scorer, sets: Sequence[StudyRows], recording: Recording, calibrators: Calibrators, cache: Path
) -> Iterator[Line]:
    samples, dumps, one_pass = plan.running.samples, [], defaultdict[str, list[Dump]](list)
    estimators = [estimator for estimator in plan.estimators if estimator.passes(samples) <= recording.passes]
    deployment = Deployment(estimators, calibrators)
    for rows in sets:
        dump = _score(scorer, rows, recording, cache)
        dump = deployment.with_second_logits(dump, partial(_cached_classifier, scorer, dump, cache))
        dumps.append(_estimated(dump, deployment))
        for estimator in estimators:
            if without_spread := calibrators.get(estimator.name + ONE_PASS):
                alone = Deployment([estimator], {estimator.name: without_spread})
                one_pass[estimator.name].append(_estimated(dump.without(SPREAD), alone))
    for estimator in estimators:
        cost, passes = short_cost(estimator, samples, recording.spread), estimator.passes(samples)
        yield Line(estimator.name, estimator.name, cost, dumps)
        if estimator.name in one_pass:
            name = estimator.name
            yield Line(name + ONE_PASS, name, short_cost(estimator, samples), one_pass[name])
        if plan.ensemble and estimator.averages_passes:
            predicted = (scorer.task.output.ensembled(dump.only_methods([]), passes) for dump in dumps)
            ensembles = [_estimated(dump, Deployment([estimator])) for dump in predicted]
            yield Line(f"{estimator.name}_ensemble", estimator.name, cost, ensembles)


def _score(scorer: Scorer, rows: StudyRows, recording: Recording, cache: Path) -> Dump:
    return scorer.score_part(rows.dataset, rows.chosen(dropout=recording.passes > 0), recording, cache, rows.name)


def _estimated(dump: Dump, deployment: Deployment) -> Dump:
    return deployment.apply_to_whole(dump).without("hidden", TEXTS)


def _cached_classifier(scorer: Scorer, dump: Dump, folder: Path, model: SecondModel) -> Classifier:
    """Return a second model for the dump's rows, which runs only on those that `folder` lacks."""
    settings = [*cache_origin(dump.provenance), model.bundle.hash_for(model.precision), model.precision]
    cache, keys = RowCache(folder / record_hash(settings)), dump.array("content_hash")

    def classify(inputs: Sequence[Sequence[str]]) -> pa.ChunkedArray:
        missing = np.flatnonzero(~np.isin(keys, list(cache.held())))
        with progress(f"{dump.name}, second model", len(missing)) as advance:
            for start in range(0, len(missing), SECOND_MODEL_ROWS):
                rows = missing[start : start + SECOND_MODEL_ROWS]
                logits = scorer.classifier(model)([inputs[row] for row in rows])
                cache.add(keys[rows].tolist(), pa.table({"logits": logits}))
                advance(len(rows))
        return cache.take(keys.tolist()).column(0)

    return classify


def run_study(plan: Plan, out: Path) -> tuple[list[Figure], dict[Path, DumpsBySetting]]:
    """Run what `out` lacks. Return the figures, and the dumps that were written to each trial's folder."""
    # What a graph can do is known only once it is exported, and finding out should not wait for hours of training.
    for trial in (subject.trials[0] for subject in plan.subjects):
        if isinstance(trial.model, Published):
            running = replace(plan.running, **vars(trial.variant))
            Scorer(trial.model.bundle(plan.cache), running).recording_for(plan.estimators)
    runs = [
        [run_trial(plan, trial, one.sets, out / "work" / "scores") for trial in one.trials] for one in plan.subjects
    ]
    # An earlier run's outputs would pass for this one's.
    for pattern in ("*/*/**/*.parquet", "*/*/report.html", "*/*/figures/*.png"):
        for path in (out / "models").glob(pattern):
            path.unlink()
    figures, written = [], {}
    for subject, trials in zip(plan.subjects, runs, strict=True):
        for scope in trials[0]:
            figures += _figures(subject, scope, [lines[scope] for lines in trials], plan.loss)
            for trial, lines in zip(subject.trials, trials, strict=True):
                folder = out / "models" / trial.name / scope
                written[folder] = _write_dumps(folder, sets_in(scope, subject.sets), lines[scope], plan.loss)
    return figures, written


def _figures(subject: Subject, scope: str, by_seed: Sequence[Sequence[Line]], loss: str) -> list[Figure]:
    def ranked(line: Line, number: int) -> Ranked:
        dump = line.dumps[number]
        return Ranked(confidence_of(dump, line.method), dump.losses(loss), dump.correct)

    sets = [
        RankedSet(
            rows.name,
            rows.setting,
            by_seed[0][0].dumps[number].array("group_hash"),
            [[ranked(line, number) for line in seeds] for seeds in zip(*by_seed, strict=True)],
        )
        for number, rows in enumerate(sets_in(scope, subject.sets))
    ]
    sets.sort(key=lambda one: SETTINGS.index(one.setting))
    return study_figures(subject.name, scope, {line.name: line.cost for line in by_seed[0]}, sets)


def _write_dumps(folder: Path, sets: Sequence[StudyRows], lines: Sequence[Line], loss: str) -> DumpsBySetting:
    """Write the dumps that the table was made from. A line with its own predictions gets a subfolder."""
    paths: DumpsBySetting = {}
    for number, rows in enumerate(sets):
        paths.setdefault(rows.setting, []).append(folder / f"{rows.name}.parquet")
        for line in (lines[0], *(line for line in lines if line.name != line.method)):
            dump, place = line.dumps[number], folder if line is lines[0] else folder / line.name
            dump = replace(dump, provenance=replace(dump.provenance, loss=loss))
            write_dump(place / f"{rows.name}.parquet", DumpStream.of(dump))
    return paths
