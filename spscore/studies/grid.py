"""Running a whole study: its trials, their dumps on disk, and the figures of its tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spscore.calibration.in_run import recording_for
from spscore.metrics.figures import confidence_of
from spscore.scoring.scorer import Scorer
from spscore.store.dump_file import write_dump
from spscore.store.dump_stream import DumpStream
from spscore.studies.figures import Figure, Ranked, RankedSet, study_figures
from spscore.studies.plan import Plan, Published, Subject
from spscore.studies.rows import StudyRows, sets_in
from spscore.studies.study_file import SETTINGS
from spscore.studies.trials import Line, run_trial

DumpsBySetting = dict[str, list[Path]]


def run_study(plan: Plan, out: Path) -> tuple[list[Figure], dict[Path, DumpsBySetting]]:
    """Run what `out` lacks. Return the figures, and the dumps that were written to each trial's folder."""
    # What a graph can do is known only once it is exported, and finding out should not wait for hours of training.
    for trial in (subject.trials[0] for subject in plan.subjects):
        if isinstance(trial.model, Published):
            running = replace(plan.running, **vars(trial.variant))
            recording_for(plan.estimators, Scorer(trial.model.bundle(plan.cache), running))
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
