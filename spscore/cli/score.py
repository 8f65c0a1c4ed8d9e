import sys
from contextlib import redirect_stdout
from typing import Annotated, Unpack

from typer import Argument

import spscore
from spscore.cli.options import (
    CalibTBase,
    Json,
    MeasuringOptions,
    Model,
    ReadingOptions,
    RunningOptions,
    Sort,
    TaskOptions,
    Top,
    method_option,
    option,
    split_at_commas,
)
from spscore.cli.printing import print_results

Files = Annotated[list[str], Argument(metavar="FILE...", help="Dataset files or folders, or - for standard input.")]
STORE = "samples also records every dropout pass, and hidden the hidden states. minimal records only the results."


class Options(TaskOptions, ReadingOptions, RunningOptions, MeasuringOptions, total=False):
    model: Model
    method: Annotated[
        list[str], method_option("The methods to apply", "the deployed one; maxprob is always added", one_model=True)
    ]
    out: Annotated[
        str, option("PATH", "A .parquet, .csv, .jsonl or .xlsx file, or a folder.", "artifacts/<stem>.parquet")
    ]
    heldout: Annotated[list[str], option("FILE", "Labelled rows, or their dump, to fit the methods on.")]
    keep: Annotated[list[str], option("A,B", "Input columns to copy to the output, or all.", callback=split_at_commas)]
    sort: Sort
    top: Top
    store: Annotated[
        list[str],
        option("WHAT", STORE, callback=split_at_commas, autocompletion=lambda: ["samples", "hidden", "minimal"]),
    ]
    calib_t_base: CalibTBase
    ray: Annotated[str, option("ADDRESS", "Score on the Ray cluster at this address. auto finds this node's cluster.")]


def score(data: Files, as_json: Json = False, **options: Unpack[Options]) -> int:
    """Run a model over files, and give each prediction a confidence.

    The scores of each file are written to a dump. If the rows have labels, the risk-coverage AUC is printed.

    Examples:
        spscore score data.jsonl --method calib_c
        spscore score reviews.csv --columns text=Body,label=Tag --out scores.csv
        spscore score tickets.xlsx --keep all --sort confidence --top 3 --out review.xlsx
    """
    # Ray prints notices, such as that of a dead worker, to standard output, which is for the results alone.
    with redirect_stdout(sys.stderr):
        results = spscore.score(data=data, **options)
    print_results(results, as_json)
    return 0
