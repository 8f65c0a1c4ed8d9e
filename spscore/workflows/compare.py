"""`compare`: two models on the same rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spscore.calibration.decisions import threshold_given
from spscore.calibration.from_dumps import deploy_on, with_threshold
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import methods_given
from spscore.gate.compare import compare_dumps, judged_methods
from spscore.gate.comparison import Comparison
from spscore.gate.flips import require_format, write_flips
from spscore.options.declaration import takes
from spscore.options.forms import Threshold, each, is_several, names
from spscore.options.verbs import CompareOptions
from spscore.outputs.paths import check_writable
from spscore.outputs.replacing import protect_files
from spscore.render.result import Result
from spscore.scoring.dumps import measure_options, open_sets, with_shown_columns
from spscore.store.threshold import Rule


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
        protect_files([path], options, options.force)
        check_writable(path)
    asked, reading, rules = methods_given(options.method), ReadOptions.of(options), _thresholds(options.threshold)
    dumps = [deploy_on([one], asked, unit=options.unit)[0] for one in open_sets(sources, reading, same_rows=True)]
    methods = judged_methods(dumps, rules, asked.names)
    dumps = [
        dump if rule is None else with_threshold(dump, rule, [judged])
        for dump, rule, judged in zip(dumps, rules, methods, strict=True)
    ]
    dumps = with_shown_columns(dumps, names(options.keep))
    comparison = compare_dumps(dumps, methods, measure_options(dumps[0], options.loss, options.auc_rule, (), ()))
    if path is None:
        return comparison
    write_flips(path, comparison.flipped, dumps[1])
    return replace(comparison, out=str(path))


def _thresholds(threshold: Threshold | Sequence[Threshold] | None) -> list[float | Rule | None]:
    """Return the threshold of each side."""
    given = list(threshold) if isinstance(threshold, Sequence) and not isinstance(threshold, str) else [threshold]
    if len(given) not in (1, 2):
        raise InputError(f"--threshold takes one threshold for both dumps, or one for each, not {len(given)}.")
    return [threshold_given(one) for one in (given[0], given[-1])]
