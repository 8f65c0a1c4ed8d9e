"""`check`: the CI gate."""

from collections.abc import Sequence
from pathlib import Path

from spscore.calibration.decisions import threshold_given
from spscore.calibration.from_dumps import deploy_on, with_threshold
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import asked_methods, methods_given
from spscore.gate.baselines import compare_with_baseline, require_methods, update_baseline
from spscore.gate.bounds import Bounds
from spscore.gate.coverage import compare_coverage
from spscore.gate.drift import check_drift
from spscore.gate.outcomes import passes, worst
from spscore.gate.own_rows import compare_recall
from spscore.gate.reference import pair_with_dump, pair_with_stored, stored_path
from spscore.gate.rendering import junit_xml, markdown_text
from spscore.gate.verdict import AucCheck, CoverageCheck, DriftCheck, RecallCheck, Unchecked, Verdict
from spscore.options.declaration import takes
from spscore.options.forms import each, is_path, names
from spscore.options.verbs import CheckOptions
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.render.result import Result
from spscore.scoring.dumps import join_dumps, open_dump, set_names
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
    """
    limits = Bounds(options.max_auc, options.max_risk, options.min_coverage)
    sources, reading = each(options.dump, Result), ReadOptions.of(options)
    earlier, stored = [] if options.heldout is None else each(options.heldout, Result), stored_path(options.baseline)
    refuse_overwriting([options.junit, options.markdown], [*sources, *earlier, options.baseline, options.threshold])
    refuse_overwriting(
        [options.baseline if options.update and is_path(options.baseline) else None],
        [*sources, *earlier, options.threshold],
    )
    if options.update and stored is None:
        raise InputError(
            "--update writes a baseline's JSON file, and --baseline names something else.\nName a new file."
        )
    rule = threshold_given(options.threshold)

    def decided(opened: Dump, is_earlier: bool = False) -> Dump:
        if rule is None or (is_earlier and opened.has("abstain")):
            return opened
        return with_threshold(opened, rule, names(options.method))

    dumps = [decided(_open(source, reading, options.unit)) for source in sources]
    whole = dict(zip(set_names(dumps), dumps, strict=True))
    sets = {name: _with_only(opened, names(options.method)) for name, opened in whole.items()}
    reports = [
        (Path(path), render) for path, render in ((options.junit, junit_xml), (options.markdown, markdown_text)) if path
    ]
    for path, _ in reports:
        check_writable(path)

    bounds = tuple(bound for name, opened in sets.items() for bound in limits.check(name, opened, options.strict))
    drift: tuple[DriftCheck, ...] = ()
    if options.fail_on_drift:
        reference = (
            decided(join_dumps([_open(part, reading, options.unit) for part in earlier]), is_earlier=True)
            if earlier
            else None
        )
        drift = tuple(
            check_drift(name, opened, reference, names(options.method), options.strict)
            for name, opened in whole.items()
        )
    comparisons: tuple[AucCheck, ...] = ()
    coverage: tuple[CoverageCheck, ...] = ()
    recall: tuple[RecallCheck, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    if options.baseline is not None and not options.update:
        pairings, known = (
            pair_with_stored(sets, stored)
            if stored
            else pair_with_dump(sets, decided(_open(options.baseline, reading, options.unit), is_earlier=True))
        )
        comparisons, unchecked = compare_with_baseline(
            sets, pairings, known, options.tolerance, not names(options.method), options.strict
        )
        coverage, undecided = compare_coverage(sets, pairings, options.coverage_tolerance, options.strict)
        unchecked += undecided
        recall = compare_recall(sets, pairings, options.coverage_tolerance, options.strict)
    outcome = worst(one.outcome for checks in (comparisons, coverage, recall, bounds, drift) for one in checks)
    passed = passes(outcome, options.strict)
    updated = update_baseline(sets, stored) if stored and options.update and passed else None
    verdict = Verdict(
        passed=passed,
        outcome=outcome,
        tolerance=options.tolerance,
        comparisons=comparisons,
        coverage=coverage,
        recall=recall,
        bounds=bounds,
        drift=drift,
        unchecked=unchecked,
        updated=updated,
    )
    for path, render in reports:
        write_bytes(path, render(verdict).encode())
    return verdict


def _with_only(dump: Dump, methods: Sequence[str]) -> Dump:
    """Keep only the methods to check. The gate judges a dump's confidences, and computes none itself."""
    asked = asked_methods(dump.methods, methods)
    require_methods(dump, asked, "--method names")
    return dump.only_methods(asked)


def _open(source: object, reading: ReadOptions, unit: str | None) -> Dump:
    """Open a dump as it is, or split it and compute those of its methods that need no fitting."""
    dump = open_dump(source, reading)
    return require_rows(dump) if unit is None else deploy_on([dump], methods_given(None), unit=unit)[0]
