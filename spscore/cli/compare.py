import json
from typing import Annotated, Literal, Unpack

from typer import Argument

import spscore
from spscore.cli.messages import show
from spscore.cli.options import MEASURING, UNITS, Gold, Json, TableOptions, method_option, option

THRESHOLD = (
    "Answer the rows whose confidence is at least T. It may be a file from `calibrate --json`. "
    "Give it twice for A's and then B's."
)


class Options(TableOptions, total=False):
    gold: Gold
    method: Annotated[list[str], method_option("The methods to compare", "those in both dumps", one_model=True)]
    threshold: Annotated[list[str], option("T", THRESHOLD, "each dump's own decisions")]
    unit: Annotated[str, option("NAME", UNITS, "the dump's")]
    out: Annotated[str, option("FILE", "Write the rows that flipped to a .csv, .jsonl or .parquet file.")]
    loss: Annotated[
        Literal["error", "f1"], option("error|f1", "With f1, the risk of an answer is 1 - F1.", "A's", MEASURING)
    ]
    auc_rule: Annotated[
        Literal["mean", "trapezoid"], option("mean|trapezoid", "How the area is computed.", "A's", MEASURING)
    ]


def compare(
    a: Annotated[str, Argument(metavar="A", help="The dump or table of scores of the model in use.")],
    b: Annotated[str, Argument(metavar="B", help="That of the candidate, on the same rows.")],
    as_json: Json = False,
    **options: Unpack[Options],
) -> int:
    """Compare two models on the same rows, and say which to ship.

    Examples:
        spscore compare old.parquet new.parquet
        spscore compare old.csv new.csv --threshold 0.9 --out flipped.csv
    """
    from spscore.gate.comparison_text import comparison_text

    comparison = spscore.compare(a=a, b=b, **options)
    show(json.dumps(comparison.to_dict()) if as_json else comparison_text(comparison))
    return 0
