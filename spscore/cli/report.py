from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli.printing import print_outcome
from spscore.errors import printable

if TYPE_CHECKING:
    from spscore.workflows.report import Report


def report(as_json: bool, **options: Any) -> int:
    """Write one HTML page on the decision and the methods.

    The page needs no network. It says whether the target holds on each set, and shows the curves, the slices and the
    mistakes that were answered. A set without labels is shown beside the held-out rows.

    Examples:
        spscore report artifacts/test.parquet artifacts/week.parquet --by tier
        spscore report iid.parquet --ood news.parquet chat.parquet --adv hard.parquet
    """
    print_outcome(spscore.report(**options), _text, as_json)
    return 0


def _text(written: "Report") -> str:
    headline, *findings = written.verdict
    paths = [f"written to {path}" for path in (*written.figures, written.out)]
    lines = [headline, *written.decision, *findings, *paths]
    return "\n".join(map(printable, lines))
