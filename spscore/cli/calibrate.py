from typing import Annotated, Unpack

from typer import Argument

import spscore
from spscore.cli.options import (
    CalibTBase,
    Gold,
    Json,
    Model,
    ReadingOptions,
    RunningOptions,
    TaskOptions,
    method_option,
    option,
)
from spscore.cli.printing import print_outcome

Files = Annotated[list[str], Argument(metavar="HELDOUT...", help="Labelled files, their dumps, or tables of scores.")]


class Options(TaskOptions, ReadingOptions, RunningOptions, total=False):
    gold: Gold
    model: Model
    method: Annotated[
        list[str], method_option("The methods to fit or choose from", "maxprob", custom=False, one_model=True)
    ]
    target_risk: Annotated[float, option("R", "Store the threshold that answers the most rows at a risk of at most R.")]
    delta: Annotated[float, option("D", "The probability that the guarantee on the risk may fail.", "0.05")]
    target_coverage: Annotated[float, option("C", "Store the threshold that answers this share of the rows.")]
    per: Annotated[str, option("COLUMN", "Set a threshold for each value of this column, or for each prediction.")]
    cost_wrong: Annotated[float, option("COST", "The cost of a wrong answer. The cheapest threshold is stored.")]
    cost_review: Annotated[float, option("COST", "The cost of reviewing a row, in the same unit.")]
    calib_t_base: CalibTBase


def calibrate(heldout: Files, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Fit methods and a threshold on held-out rows.

    They are stored in the bundle, and `spscore score` then uses them. Of several methods, the best is deployed.
    The exit status is 1 if no threshold meets the target.

    Examples:
        spscore calibrate dev.jsonl --method calib_c
        spscore calibrate dev.jsonl --method auto --target-risk 0.05
        spscore calibrate dev.jsonl --target-risk 0.02 --per prediction
        spscore calibrate dev.jsonl --cost-wrong 10 --cost-review 1
    """
    from spscore.render.calibrated import calibrated_document

    calibrated = spscore.calibrate(heldout=heldout, **options)
    print_outcome(calibrated, calibrated_document, as_json)
    return 0 if calibrated.met else 1
