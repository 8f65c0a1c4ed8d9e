from typing import Annotated, Unpack

from typer import Option

import spscore
from spscore.cli.options import UNITS, Dumps, Gold, Json, TableOptions, option, split_at_commas
from spscore.cli.printing import print_outcome


class Options(TableOptions, total=False):
    gold: Gold
    baseline: Annotated[str, option("FILE", "The baseline, or an earlier dump, to compare the dumps with.")]
    update: Annotated[bool, Option("--update", help="Write the baseline from the dumps.")]
    method: Annotated[
        list[str],
        option(
            "A,B",
            "The methods to check, among those that the dumps have.",
            "those in the baseline",
            callback=split_at_commas,
        ),
    ]
    threshold: Annotated[
        str, option("T", "Answer the rows whose confidence is at least T. It may be a file from `calibrate --json`.")
    ]
    unit: Annotated[str, option("NAME", UNITS, "the dump's")]
    tolerance: Annotated[float, option("POINTS", "The largest rise in AUC that always passes.", "0.25")]
    coverage_tolerance: Annotated[float, option("C", "The largest fall in coverage that always passes.", "0.01")]
    strict: Annotated[bool, Option("--strict", help="Also fail on lost coverage, and on an inconclusive check.")]
    max_auc: Annotated[float, option("POINTS", "Fail if an AUC is above this.")]
    max_risk: Annotated[float, option("R", "Fail if the risk among the answered rows is above this.")]
    min_coverage: Annotated[float, option("C", "Fail if the share of answered rows is below this.")]
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="Fail if the confidences have drifted. This needs no labels.")
    ]
    heldout: Annotated[
        list[str], option("DUMP", "The rows to test for drift against.", "those that the threshold was chosen on")
    ]
    junit: Annotated[str, option("FILE", "Also write the verdict as JUnit XML.")]
    markdown: Annotated[str, option("FILE", "Also write the verdict as Markdown.")]


def check(dump: Dumps, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Fail if the AUC is worse than a baseline's, a bound is broken, or the confidences have drifted.

    The exit status is 1 if the check fails, and 2 if the dumps cannot be compared with the baseline.

    Examples:
        spscore check artifacts/test.parquet --baseline baseline.json --update
        spscore check artifacts/test.parquet --baseline baseline.json --junit gate.xml
        spscore check new.parquet --baseline old.parquet --strict
        spscore check week.parquet --fail-on-drift
    """
    from spscore.gate.rendering import verdict_document

    verdict = spscore.check(dump=dump, **options)
    print_outcome(verdict, verdict_document, as_json)
    return 0 if verdict.passed else 1
