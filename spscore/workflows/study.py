"""`study`: every method on every set, for every model of a study file: the paper's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spscore.arguments import PathLike
from spscore.calibration.in_run import recording_for
from spscore.engine.devices import choose_device
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.metrics.summary import confidence_of
from spscore.scoring.options import RunOptions
from spscore.scoring.outputs import check_writable
from spscore.scoring.scorer import Scorer
from spscore.store.atomic import write_bytes
from spscore.store.dump_file import write_dump
from spscore.store.dump_stream import DumpStream
from spscore.studies.figures import Figure, Ranked, RankedSet, study_figures
from spscore.studies.plan import Plan, Published, Subject, plan_study
from spscore.studies.rows import StudyRows, sets_in
from spscore.studies.study_file import SETTINGS
from spscore.studies.tables import study_csv, study_latex, study_markdown
from spscore.studies.trials import Line, run_trial
from spscore.workflows.report import report

TABLES = {"table.md": study_markdown, "table.csv": study_csv, "table.tex": study_latex}


@dataclass(frozen=True)
class Study:
    figures: tuple[Figure, ...]
    out: str
    tables: tuple[str, ...]
    reports: tuple[str, ...]


def study(
    file: PathLike,
    *,
    out: PathLike | None = None,
    data: PathLike | None = None,
    method: MethodArgument = None,
    dry_run: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> Study:
    """Trains, exports and scores what the study `file` asks for and `out` lacks, and writes the tables there.

    The study's data files are found from the folder `data`, and `method` adds to its methods.
    With `dry_run`, everything is checked and nothing run.
    """
    folder = Path("artifacts", "studies", Path(file).stem) if out is None else Path(out)
    choose_device(device)
    running = RunOptions(device=device, threads=threads)
    plan = plan_study(Path(file), None if data is None else Path(data), folder / "work", running, methods_given(method))
    if dry_run:
        return Study((), str(folder), (), ())
    check_writable(folder / "table.md")
    _export_published(plan)
    figures: list[Figure] = []
    reports: list[str] = []
    runs = [[run_trial(plan, trial, one.sets, folder / "work") for trial in one.trials] for one in plan.subjects]
    _clear(folder / "models")
    for subject, trials in zip(plan.subjects, runs, strict=True):
        for scope in trials[0]:
            lines = [trial[scope] for trial in trials]
            figures += _figures(subject, scope, lines, plan.loss)
            reports += [
                _report(folder / "models" / trial.name / scope, sets_in(scope, subject.sets), own, plan.loss)
                for trial, own in zip(subject.trials, lines, strict=True)
            ]
    for name, render in TABLES.items():
        write_bytes(folder / name, render(figures).encode())
    return Study(tuple(figures), str(folder), tuple(str(folder / name) for name in TABLES), tuple(reports))


def _export_published(plan: Plan) -> None:
    """What a graph can do is known only once it is made, which should not wait for hours of training."""
    for trial in (subject.trials[0] for subject in plan.subjects):
        if isinstance(trial.model, Published):
            recording_for(plan.estimators, Scorer(trial.model.bundle(plan.shelf), plan.running))


def _clear(models: Path) -> None:
    """Of an earlier run's outputs, which would pass for this one's."""
    for pattern in ("*/*/**/*.parquet", "*/*/report.html", "*/*/figures/*.png"):
        for path in models.glob(pattern):
            path.unlink()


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


def _report(folder: Path, sets: Sequence[StudyRows], lines: Sequence[Line], loss: str) -> str:
    """Writes the dumps that the table was made of, and their report."""
    paths: dict[str, list[Path]] = {}
    for number, rows in enumerate(sets):
        paths.setdefault(rows.setting, []).append(folder / f"{rows.name}.parquet")
        for line in (lines[0], *(line for line in lines if line.name != line.method)):
            dump, place = line.dumps[number], folder if line is lines[0] else folder / line.name
            dump = replace(dump, provenance=replace(dump.provenance, loss=loss))
            write_dump(place / f"{rows.name}.parquet", DumpStream.of(dump))
    iid, ood, adv = map(paths.get, SETTINGS)
    return report(iid, ood=ood, adv=adv, out=folder / "report.html", figures=folder / "figures").out
