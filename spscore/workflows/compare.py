"""`compare`: two models on the same rows."""

from pathlib import Path

from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import methods_given
from spscore.gate.changes import Changes
from spscore.gate.comparison import BY_EXAMPLE, A, B, Comparison, Side
from spscore.gate.flips import find_flips, require_format, write_flips
from spscore.gate.matching import match_rows
from spscore.gate.outcomes import fitted_on
from spscore.gate.own_rows import have_own_rows, on_all_rows
from spscore.gate.shipping import choose
from spscore.gate.sides import open_sides
from spscore.metrics.decisions import Decisions
from spscore.options.declaration import takes
from spscore.options.forms import each, is_several
from spscore.options.verbs import CompareOptions
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.render.result import Result
from spscore.scoring.dumps import measure_options
from spscore.store.dump import Dump


@takes(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Compare two models' scores on the same rows, and say which to ship.

    Returns:
        An object whose attributes are the JSON keys of `spscore compare`. `ship` is "A", "B", or None if the rows
        cannot tell. `auc`, `accuracy`, `coverage` and `risk` each have a `change` and its `interval`. `flipped` is an
        Arrow table of the rows that flipped.

    Example:
        >>> comparison = spscore.compare("old.parquet", "new.parquet", threshold=0.9)
        >>> comparison.ship, comparison.risk.interval, comparison.flipped.to_pandas()
    """
    if is_several(options.a, Result) or is_several(options.b, Result):
        raise InputError("`compare` takes one dump on each side, not a list of them.")
    sources, path = [*each(options.a), *each(options.b)], None if options.out is None else Path(options.out)
    if path:
        require_format(path)
        refuse_overwriting([path], [*sources, *each(options.gold)])
        check_writable(path)
    whole, methods = open_sides(
        sources, methods_given(options.method), options.threshold, ReadOptions.of(options), options.unit
    )
    if have_own_rows(*whole):
        dumps, paired_by = whole, BY_EXAMPLE
        side_by_side, shared_rows = on_all_rows(dumps)
    else:
        match = match_rows(*whole)
        dumps = side_by_side = [whole[0].take(match.first), whole[1].take(match.second)]
        paired_by, shared_rows = match.paired_by, len(match.first)
    measuring = measure_options(dumps[0], options.loss, options.auc_rule, (), ())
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
