import argparse
from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.workflows.study import Study

SUMMARY = "compare every method on IID, OOD and ADV sets, training and scoring only what is missing"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="STUDY.toml", help="the models, sets and methods; see docs/study.md")
    add(
        "--out", metavar="DIR", help="for the tables, the reports and the work kept (default: artifacts/studies/<stem>)"
    )
    add("--data", metavar="DIR", help="the folder that the study's files are in (default: as the study says)")
    flags.add_method(parser, "beside the study's own")
    add("--dry-run", action="store_true", help="check the study and all its files, and run no model")
    flags.add_json(parser)
    flags.add_device(parser.add_argument_group("running the model"))


def run(as_json: bool = False, **arguments: Any) -> int:
    print_outcome(spscore.study(**arguments), _text, as_json)
    return 0


def _text(done: "Study") -> str:
    from spscore.studies.tables import study_text

    if not done.figures:
        return "The study and its files have no mistake that can be found without running a model."
    return "\n".join([study_text(done.figures), "", *(f"wrote {path}" for path in (*done.tables, *done.reports))])
