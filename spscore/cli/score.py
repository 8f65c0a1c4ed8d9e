import sys
from contextlib import redirect_stdout
from typing import Any

import spscore
from spscore.cli.printing import print_results


def score(as_json: bool, verbose: bool, **options: Any) -> int:
    """Run a model over files, and give each prediction a confidence.

    The scores of each file are written to a dump. With labels, it prints how often the model is wrong and each
    method's risk-coverage AUC. Without them, it prints the shares of the predictions and the least sure rows.

    Examples:
        spscore score data.jsonl --method calib_c
        spscore score reviews.csv --columns text=Body,label=Tag --out scores.csv
        spscore score tickets.xlsx --keep all --sort confidence --top 3 --out review.xlsx
        spscore score data.jsonl --model small --then large
    """
    # Ray prints notices, such as that of a dead worker, to standard output, which is for the results alone.
    with redirect_stdout(sys.stderr):
        results = spscore.score(**options)
    print_results(results, options, as_json, verbose)
    return 0
