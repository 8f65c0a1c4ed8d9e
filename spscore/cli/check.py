import logging
from typing import Any

import spscore
from spscore.cli.printing import print_outcome

log = logging.getLogger(__name__)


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
    from spscore.gate.verdict import FAILED

    verdict = spscore.check(**options)
    print_outcome(verdict, verdict_document, as_json)
    # The advice is a note, so that the outcome stays the last line of the standard output.
    compared = verdict.comparisons, verdict.accuracy, verdict.coverage
    is_worse = FAILED in [one.outcome for checks in compared for one in checks]
    if verdict.updated:
        log.info("Next, commit the baseline, and have CI run this command without --update.")
    elif is_worse and options["baseline"].lower().endswith(".json"):
        log.info("If this change is intended, add --update to make it the new baseline.")
    return 0 if verdict.passed else 1
