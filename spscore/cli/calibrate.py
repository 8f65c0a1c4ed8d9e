import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_outcome

SUMMARY = "fit estimators and a threshold on held-out rows, and store them in the bundle"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "heldout", metavar="HELDOUT", nargs="+", help="labelled files, their dumps, or tables of scores"
    )
    flags.add_model(parser)
    flags.add_method(parser, "default: maxprob; of several, the best is deployed")
    add = parser.add_argument
    add("--target-risk", metavar="R", type=float, help="store the threshold with the most coverage under this risk")
    add("--delta", metavar="D", type=float, help="the chance that the guarantee may fail (default: 0.05)")
    add("--target-coverage", metavar="C", type=float, help="store the threshold that answers this share of rows")
    flags.add_calib_t_base(parser)
    flags.add_json(parser)
    flags.add_reading(parser)
    flags.add_running(parser)


def run(as_json: bool = False, **arguments: Any) -> int:
    from spscore.cli.text.calibrated import calibrated_text

    done = spscore.calibrate(**arguments)
    print_outcome(done, calibrated_text, as_json)
    return 0 if done.met else 1
