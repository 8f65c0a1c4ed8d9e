from typing import Annotated, Unpack

from typer import Option

import spscore
from spscore.cli.options import Dumps, Json, TableOptions, option, split_at_commas
from spscore.cli.printing import print_outcome


class Options(TableOptions, total=False):
    baseline: Annotated[str, option("FILE", "The baseline to compare the dumps with.")]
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
    tolerance: Annotated[float, option("POINTS", "The largest rise in AUC that always passes.", "0.25")]
    strict: Annotated[bool, Option("--strict", help="Also fail a check that is inconclusive.")]
    max_auc: Annotated[float, option("POINTS", "Fail if an AUC is above this.")]
    max_risk: Annotated[float, option("R", "Fail if the risk among the answered rows is above this.")]
    min_coverage: Annotated[float, option("C", "Fail if the share of answered rows is below this.")]
    junit: Annotated[str, option("FILE", "Also write the verdict as JUnit XML.")]
    markdown: Annotated[str, option("FILE", "Also write the verdict as Markdown.")]


def check(dump: Dumps, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Fail if the AUC is worse than a baseline's, or a bound is broken.

    The exit status is 1 if the check fails, and 2 if the dumps cannot be compared with the baseline.

    Examples:
        spscore check artifacts/test.parquet --baseline baseline.json --update
        spscore check artifacts/test.parquet --baseline baseline.json --junit gate.xml
    """
    from spscore.gate.rendering import verdict_text

    verdict = spscore.check(dump=dump, **options)
    print_outcome(verdict, verdict_text, as_json)
    return 0 if verdict.passed else 1
