"""`check`: the CI gate."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, each, names
from spscore.calibration.dumps import Dumps, open_dump, require_labelled, set_names
from spscore.errors import InputError
from spscore.estimators.methods import asked_methods
from spscore.gate.baselines import compare_with_baseline, require_methods, update_baseline
from spscore.gate.rendering import junit_xml, markdown_text
from spscore.gate.verdict import AucCheck, BoundCheck, Unchecked, Verdict
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.result import Result
from spscore.metrics.summary import answered, measure_part
from spscore.scoring.options import TableOptions, table_options, with_shared_options
from spscore.scoring.outputs import check_writable, refuse_overwriting
from spscore.store.atomic import write_bytes
from spscore.store.dump import Dump


@with_shared_options
def check(
    dump: Dumps,
    *,
    baseline: PathLike | None = None,
    update: bool = False,
    method: Names | None = None,
    tolerance: float = 0.25,
    max_auc: float | None = None,
    max_risk: float | None = None,
    min_coverage: float | None = None,
    junit: PathLike | None = None,
    markdown: PathLike | None = None,
    **options: Unpack[TableOptions],
) -> Verdict:
    """Check whether selective prediction is worse than a baseline, or is past a bound.

    A failed check raises no error. `InputError` is raised if the dumps cannot be compared with the baseline.

    Args:
        dump: A dump's path, a result of `score`, or a table of scores made elsewhere (a path or rows). A list of paths
            or results is checked as several sets.
        baseline: The baseline's JSON file. It is not needed for bounds alone.
        update: Write the baseline instead of comparing with it, unless a bound fails.
        method: The methods to check. The default is all that the baseline has.
        tolerance: The rise in AUC, in points, that is allowed.
        max_auc: The highest AUC, in points, that any checked method may have.
        max_risk: The highest risk that the rows answered under the `abstain` column may have.
        min_coverage: The lowest share of the rows that the `abstain` column may leave answered.
        junit: A file to write the verdict to, as JUnit XML.
        markdown: A file to write the verdict to, as Markdown.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.

    Returns:
        An object whose attributes are the JSON keys of `spscore check`, such as `passed` and `comparisons`. It is false
        if the check failed.

    Example:
        >>> assert spscore.check("artifacts/test.parquet", baseline="baseline.json", max_auc=5)
    """
    limits = {"max_auc": max_auc, "max_risk": max_risk, "min_coverage": min_coverage}
    _check_usage(baseline, update, tolerance, limits)
    sources, reading = each(dump, Result), table_options(options)
    refuse_overwriting([junit, markdown], [*sources, baseline])
    refuse_overwriting([baseline if update else None], sources)
    dumps = [_with_only(open_dump(source, reading), names(method)) for source in sources]
    sets = dict(zip(set_names(dumps), dumps, strict=True))
    reports = [(Path(path), render) for path, render in ((junit, junit_xml), (markdown, markdown_text)) if path]
    for path, _ in reports:
        check_writable(path)

    bounds = tuple(bound for name, opened in sets.items() for bound in _bounds(name, opened, limits))
    comparisons: tuple[AucCheck, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    if baseline is not None and not update:
        comparisons, unchecked = compare_with_baseline(sets, Path(baseline), tolerance, every_method=not names(method))
    passed = all(c.passed for c in comparisons) and all(bound.passed for bound in bounds)
    updated = update_baseline(sets, Path(baseline)) if baseline is not None and update and passed else None
    verdict = Verdict(
        passed=passed, tolerance=tolerance, comparisons=comparisons, bounds=bounds, unchecked=unchecked, updated=updated
    )
    for path, render in reports:
        write_bytes(path, render(verdict).encode())
    return verdict


def _check_usage(baseline: PathLike | None, update: bool, tolerance: float, limits: dict[str, float | None]) -> None:
    if baseline is None and (update or all(limit is None for limit in limits.values())):
        raise InputError("name a baseline with --baseline FILE, or give --max-auc, --max-risk or --min-coverage.")
    for name, limit in {"tolerance": tolerance, **limits}.items():
        most, unit = (100, "points") if name in ("tolerance", "max_auc") else (1, "a share")
        if limit is not None and not 0 <= limit <= most:
            raise InputError(f"--{name.replace('_', '-')} is {unit} from 0 to {most}, not {limit}.")


def _with_only(dump: Dump, methods: Sequence[str]) -> Dump:
    """Keep only the methods to check. The gate judges a dump's confidences, and computes none itself."""
    asked = asked_methods(dump.methods, methods)
    require_methods(dump, asked, "--method names")
    return dump.only_methods(asked)


def _bounds(name: str, dump: Dump, limits: dict[str, float | None]) -> Iterator[BoundCheck]:
    run = dump.provenance
    if (limit := limits["max_auc"]) is not None:
        for method, auc in measure_part(require_labelled(dump), MeasureOptions(run.auc_rule, run.loss)).auc.items():
            yield BoundCheck(set=name, method=method, bound="max_auc", limit=limit, value=auc, passed=auc <= limit)
    for bound in ("max_risk", "min_coverage"):
        if (limit := limits[bound]) is None:
            continue
        if (given := answered(require_labelled(dump) if bound == "max_risk" else dump)) is None:
            raise InputError(
                f"{dump.name}: has no abstain column for --{bound.replace('_', '-')} to judge.\n"
                "Store a threshold with `spscore calibrate HELDOUT --target-risk R`, then score again."
            )
        value = given.risk if bound == "max_risk" else given.coverage
        passed = value is not None and (value <= limit if bound == "max_risk" else value >= limit)
        yield BoundCheck(set=name, method=given.method, bound=bound, limit=limit, value=value, passed=passed)
