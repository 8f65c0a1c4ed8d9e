"""`check`: the CI gate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, each, names
from spscore.calibration.dumps import Dumps, open_dump, set_names
from spscore.errors import InputError
from spscore.estimators.methods import asked_methods
from spscore.gate.baselines import compare_with_baseline, require_methods, update_baseline
from spscore.gate.bounds import Bounds
from spscore.gate.outcomes import passes, worst
from spscore.gate.rendering import junit_xml, markdown_text
from spscore.gate.verdict import AucCheck, Unchecked, Verdict
from spscore.metrics.result import Result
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
    strict: bool = False,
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
        strict: Also fail a check that is inconclusive: the AUC rose past the tolerance on a set that is too small to
            confirm it, or the method's calibrator was fitted on the rows.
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
    limits = Bounds(max_auc, max_risk, min_coverage)
    if baseline is None and (update or not limits):
        raise InputError("name a baseline with --baseline FILE, or give --max-auc, --max-risk or --min-coverage.")
    if tolerance is not None and not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance is points from 0 to 100, not {tolerance}.")
    sources, reading = each(dump, Result), table_options(options)
    refuse_overwriting([junit, markdown], [*sources, baseline])
    refuse_overwriting([baseline if update else None], sources)
    dumps = [_with_only(open_dump(source, reading), names(method)) for source in sources]
    sets = dict(zip(set_names(dumps), dumps, strict=True))
    reports = [(Path(path), render) for path, render in ((junit, junit_xml), (markdown, markdown_text)) if path]
    for path, _ in reports:
        check_writable(path)

    bounds = tuple(bound for name, opened in sets.items() for bound in limits.check(name, opened, strict))
    comparisons: tuple[AucCheck, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    if baseline is not None and not update:
        comparisons, unchecked = compare_with_baseline(sets, Path(baseline), tolerance, not names(method), strict)
    outcome = worst([*(one.outcome for one in comparisons), *(bound.outcome for bound in bounds)])
    passed = passes(outcome, strict)
    updated = update_baseline(sets, Path(baseline)) if baseline is not None and update and passed else None
    verdict = Verdict(
        passed=passed,
        outcome=outcome,
        tolerance=tolerance,
        comparisons=comparisons,
        bounds=bounds,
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
