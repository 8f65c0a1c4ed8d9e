from typing import Annotated, Unpack

import spscore
from spscore.cli.options import Dumps, EvalOptions, Json, Sort, Top, option
from spscore.cli.printing import print_results


class Options(EvalOptions, total=False):
    out: Annotated[str, option("FILE", "Write the rows and their decisions to a .parquet, .csv, .jsonl or .xlsx file.")]
    sort: Sort
    top: Top


def eval(dump: Dumps, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Measure dumps, or scores made elsewhere, without running a model.

    Examples:
        spscore eval artifacts/test.parquet --method calib_c --heldout artifacts/dev.parquet
        spscore eval artifacts/test.parquet --threshold 0.9 --by tier,label
        spscore eval scores.csv --columns confidence=score,correct=is_right
        spscore eval batch_output.jsonl --gold answers.csv
        spscore eval scores.csv --threshold rule.json --sort confidence --out review.xlsx
    """
    print_results(spscore.eval(dump=dump, **options), as_json)
    return 0
