"""What `check` says: a finding for each check, as a document and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from spscore.errors import counted, listed, printable, quoted
from spscore.gate.verdict import (
    FAILED,
    INCONCLUSIVE,
    PASSED,
    AucCheck,
    BoundCheck,
    CoverageCheck,
    DriftCheck,
    RecallCheck,
    RowsCheck,
    SetFigures,
    SetUpdate,
    ShareCheck,
    TargetCheck,
    Unchecked,
    Verdict,
)
from spscore.metrics.drift import FEWEST_GROUPS
from spscore.metrics.intervals import Interval
from spscore.metrics.paired import ROUNDING
from spscore.render.document import Checklist, Document, Finding
from spscore.render.formatting import figure, percent, share
from spscore.render.markdown import to_markdown

TITLE = "spscore check"
OK, FAIL, SKIP = "ok", "FAIL", "skip"
"""With `INCONCLUSIVE`, the results that a finding can show."""

Tested = AucCheck | CoverageCheck | RecallCheck | ShareCheck


def verdict_document(verdict: Verdict) -> Document:
    findings = _findings(verdict)
    if verdict.updated:
        return [Checklist(TITLE, f"wrote the baseline {verdict.updated}", [*findings, *map(_updated, verdict.changes)])]
    return [Checklist(TITLE, _outcome(verdict, findings), findings)]


def markdown_text(verdict: Verdict) -> str:
    return to_markdown(verdict_document(verdict))


def junit_xml(verdict: Verdict) -> str:
    """ElementTree escapes markup, but would write the control characters that XML forbids."""
    findings = _findings(verdict)
    results = Counter(finding.result for finding in findings)
    skipped = results[SKIP] + results[INCONCLUSIVE]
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


def _outcome(verdict: Verdict, findings: Sequence[Finding]) -> str:
    results = Counter(finding.result for finding in findings)
    checks = counted(results.total() - results[SKIP], "check")
    if results[FAIL]:
        outcome = f"failed {results[FAIL]} of {checks}"
        if verdict.outcome == INCONCLUSIVE:
            outcome += f" as {INCONCLUSIVE}, which --no-strict would pass"
    elif results[INCONCLUSIVE]:
        outcome = f"passed only under --no-strict: {results[INCONCLUSIVE]} of {checks} {INCONCLUSIVE}"
    else:
        outcome = f"passed {checks}"
    return f"{outcome}; {results[SKIP]} went unchecked" if results[SKIP] else outcome


def _findings(verdict: Verdict) -> list[Finding]:
    return [
        *(_compared(check, verdict.tolerance) for check in verdict.comparisons),
        *map(_accurate, verdict.accuracy),
        *map(_covered, verdict.coverage),
        *map(_risked, verdict.risk),
        *map(_recalled, verdict.recall),
        *map(_missed, verdict.missing),
        *map(_targeted, verdict.targets),
        *map(_bounded, verdict.bounds),
        *map(_drifted, verdict.drift),
        *map(_unchecked, verdict.unchecked),
    ]


def _unchecked(check: Unchecked) -> Finding:
    name = check.method or "every method"
    if check.outcome == PASSED:
        return Finding(check.set, name, SKIP, check.reason)
    return _finding(check, name, check.reason)


def _settling(check: Tested, flag: str) -> list[str]:
    """Say what would settle a change that is past its tolerance and not confirmed."""
    if check.rows_needed is None:
        return []
    return [
        f"about {counted(check.rows_needed, 'labelled row')} would settle it. "
        f"To accept the change, raise {flag} or write the baseline again with --update"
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
    if check.too_small and check.outcome == PASSED:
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
        details += [f"the log has no whole answer for {counted(check.unanswered_rows, 'row')}"]
    return _finding(check, check.method, summary, [*details, *_settling(check, "--tolerance")])


def _significance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _judgement(check: CoverageCheck | RecallCheck | ShareCheck, is_worse: bool, regression: str) -> str:
    tolerance, significance = f"the tolerance of {100 * check.tolerance:g}", _significance(check.p_value)
    if check.outcome == FAILED:
        return f"{regression} ({significance})"
    if check.outcome == INCONCLUSIVE:
        return f"past {tolerance}, but the set is too small to confirm it ({significance})"
    return f"within {tolerance}" if is_worse else "no worse"


def _accurate(check: ShareCheck) -> Finding:
    change = _share_change(check.baseline, check.value, check.interval, 2)
    judgement = _judgement(check, check.value < check.baseline - ROUNDING, "less accurate")
    return _finding(check, "accuracy", f"{change}, {judgement}", _settling(check, "--accuracy-tolerance"))


def _risked(check: ShareCheck) -> Finding:
    change = _share_change(check.baseline, check.value, check.interval, 2)
    judgement = _judgement(check, check.value > check.baseline + ROUNDING, "more of the answers are wrong")
    return _finding(check, "risk", f"{change}, {judgement}", _settling(check, "--accuracy-tolerance"))


def _covered(check: CoverageCheck) -> Finding:
    change = _share_change(check.baseline_coverage, check.coverage, check.interval, 1)
    judgement = _judgement(check, check.coverage < check.baseline_coverage, "lost coverage")
    return _finding(check, "coverage", f"{change}, {judgement}", _settling(check, "--coverage-tolerance"))


def _recalled(check: RecallCheck) -> Finding:
    change = _share_change(check.baseline_recall, check.recall, check.interval, 1)
    judgement = _judgement(check, check.recall < check.baseline_recall, "fewer gold entities are found")
    return _finding(check, "recall", f"{change}, {judgement}", _settling(check, "--coverage-tolerance"))


def _missed(check: RowsCheck) -> Finding:
    summary = (
        f"{check.lost_rows:,} of the baseline's {counted(check.baseline_rows, 'labelled row')} "
        f"({check.lost_rows / check.baseline_rows:.1%}) are missing or have another label"
    )
    remedy = "score all the rows. If the set has changed for good, write the baseline again with --update"
    return _finding(check, "rows", summary, [remedy] if check.outcome == FAILED else [])


def _targeted(check: TargetCheck) -> Finding:
    target, details = f"the target of {share(check.target_risk)}", []
    if check.risk is None:
        details = ["write the sheet with --audit N, and label the rows whose decision is audit"]
        return _finding(check, "target", "no random answered row has a label, so the risk is not known", details)
    if check.outcome == FAILED:
        where = f" where {check.per} is {listed(check.broken_groups)}" if check.broken_groups else ""
        judgement = f"which breaks {target} beyond noise{where}"
        details = ["calibrate again, on rows like these. --threshold T checks a threshold that has no target"]
    elif check.outcome == INCONCLUSIVE and check.left_blank:
        judgement = f"and {counted(check.left_blank, 'blank row')} could break {target}"
        details = ["label them, or write - where no label applies"]
    elif check.outcome == INCONCLUSIVE:
        judgement = f"above {target}, as one of several sets may be by chance"
        details = ["more labelled rows would settle it"]
    else:
        judgement = f"within {target}" if check.risk <= check.target_risk else f"above {target}, but within noise"
        if check.audited and check.risk <= check.target_risk:
            judgement += " beyond noise" if check.held else ", though the interval reaches above it"
    wrong = f"{check.risk:.2%} of the answers"
    if check.audited:
        wrong = f"{percent(check.risk, check.interval, 2)} of {counted(check.audited, 'audited answer')}"
    return _finding(check, "target", f"{wrong} are wrong, {judgement}", details)


def _updated(update: SetUpdate) -> Finding:
    after = _figure_texts(update.after)
    if update.before is None:
        return Finding(update.set, "baseline", "new", ", ".join(f"{name} {text}" for name, text in after.items()))
    before = _figure_texts(update.before)
    changes = [
        f"{name} {before.get(name, 'none')} → {after.get(name, 'none')}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    if update.lost_rows:
        changes.append(f"it loses {counted(update.lost_rows, 'row')} of the earlier set")
    return Finding(update.set, "baseline", "changed" if changes else "same", ", ".join(changes) or "no figure changes")


def _figure_texts(figures: SetFigures) -> dict[str, str]:
    shares = {"accuracy": figures.accuracy, "coverage": figures.coverage, "risk": figures.risk}
    return {
        "rows": f"{figures.rows:,}",
        **{f"{method} AUC": f"{auc:.2f}" for method, auc in figures.auc.items()},
        **{name: f"{value:.2%}" for name, value in shares.items() if value is not None},
    }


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
    check: Tested | BoundCheck | DriftCheck | RowsCheck | TargetCheck | Unchecked,
    name: str,
    summary: str,
    details: Sequence[str] = (),
) -> Finding:
    if isinstance(check, AucCheck | BoundCheck) and check.fitted_on:
        summary += f"; its calibrator was fitted on {check.fitted_on:,} of these rows, which flatters it"
        if check.outcome == INCONCLUSIVE:
            details = [*details, "calibrate on other rows, or check only the other methods with --method"]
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
