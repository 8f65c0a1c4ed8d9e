import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_json
from spscore.errors import counted

SUMMARY = "fit estimators on held-out rows, and store them in the bundle"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("heldout", metavar="HELDOUT", nargs="+", help="labelled files, or their dumps")
    flags.add_model(parser)
    flags.add_method(parser, "the calib methods are fitted")
    flags.add_json(parser)
    flags.add_reading(parser)
    flags.add_running(parser)


def run(as_json: bool = False, **arguments: Any) -> int:
    done = spscore.calibrate(**arguments)
    if as_json:
        print_json(done)
    else:
        rows = f"{counted(done.labelled, 'labelled row')} with {counted(done.mistakes, 'mistake')}"
        print(f"fitted {', '.join(done.fitted)} on {rows}; stored in {done.model}")
    return 0
