"""`study`: every method on every set, for every model of a study file: the paper's tables."""

from dataclasses import dataclass
from pathlib import Path

from spscore.arguments import PathLike
from spscore.engine.devices import choose_device
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.outputs.paths import check_writable
from spscore.scoring.options import split_options
from spscore.store.atomic import write_bytes
from spscore.store.lock import locked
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
    """Measure every method on every set for every model of a study file, and write the tables and reports.

    Only what `out` lacks is trained, exported and scored, so the same call resumes a study that was stopped.

    Args:
        file: The study's TOML file.
        out: The folder for the tables, the reports and the work that is kept. The default is
            "artifacts/studies/<stem>".
        data: The folder that the study's data files are in. The default is the study's own `data`.
        method: Methods to add to the study's, as a list or as "a,b". One may be your own class, an instance of it, or
            "file.py:Class".
        dry_run: Check the study and read all its files, but run no model.
        device: "cpu", "cuda", "cuda:N" for one GPU of several, or the default, "auto", which takes CUDA if it works.
        threads: The number of CPU threads for the model. The default is one per core.

    Returns:
        An object with the `figures` of the tables, the folder `out`, and the paths of the `tables` and `reports`.

    Example:
        >>> done = spscore.study("studies/nli.toml", data="data")
        >>> [(figure.method, figure.set, figure.auc) for figure in done.figures]
    """
    folder = Path("artifacts", "studies", Path(file).stem) if out is None else Path(out)
    _, running = split_options({"device": device, "threads": threads})
    choose_device(running.device)
    plan = plan_study(Path(file), None if data is None else Path(data), folder / "work", running, methods_given(method))
    if dry_run:
        return Study((), str(folder), (), ())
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
