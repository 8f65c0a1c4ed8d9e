"""`compare`: two models on the same rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from spscore.arguments import Gold, PathLike, Rows, each, is_several
from spscore.calibration.decisions import Threshold
from spscore.errors import InputError
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.gate.changes import Changes
from spscore.gate.comparison import BY_EXAMPLE, A, B, Comparison, Side
from spscore.gate.flips import find_flips, require_format, write_flips
from spscore.gate.matching import match_rows
from spscore.gate.outcomes import fitted_on
from spscore.gate.own_rows import have_own_rows, on_all_rows
from spscore.gate.shipping import choose
from spscore.gate.sides import open_sides
from spscore.metrics.decisions import Decisions
from spscore.metrics.result import Result
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.scoring.dumps import measure_options
from spscore.scoring.options import TableOptions, table_options, with_shared_options
from spscore.store.dump import Dump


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
    whole, methods = open_sides(sources, methods_given(method), threshold, table_options(options, gold), unit)
    if have_own_rows(*whole):
        dumps, paired_by = whole, BY_EXAMPLE
        side_by_side, shared_rows = on_all_rows(dumps)
    else:
        match = match_rows(*whole)
        dumps = side_by_side = [whole[0].take(match.first), whole[1].take(match.second)]
        paired_by, shared_rows = match.paired_by, len(match.first)
    measuring = measure_options(dumps[0], loss, auc_rule, (), ())
    sides = [_side(*side, measuring.loss, shared_rows) for side in zip(whole, dumps, methods, strict=True)]

    changes = Changes(dumps, measuring)
    measures = {
        "auc": changes.auc(methods),
        "accuracy": changes.accuracy(),
        "recall": changes.recall(),
        "coverage": changes.coverage(),
        "risk": changes.risk(),
        "cost": changes.cost(),
    }
    shared = [name for name in dumps[0].methods if name in dumps[1].methods]
    measured = {name: change for name, change in measures.items() if change}
    ship, reason = choose({A: sides[0], B: sides[1]}, measured, changes.groups.count)
    flips, flipped = find_flips(side_by_side, methods)
    if path:
        write_flips(path, flipped, dumps[1])
    return Comparison(
        ship=ship,
        reason=reason,
        a=sides[0],
        b=sides[1],
        paired_by=paired_by,
        rows=len(side_by_side[0]),
        labelled=int(side_by_side[0].labelled.sum()),
        groups=changes.groups.count,
        loss=measuring.loss,
        **measures,
        methods={name: change for name in shared if (change := changes.auc([name, name]))},
        flips=flips,
        out=str(path) if path else None,
        flipped=flipped,
    )


def _side(whole: Dump, paired: Dump, method: str, loss: str, shared_rows: int) -> Side:
    return Side(
        source=whole.name,
        signature=whole.provenance.signature,
        method=method,
        fitted_on=fitted_on(whole, method),
        rows=len(whole),
        unpaired=len(whole) - shared_rows,
        answered=Decisions(paired, loss).answered(),
    )
