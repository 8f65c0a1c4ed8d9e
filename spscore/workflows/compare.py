"""`compare`: two models on the same rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from spscore.arguments import Gold, PathLike, Rows, each, is_several
from spscore.calibration.deciding import Threshold, threshold_given, with_threshold
from spscore.calibration.from_dumps import measure_options, with_methods
from spscore.errors import InputError
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.gate.compare import compare_dumps, judged_methods
from spscore.gate.comparison import Comparison
from spscore.gate.flips import require_format, write_flips
from spscore.metrics.result import Result
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.scoring.options import TableOptions, table_options, with_shared_options


@with_shared_options
def compare(
    a: PathLike | Result | Rows,
    b: PathLike | Result | Rows,
    *,
    method: MethodArgument = None,
    threshold: Threshold | Sequence[Threshold] | None = None,
    unit: str | None = None,
    out: PathLike | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    gold: Gold | None = None,
    **options: Unpack[TableOptions],
) -> Comparison:
    """Compare two models' scores on the same rows, and say which to ship.

    Args:
        a: The model in use: a dump's path, a result of `score`, or a table of scores made elsewhere (a path or rows).
        b: The candidate, in any of those forms.
        method: The methods to compare, as `eval` takes them. The default is those that both dumps have.
        threshold: Answer the rows whose confidence is at least this number, in place of the dumps' own decisions. It
            may also be what `calibrate` returned, or a file that holds its JSON. A pair gives one to each dump.
        unit: "entity" or "label" gives each part of a prediction a row of its own. The default is the dump's unit.
        out: A .csv, .jsonl or .parquet file to write the rows that flipped to.
        loss: "error", or "f1" to count 1 − F1 as the risk of an extracted answer. The default is that of `a`.
        auc_rule: "mean" or "trapezoid". The default is that of `a`.
        gold: Gold answers or verdicts, to join by id to a log or a table of scores: files, rows, or a dict by id.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.

    Returns:
        An object whose attributes are the JSON keys of `spscore compare`. `ship` is "A", "B", or None if the rows
        cannot tell. `auc`, `accuracy`, `coverage` and `risk` each have a `change` and its `interval`. `flipped` is an
        Arrow table of the rows that flipped.

    Example:
        >>> comparison = spscore.compare("old.parquet", "new.parquet", threshold=0.9)
        >>> comparison.ship, comparison.risk.interval, comparison.flipped.to_pandas()
    """
    if is_several(a, Result) or is_several(b, Result):
        raise InputError("`compare` takes one dump on each side, not a list of them.")
    sources, path = [*each(a), *each(b)], None if out is None else Path(out)
    if path:
        require_format(path)
        refuse_overwriting([path], [*sources, *each(gold)])
        check_writable(path)
    given = list(threshold) if isinstance(threshold, Sequence) and not isinstance(threshold, str) else [threshold]
    if len(given) not in (1, 2):
        raise InputError(f"--threshold takes one threshold for both dumps, or one for each, not {len(given)}.")
    rules = [threshold_given(one) for one in (given[0], given[-1])]
    asked, reading = methods_given(method), table_options(options, gold)
    dumps = [with_methods([source], asked, None, None, reading, unit=unit)[0] for source in sources]
    methods = judged_methods(dumps, rules, asked.names)
    dumps = [
        dump if rule is None else with_threshold(dump, rule, [judged])
        for dump, rule, judged in zip(dumps, rules, methods, strict=True)
    ]
    comparison = compare_dumps(dumps, methods, measure_options(dumps[0], loss, auc_rule, (), ()))
    if path is None:
        return comparison
    write_flips(path, comparison.flipped, dumps[1])
    return replace(comparison, out=str(path))
