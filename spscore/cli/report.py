from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from typer import Argument

import spscore
from spscore.cli.options import EvalOptions, Json, option
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.workflows.report import Report


class Options(EvalOptions, total=False):
    dump: Annotated[list[str], Argument(metavar="[DUMP...]", help="Dumps from `spscore score`, or tables of scores.")]
    out: Annotated[str, option("FILE", "The HTML page to write.", "artifacts/report.html")]
    ood: Annotated[list[str], option("DUMP...", "Out-of-domain sets. The dumps that are named first are then IID.")]
    adv: Annotated[list[str], option("DUMP...", "Adversarial sets.")]
    figures: Annotated[str, option("DIR", "Also write each plot to this folder.")]
    figure_format: Annotated[Literal["png", "svg"], option("png|svg", "The format of those plots.", "png")]


def report(as_json: Json = False, **options: Unpack[Options]) -> int:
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
    paths = [f"written to {path}" for path in (*written.figures, written.out)]
    return [Paragraph(line) for line in (headline, *written.decision, *findings, *paths)]
