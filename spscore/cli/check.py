from typing import Any

import spscore
from spscore.cli.printing import print_outcome


def check(as_json: bool, **options: Any) -> int:
    """Fail if a model is worse than a baseline, a target or a bound is broken, or the confidences have drifted.

    The exit status is 1 if a check fails or cannot tell, and 2 if the dumps cannot be compared with the baseline.

    Examples:
        spscore check artifacts/test.parquet --baseline baseline.json --update
        spscore check artifacts/test.parquet --baseline baseline.json --junit gate.xml
        spscore check new.parquet --baseline old.parquet --no-strict
        spscore check week.parquet --fail-on-drift
        spscore check week.parquet --gold review.xlsx
    """
    from spscore.gate.rendering import verdict_document

    verdict = spscore.check(**options)
    print_outcome(verdict, verdict_document, as_json)
    return 0 if verdict.passed else 1
