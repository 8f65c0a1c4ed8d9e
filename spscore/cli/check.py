import argparse
from typing import Any

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_outcome

SUMMARY = "fail when selective prediction got worse than a baseline, or is past a bound"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_dumps(parser)
    add("--baseline", metavar="FILE", help="what to compare with")
    add("--update", action="store_true", help="write the baseline from the dumps")
    flags.add_method(parser, "default: those in the baseline")
    add("--tolerance", metavar="POINTS", type=float, help="a rise in AUC that is let pass (default: 0.25)")
    add("--max-auc", metavar="POINTS", type=float, help="fail above this AUC")
    add("--max-risk", metavar="R", type=float, help="fail above this risk among the rows not abstained on")
    add("--min-coverage", metavar="C", type=float, help="fail below this share of rows not abstained on")
    add("--junit", metavar="FILE", help="also write JUnit XML")
    add("--markdown", metavar="FILE", help="also write Markdown")
    flags.add_json(parser)
    flags.add_reading(parser, scores=True)


def run(as_json: bool = False, **arguments: Any) -> int:
    from spscore.gate.rendering import verdict_text

    verdict = spscore.check(**arguments)
    print_outcome(verdict, verdict_text, as_json)
    return 0 if verdict.passed else 1
