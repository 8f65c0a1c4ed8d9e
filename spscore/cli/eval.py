from typing import Any

import spscore
from spscore.cli.printing import print_results


def eval(as_json: bool, verbose: bool, **options: Any) -> int:
    """Measure dumps, or scores made elsewhere, without running a model.

    Examples:
        spscore eval artifacts/test.parquet --method calib_c --heldout artifacts/dev.parquet
        spscore eval artifacts/test.parquet --threshold 0.9 --by tier,label
        spscore eval scores.csv --columns confidence=score,correct=is_right
        spscore eval batch_output.jsonl --gold answers.csv
        spscore eval scores.csv --threshold rule.json --sort confidence --out review.xlsx
    """
    print_results(spscore.eval(**options), options, as_json, verbose)
    return 0
