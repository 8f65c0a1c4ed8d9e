import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_outcome
from spscore.errors import printable

SUMMARY = "write one offline HTML page: the verdict, curves, working points and the worst mistakes"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_dumps(parser, "*")
    add("--out", metavar="X.html", help="the page (default: artifacts/report.html)")
    add("--ood", metavar="DUMP", nargs="+", action="extend", help="out-of-domain sets; the first dumps are then IID")
    add("--adv", metavar="DUMP", nargs="+", action="extend", help="adversarial sets")
    add("--by", metavar="A,B", type=flags.commas, action="extend", help="kept columns to slice by")
    add("--figures", metavar="DIR", help="also write each plot to this folder")
    add("--figure-format", choices=("png", "svg"), help="for --figures (default: png)")
    flags.add_estimating(parser)
    flags.add_json(parser)
    flags.add_measuring(parser)
    flags.add_reading(parser, scores=True)


def run(as_json: bool = False, **arguments: Any) -> int:
    def text(done: Any) -> str:
        return "\n".join(map(printable, [*done.verdict, *(f"written to {path}" for path in (*done.figures, done.out))]))

    print_outcome(spscore.report(**arguments), text, as_json)
    return 0
