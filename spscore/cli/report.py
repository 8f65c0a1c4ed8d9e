from typing import TYPE_CHECKING, Any

import spscore
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.workflows.report import Report


def report(as_json: bool, **options: Any) -> int:
    """Write one HTML page on the decision and the methods.

    The page needs no network. It says whether the target holds on each set, and shows the curves, the slices and the
    mistakes that were answered. A set without labels is shown beside the held-out rows.

    Examples:
        spscore report artifacts/test.parquet artifacts/week.parquet --by tier
        spscore report iid.parquet --ood news.parquet chat.parquet --adv hard.parquet
    """
    print_outcome(spscore.report(**options), _document, as_json)
    return 0


def _document(written: "Report") -> "Document":
    from spscore.render.document import Paragraph

    headline, *findings = written.verdict
    paths = [f"written to {path}" for path in written.figures]
    paths += [f"written to {written.out}. Open it in a browser"]
    return [Paragraph(line) for line in (headline, *written.decision, *findings, *paths)]
