"""The `spscore` command."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from typer.core import TyperGroup

from spscore.cli import calibrate, check, compare, doctor, eval, export, finetune, report, sample, score, study
from spscore.cli.command import add_command
from spscore.cli.help import PanelHelp
from spscore.cli.messages import exit_status_of, show
from spscore.options import verbs
from spscore.options.declaration import Options
from spscore.version import __version__

COMMANDS: list[tuple[Callable[..., int], type[Options]]] = [
    (export.export, verbs.ExportOptions),
    (score.score, verbs.ScoreOptions),
    (sample.sample, verbs.SampleOptions),
    (calibrate.calibrate, verbs.CalibrateOptions),
    (eval.eval, verbs.EvalOptions),
    (compare.compare, verbs.CompareOptions),
    (check.check, verbs.CheckOptions),
    (report.report, verbs.ReportOptions),
    (finetune.finetune, verbs.FinetuneOptions),
    (study.study, verbs.StudyOptions),
    (doctor.doctor, Options),
]
EXAMPLES = """\
    spscore export cross-encoder/nli-MiniLM2-L6-H768
    spscore score data.jsonl --method calib_c
    spscore score --help"""


class _Group(PanelHelp, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group,
    epilog=EXAMPLES,
    context_settings={
        "help_option_names": ["-h", "--help"],
        # These flags default to None, which Typer imports Pydantic to check. A command's help would wait for that.
        "default_map": {"help": False, "install_completion": False, "show_completion": False},
    },
)
for function, group in COMMANDS:
    add_command(app, function, group)


def _print_version(wanted: bool) -> None:
    if wanted:
        show(f"spscore {__version__}")
        raise typer.Exit


@app.callback()
def _spscore(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find out which of a text model's predictions to trust."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, which is by default the process's own, and return its exit status."""
    command = typer.main.get_command(app)
    return exit_status_of(
        lambda: command.main(
            argv, prog_name="spscore", standalone_mode=False, windows_expand_args=False, obj=argv is None
        )
    )
