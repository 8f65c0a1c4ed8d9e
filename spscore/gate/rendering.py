"""What `check` says: a finding for each check, as a document and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from spscore.errors import counted, printable, quoted
from spscore.gate.verdict import (
    FAILED,
    INCONCLUSIVE,
    PASSED,
    WARNING,
    AucCheck,
    BoundCheck,
    CoverageCheck,
    DriftCheck,
    RecallCheck,
    Verdict,
)
from spscore.metrics.drift import FEWEST_GROUPS
from spscore.metrics.intervals import Interval
from spscore.render.document import Checklist, Document, Finding
from spscore.render.formatting import figure, share
from spscore.render.markdown import to_markdown
from spscore.render.text import to_text

TITLE = "spscore check"
OK, FAIL, SKIP = "ok", "FAIL", "skip"
"""With `INCONCLUSIVE` and `WARNING`, the results that a finding can show."""


def verdict_document(verdict: Verdict) -> Document:
    findings = _findings(verdict)
    outcome = f"wrote the baseline {verdict.updated}" if verdict.updated else _outcome(findings)
    return [Checklist(TITLE, outcome, findings)]


def verdict_text(verdict: Verdict) -> str:
    return to_text(verdict_document(verdict))


def markdown_text(verdict: Verdict) -> str:
    return to_markdown(verdict_document(verdict))


def junit_xml(verdict: Verdict) -> str:
    """ElementTree escapes markup, but would write the control characters that XML forbids."""
    findings = _findings(verdict)
    results = Counter(finding.result for finding in findings)
    skipped = results[SKIP] + results[INCONCLUSIVE] + results[WARNING]
    counts = {"tests": str(len(findings)), "failures": str(results[FAIL]), "skipped": str(skipped), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=TITLE)
    for finding in findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(finding.set), name=printable(finding.check)
        )
        summary, *details = map(printable, (finding.summary, *finding.details))
        if finding.result != OK:
            message = summary if finding.result in (FAIL, SKIP) else f"{finding.result}: {summary}"
            ElementTree.SubElement(case, "failure" if finding.failed else "skipped", message=message)
        ElementTree.SubElement(case, "system-out").text = "\n".join((summary, *details))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _outcome(findings: Sequence[Finding]) -> str:
    results = Counter(finding.result for finding in findings)
    checks = counted(results.total() - results[SKIP], "check")
    outcome = f"failed {results[FAIL]} of {checks}" if results[FAIL] else f"passed {checks}"
    kinds = {WARNING: "lost coverage", INCONCLUSIVE: INCONCLUSIVE}
    if doubts := [f"{results[result]} of {checks} {words}" for result, words in kinds.items() if results[result]]:
        doubt = f"{' and '.join(doubts)}, which --strict would fail"
        outcome = f"{outcome}; {doubt}" if results[FAIL] else doubt
    return f"{outcome}; {results[SKIP]} went unchecked" if results[SKIP] else outcome


def _findings(verdict: Verdict) -> list[Finding]:
    return [
        *(_compared(check, verdict.tolerance) for check in verdict.comparisons),
        *map(_covered, verdict.coverage),
        *map(_recalled, verdict.recall),
        *map(_bounded, verdict.bounds),
        *map(_drifted, verdict.drift),
        *(Finding(one.set, one.method or "every method", SKIP, one.reason) for one in verdict.unchecked),
    ]


def _compared(check: AucCheck, tolerance: float) -> Finding:
    rise = check.auc - check.baseline_auc
    significance = _significance(check.p_value)
    if check.outcome == FAILED:
        judgement = f"a regression ({significance})"
    elif rise > tolerance + 1e-9:
        judgement = f"above the tolerance of {tolerance:g}, but the set is too small to confirm it ({significance})"
    else:
        judgement = f"within the tolerance of {tolerance:g}" if rise > 1e-9 else "no worse"
    summary = f"AUC {check.baseline_auc:.2f} → {check.auc:.2f} ({rise:+.2f} ± {check.se:.2f}), {judgement}"
    details = (
        [f"compared with the baseline's set {quoted(check.baseline_set)}"] if check.baseline_set != check.set else []
    )
    if abs(check.from_accuracy) + abs(check.from_ranking) > 1e-9:
        accuracy = _direction("accuracy" in check.moved, check.accuracy - check.baseline_accuracy)
        ranking = _direction("ranking" in check.moved, (check.auroc or 0) - (check.baseline_auroc or 0))
        aurocs = " → ".join(figure(auroc, form=".3f") for auroc in (check.baseline_auroc, check.auroc))
        details += [
            f"accuracy {accuracy}: {check.baseline_accuracy:.2%} → {check.accuracy:.2%}, "
            f"worth {check.from_accuracy:+.2f} of the AUC",
            f"ranking {ranking}: AUROC {aurocs}, worth {check.from_ranking:+.2f} of the AUC",
        ]
    if check.too_small and check.outcome != FAILED:
        details += [
            f"this set is too small to see a rise of {tolerance:g}: "
            f"on {counted(check.rows, 'row')} in {counted(check.groups, 'group')}, "
            f"a rise of {check.visible_rise:.2f} would be caught four times in five"
        ]
    if check.new_rows or check.lost_rows:
        details += [
            f"{counted(check.rows, 'row')} paired; "
            f"left over: {check.new_rows:,} here, {check.lost_rows:,} in the baseline"
        ]
    if check.unanswered_rows:
        details += [f"the log has no whole answer for {check.unanswered_rows:,} of the baseline's rows"]
    return _finding(check, check.method, summary, details)


def _significance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _covered(check: CoverageCheck) -> Finding:
    tolerance, significance = f"the tolerance of {100 * check.tolerance:g}", _significance(check.p_value)
    if check.lost:
        judgement = f"lost coverage ({significance})"
    elif check.outcome == INCONCLUSIVE:
        judgement = f"a fall past {tolerance}, but the set is too small to confirm it ({significance})"
    else:
        judgement = f"within {tolerance}" if check.coverage < check.baseline_coverage else "no worse"
    summary = f"{_share_change(check.baseline_coverage, check.coverage, check.interval, 1)}, {judgement}"
    details = []
    if check.baseline_risk is not None and check.risk is not None and check.risk_interval:
        details = [
            f"risk of the answered rows {_share_change(check.baseline_risk, check.risk, check.risk_interval, 2)}"
        ]
    return _finding(check, "coverage", summary, details)


def _recalled(check: RecallCheck) -> Finding:
    tolerance, significance = f"the tolerance of {100 * check.tolerance:g}", _significance(check.p_value)
    if check.outcome == FAILED:
        judgement = f"fewer gold entities are found ({significance})"
    elif check.outcome == INCONCLUSIVE:
        judgement = f"a fall past {tolerance}, but the set is too small to confirm it ({significance})"
    else:
        judgement = f"within {tolerance}" if check.recall < check.baseline_recall else "no worse"
    change = _share_change(check.baseline_recall, check.recall, check.interval, 1)
    return _finding(check, "recall", f"{change}, {judgement}")


def _share_change(before: float, after: float, interval: Interval, digits: int) -> str:
    change = figure(100 * (after - before), (100 * interval[0], 100 * interval[1]), f"+.{digits}f")
    return f"{before:.{digits}%} → {after:.{digits}%} ({change} points)"


def _drifted(check: DriftCheck) -> Finding:
    if check.drifted is None:
        summary = f"too few rows to test for drift: it takes {FEWEST_GROUPS} groups of rows on each side"
        if check.groups is not None:
            summary += f", and there are {check.groups:,} here and {check.heldout_groups:,} in the held-out set"
    else:
        summary = "confidences have drifted from the held-out set's" if check.drifted else "no drift was found"
        if check.distance is not None:
            summary += f": the distance is {check.distance:.3f}, and up to {check.limit:.3f} passes"
    details = []
    if check.coverage is not None and check.heldout_coverage is not None:
        details = [f"{check.coverage:.1%} of the rows are answered here, and {check.heldout_coverage:.1%} were there"]
    return _finding(check, f"{check.method} --fail-on-drift", summary, details)


def _finding(
    check: AucCheck | BoundCheck | CoverageCheck | DriftCheck | RecallCheck,
    name: str,
    summary: str,
    details: Sequence[str] = (),
) -> Finding:
    if isinstance(check, AucCheck | BoundCheck) and check.fitted_on:
        summary += f"; its calibrator was fitted on {check.fitted_on:,} of these rows, which flatters it"
    if check.passed:
        result = OK if check.outcome == PASSED else check.outcome
    else:
        result, summary = FAIL, f"{INCONCLUSIVE}: {summary}" if check.outcome == INCONCLUSIVE else summary
    return Finding(check.set, name, result, summary, details, failed=not check.passed)


def _direction(moved: bool, change: float) -> str:
    return "within noise" if not moved else "got better" if change > 0 else "got worse"


def _bounded(check: BoundCheck) -> Finding:
    held = check.outcome != FAILED
    if check.value is None:
        summary = "no labelled row was answered, so there is no risk to judge"
    elif check.bound == "max_auc":
        summary = f"AUC {check.value:.2f} is {'within' if held else 'above'} {check.limit:g}"
    elif check.bound == "max_risk":
        summary = f"risk {check.value:.2%} is {'within' if held else 'above'} {share(check.limit)}"
    else:
        summary = f"coverage {check.value:.2%} is {'at least' if held else 'below'} {share(check.limit)}"
    name = " ".join(filter(None, [check.method, "--" + check.bound.replace("_", "-")]))
    return _finding(check, name, summary)
