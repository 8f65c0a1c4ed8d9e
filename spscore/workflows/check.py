"""`check`: the CI gate."""

from pathlib import Path
from typing import Unpack

from spscore.arguments import Gold, Names, PathLike, Rows, each, is_path, names, number, optional_number
from spscore.calibration.deciding import Threshold, threshold_given, with_threshold
from spscore.calibration.dumps import Dumps
from spscore.calibration.from_dumps import open_in_unit
from spscore.calibration.heldout import join_dumps
from spscore.errors import InputError
from spscore.gate.baselines import stored_path
from spscore.gate.check import Criteria, check_dumps
from spscore.gate.monitoring import Bounds
from spscore.gate.rendering import junit_xml, markdown_text
from spscore.gate.verdict import Verdict
from spscore.metrics.result import Result
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.scoring.options import TableOptions, table_options, with_shared_options
from spscore.store.atomic import write_bytes
from spscore.store.dump import Dump

TOLERANCE, COVERAGE_TOLERANCE = 0.25, 0.01


@with_shared_options
def check(
    dump: Dumps,
    *,
    baseline: PathLike | Result | Rows | None = None,
    update: bool = False,
    method: Names | None = None,
    threshold: Threshold | None = None,
    unit: str | None = None,
    tolerance: float | None = TOLERANCE,
    coverage_tolerance: float | None = COVERAGE_TOLERANCE,
    strict: bool = False,
    max_auc: float | None = None,
    max_risk: float | None = None,
    min_coverage: float | None = None,
    fail_on_drift: bool = False,
    heldout: Dumps | None = None,
    junit: PathLike | None = None,
    markdown: PathLike | None = None,
    gold: Gold | None = None,
    **options: Unpack[TableOptions],
) -> Verdict:
    """Check whether selective prediction is worse than a baseline, is past a bound, or has drifted.

    A failed check raises no error. `InputError` is raised if the dumps cannot be compared with the baseline.

    Args:
        dump: A dump's path, a result of `score`, or a table of scores made elsewhere (a path or rows). A list of paths
            or results is checked as several sets.
        baseline: The baseline's JSON file, or an earlier dump, result or table of the same rows. It is not needed for
            bounds or drift alone.
        update: Write the baseline instead of comparing with it, unless another check fails.
        method: The methods to check. The default is all that the baseline has.
        threshold: Answer the rows whose confidence is at least this number, as in `eval`. An earlier dump or table
            that has no decisions of its own gets it too.
        unit: "entity" or "label" gives each part of a prediction a row of its own. The default is the dump's unit.
        tolerance: The rise in AUC, in points, that is allowed.
        coverage_tolerance: The fall in coverage, as a share of the rows, that is allowed, and in recall of entities.
        strict: Also fail on lost coverage, and on a check that is inconclusive: the set is too small to confirm a
            change or to test for drift, it may not be the baseline's set, or its calibrator was fitted on its rows.
        max_auc: The highest AUC, in points, that any checked method may have.
        max_risk: The highest risk that the rows answered under the `abstain` column may have.
        min_coverage: The lowest share of the rows that the `abstain` column may leave answered.
        fail_on_drift: Fail if the confidences have drifted from those of the held-out rows. This needs no labels.
        heldout: Dumps or tables to test for drift against. The default is the rows that the threshold was chosen on.
        junit: A file to write the verdict to, as JUnit XML.
        markdown: A file to write the verdict to, as Markdown.
        gold: Gold answers or verdicts, to join by id to a log or a table of scores: files, rows, or a dict by id.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.

    Returns:
        An object whose attributes are the JSON keys of `spscore check`, such as `passed` and `comparisons`. It is false
        if the check failed.

    Example:
        >>> assert spscore.check("artifacts/test.parquet", baseline="baseline.json", max_auc=5)
        >>> assert spscore.check("artifacts/week.parquet", fail_on_drift=True)
    """
    criteria = Criteria(
        methods=names(method),
        tolerance=TOLERANCE if tolerance is None else number(tolerance),
        coverage_tolerance=COVERAGE_TOLERANCE if coverage_tolerance is None else number(coverage_tolerance),
        bounds=Bounds(*map(optional_number, (max_auc, max_risk, min_coverage))),
        fail_on_drift=fail_on_drift,
        strict=strict,
    )
    criteria.require_arguments(baseline is not None, heldout is not None, update)
    sources, reading = each(dump, Result), table_options(options, gold)
    earlier, stored = [] if heldout is None else each(heldout, Result), stored_path(baseline)
    refuse_overwriting([junit, markdown], [*sources, *earlier, baseline, threshold])
    refuse_overwriting([baseline if update and is_path(baseline) else None], [*sources, *earlier, threshold])
    if update and stored is None:
        raise InputError(
            "--update writes a baseline's JSON file, and --baseline names something else.\nName a new file."
        )
    reports = [(Path(path), render) for path, render in ((junit, junit_xml), (markdown, markdown_text)) if path]
    for path, _ in reports:
        check_writable(path)
    rule = threshold_given(threshold)

    def decided(opened: Dump, is_earlier: bool = False) -> Dump:
        if rule is None or (is_earlier and opened.has("abstain")):
            return opened
        return with_threshold(opened, rule, criteria.methods)

    dumps = [decided(open_in_unit(source, reading, unit)) for source in sources]
    parts = [open_in_unit(part, reading, unit) for part in earlier]
    heldout_dump = decided(join_dumps(parts), is_earlier=True) if parts else None
    reference: Path | Dump | None = stored
    if baseline is not None and stored is None:
        reference = decided(open_in_unit(baseline, reading, unit), is_earlier=True)
    verdict = check_dumps(dumps, reference, heldout_dump, criteria, update)
    for path, render in reports:
        write_bytes(path, render(verdict).encode())
    return verdict
