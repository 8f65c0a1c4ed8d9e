from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from typer import Argument

import spscore
from spscore.cli.options import EvalOptions, Json, option
from spscore.cli.printing import print_outcome
from spscore.errors import printable

if TYPE_CHECKING:
    from spscore.workflows.report import Report


class Options(EvalOptions, total=False):
    dump: Annotated[list[str], Argument(metavar="[DUMP...]", help="Dumps from `spscore score`, or tables of scores.")]
    out: Annotated[str, option("FILE", "The HTML page to write.", "artifacts/report.html")]
    ood: Annotated[list[str], option("DUMP...", "Out-of-domain sets. The dumps that are named first are then IID.")]
    adv: Annotated[list[str], option("DUMP...", "Adversarial sets.")]
    figures: Annotated[str, option("DIR", "Also write each plot to this folder.")]
    figure_format: Annotated[Literal["png", "svg"], option("png|svg", "The format of those plots.", "png")]


def report(as_json: Json = False, **options: Unpack[Options]) -> int:
    """Write one HTML page that compares the methods.

    The page needs no network. It shows a verdict, the curves, the working points and the most confident mistakes.

    Examples:
        spscore report artifacts/test.parquet
        spscore report iid.parquet --ood news.parquet chat.parquet --adv hard.parquet
    """
    print_outcome(spscore.report(**options), _text, as_json)
    return 0


def _text(written: "Report") -> str:
    lines = [*written.verdict, *(f"written to {path}" for path in (*written.figures, written.out))]
    return "\n".join(map(printable, lines))
