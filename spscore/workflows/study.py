"""`study`: every method on every set, for every model of a study file: the paper's tables."""

from dataclasses import dataclass
from pathlib import Path

from spscore.engine.devices import choose_device
from spscore.errors import InputError, listed
from spscore.estimators.methods import methods_given
from spscore.options.declaration import takes
from spscore.options.verbs import StudyOptions
from spscore.outputs.paths import check_writable
from spscore.scoring.options import RunOptions
from spscore.store.atomic import locked, write_bytes
from spscore.studies.figures import Figure
from spscore.studies.grid import DumpsBySetting, run_study
from spscore.studies.plan import plan_study
from spscore.studies.study_file import SETTINGS
from spscore.studies.tables import study_csv, study_latex, study_markdown
from spscore.workflows.report import report

TABLES = {"table.md": study_markdown, "table.csv": study_csv, "table.tex": study_latex}


@dataclass(frozen=True)
class Study:
    figures: tuple[Figure, ...]
    out: str
    tables: tuple[str, ...]
    reports: tuple[str, ...]


@takes(StudyOptions)
def study(options: StudyOptions) -> Study:
    """Measure every method on every set for every model of a study file, and write the tables and reports.

    Only what `out` lacks is trained, exported and scored, so the same call resumes a study that was stopped.

    Returns:
        An object with the `figures` of the tables, the folder `out`, and the paths of the `tables` and `reports`.

    Example:
        >>> done = spscore.study("studies/nli.toml", data="data")
        >>> [(figure.method, figure.set, figure.auc) for figure in done.figures]
    """
    folder = Path("artifacts", "studies", Path(options.file).stem) if options.out is None else Path(options.out)
    running = RunOptions.of(options)
    choose_device(running.device)
    plan = plan_study(
        Path(options.file),
        None if options.data is None else Path(options.data),
        folder / "work",
        running,
        methods_given(options.method),
    )
    if options.dry_run:
        return Study((), str(folder), (), ())
    if not (folder / "work").is_dir() and (taken := [name for name in (*TABLES, "models") if (folder / name).exists()]):
        raise InputError(f"{folder}: holds {listed(taken)}, which no study wrote.\nName another folder with --out.")
    check_writable(folder / "table.md")
    with locked(folder / "work"):
        figures, dumps = run_study(plan, folder)
        reports = tuple(map(_report, dumps, dumps.values()))
        for name, render in TABLES.items():
            write_bytes(folder / name, render(figures).encode())
    return Study(tuple(figures), str(folder), tuple(str(folder / name) for name in TABLES), reports)


def _report(folder: Path, dumps: DumpsBySetting) -> str:
    iid, ood, adv = map(dumps.get, SETTINGS)
    return report(iid, ood=ood, adv=adv, out=folder / "report.html", figures=folder / "figures").out
