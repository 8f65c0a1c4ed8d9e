"""`check`: the CI gate."""

from pathlib import Path

from spscore.calibration.decisions import threshold_given
from spscore.calibration.from_dumps import deploy_on, with_threshold
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import methods_given
from spscore.gate.baselines import stored_path
from spscore.gate.check import check_dumps
from spscore.gate.rendering import junit_xml, markdown_text
from spscore.gate.verdict import Verdict
from spscore.options.declaration import takes
from spscore.options.forms import each, each_given, is_path, names
from spscore.options.verbs import CheckOptions
from spscore.outputs.paths import check_writable
from spscore.outputs.replacing import OUTPUT_OPTIONS, inputs_of, protect_files, refuse_overwriting
from spscore.render.result import Result
from spscore.scoring.dumps import join_dumps, open_sets
from spscore.store.atomic import write_bytes
from spscore.store.dump import Dump, require_rows


@takes(CheckOptions)
def check(options: CheckOptions) -> Verdict:
    """Check whether selective prediction is worse than a baseline, is past a bound, or has drifted.

    A failed check raises no error. `InputError` is raised if the dumps cannot be compared with the baseline.

    Returns:
        An object whose attributes are the JSON keys of `spscore check`, such as `passed` and `comparisons`. It is false
        if the check failed.

    Example:
        >>> assert spscore.check("artifacts/test.parquet", baseline="baseline.json", max_auc=5)
        >>> assert spscore.check("artifacts/week.parquet", fail_on_drift=True)
        >>> spscore.check("week.parquet", gold="review.xlsx").targets[0].interval
    """
    sources, reading, baseline = each(options.dump, Result), ReadOptions.of(options), options.baseline
    earlier, stored = each_given(options.heldout, Result), stored_path(baseline)
    protect_files([options.junit, options.markdown], options, options.force)
    if options.update and is_path(baseline):
        # A file that is not a baseline is refused when it is read.
        refuse_overwriting(
            [baseline, options.junit, options.markdown], inputs_of(options, (*OUTPUT_OPTIONS, "baseline"))
        )
    if options.update and stored is None:
        raise InputError(
            "--update writes a baseline's JSON file, and --baseline names something else.\nName a new file."
        )
    writers = (options.junit, junit_xml), (options.markdown, markdown_text)
    reports = [(Path(path), render) for path, render in writers if path]
    for path, _ in reports:
        check_writable(path)
    rule = threshold_given(options.threshold)

    def decided(opened: Dump, is_earlier: bool = False) -> Dump:
        if rule is None or (is_earlier and opened.has("abstain")):
            return opened
        return with_threshold(opened, rule, names(options.method))

    reference: Path | Dump | None = stored
    if baseline is not None and stored is None:
        # An earlier dump holds the same rows, so it takes the same labels.
        *opened, earlier_dump = open_sets(
            [*sources, *earlier, baseline], reading, same_rows=len(sources + earlier) == 1
        )
        reference = decided(_in_unit(earlier_dump, options.unit), is_earlier=True)
    else:
        opened = open_sets([*sources, *earlier], reading)
    dumps = [decided(_in_unit(one, options.unit)) for one in opened[: len(sources)]]
    parts = [_in_unit(one, options.unit) for one in opened[len(sources) :]]
    heldout = decided(join_dumps(parts), is_earlier=True) if parts else None
    verdict = check_dumps(dumps, reference, heldout, options)
    for path, render in reports:
        write_bytes(path, render(verdict).encode())
    return verdict


def _in_unit(dump: Dump, unit: str | None) -> Dump:
    """Return a dump as it is, or split it and compute those of its methods that need no fitting."""
    return require_rows(dump) if unit is None else deploy_on([dump], methods_given(None), unit=unit)[0]
