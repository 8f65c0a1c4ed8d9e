from typing import Unpack

import spscore
from spscore.cli.options import Dumps, EvalOptions, Json
from spscore.cli.printing import print_results


def eval(dump: Dumps, as_json: Json = False, **options: Unpack[EvalOptions]) -> int:
    """Measure dumps, or scores made elsewhere, without running a model.

    Examples:
        spscore eval artifacts/test.parquet --method calib_c --heldout artifacts/dev.parquet
        spscore eval artifacts/test.parquet --threshold 0.9 --by tier,label
        spscore eval scores.csv --columns confidence=score,correct=is_right
    """
    print_results(spscore.eval(dump=dump, **options), as_json)
    return 0
