import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_results

SUMMARY = "run a model over files, write the dump, and print the AUC where there are labels"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="FILE", nargs="+", help="a dataset file or folder, or - for standard input")
    flags.add_model(parser)
    flags.add_method(parser, "default: the deployed one; maxprob is always included")
    add("--out", metavar="PATH", help="X.parquet, X.csv, X.jsonl or a folder (default: artifacts/<stem>.parquet)")
    add("--heldout", metavar="FILE", action="append", help="labelled rows, or their dump, to fit the methods on")
    add("--keep", metavar="A,B", type=flags.commas, action="extend", help="input columns to carry to the output")
    add(
        "--store",
        metavar="WHAT",
        type=flags.commas,
        action="extend",
        help="samples and hidden record more, minimal less",
    )
    flags.add_calib_t_base(parser)
    add("--ray", metavar="ADDRESS", help="score on the Ray cluster at this address, or auto for this node's")
    flags.add_json(parser)
    flags.add_reading(parser)
    flags.add_running(parser)
    flags.add_measuring(parser)


def run(as_json: bool = False, **arguments: Any) -> int:
    # Ray prints notices, such as that of a dead worker, to standard output, which is for the results alone.
    with redirect_stdout(sys.stderr):
        results = spscore.score(**arguments)
    print_results(results, as_json)
    return 0
