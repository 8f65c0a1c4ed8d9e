import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_results

SUMMARY = "apply estimators to dumps and measure them, without running a model"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dump", metavar="DUMP", nargs="+", help="a Parquet file written by `spscore score`")
    flags.add_method(parser, "default: those in the dump")
    parser.add_argument("--heldout", metavar="DUMP", action="append", help="a dump to fit the methods on")
    parser.add_argument("--model", metavar="DIR", help="a bundle to take calibrators from")
    flags.add_json(parser)
    flags.add_measuring(parser)


def run(as_json: bool = False, **arguments: Any) -> int:
    print_results(spscore.eval(**arguments), as_json)
    return 0
