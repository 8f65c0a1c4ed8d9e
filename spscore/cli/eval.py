import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_results

SUMMARY = "apply estimators to dumps and measure them, without running a model"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_dumps(parser)
    flags.add_estimating(parser)
    flags.add_json(parser)
    flags.add_measuring(parser)
    flags.add_reading(parser, scores=True)


def run(as_json: bool = False, **arguments: Any) -> int:
    print_results(spscore.eval(**arguments), as_json)
    return 0
