"""The gate's verdict as text, Markdown and JUnit XML."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

from spscore.errors import counted, printable
from spscore.metrics.gate import AucCheck, BoundCheck, Verdict
from spscore.render.numbers import figure, share


@dataclass(frozen=True)
class _Finding:
    set: str
    name: str
    passed: bool
    summary: str
    details: tuple[str, ...] = ()


def verdict_text(verdict: Verdict) -> str:
    lines = []
    for finding in _findings(verdict):
        lines += [f"{'ok  ' if finding.passed else 'FAIL'}  {finding.set}, {finding.name}: {finding.summary}"]
        lines += [f"      {detail}" for detail in finding.details]
    return "\n".join([*lines, _headline(verdict)])


def markdown_text(verdict: Verdict) -> str:
    lines = [f"### spscore check: {_escaped(_headline(verdict))}", ""]
    if findings := _findings(verdict):
        lines += ["| result | set | check | finding |", "| --- | --- | --- | --- |"]
    for finding in findings:
        text = "<br>".join(map(_escaped, (finding.summary, *finding.details)))
        cells = ("ok" if finding.passed else "**FAIL**", _escaped(finding.set), _escaped(finding.name), text)
        lines += [f"| {' | '.join(cells)} |"]
    return "\n".join(lines) + "\n"


def junit_xml(verdict: Verdict) -> str:
    findings = _findings(verdict)
    counts = {"tests": str(len(findings)), "failures": str(sum(not f.passed for f in findings)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="spscore check")
    for finding in findings:
        case = ElementTree.SubElement(suite, "testcase", classname=finding.set, name=finding.name)
        outcome = ("system-out", {}) if finding.passed else ("failure", {"message": finding.summary})
        ElementTree.SubElement(case, *outcome).text = "\n".join((finding.summary, *finding.details))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _headline(verdict: Verdict) -> str:
    findings = _findings(verdict)
    if verdict.updated:
        return f"wrote the baseline {printable(verdict.updated)}"
    failed = sum(not finding.passed for finding in findings)
    return (
        f"failed {failed} of {counted(len(findings), 'check')}"
        if failed
        else f"passed {counted(len(findings), 'check')}"
    )


def _findings(verdict: Verdict) -> list[_Finding]:
    return [_compared(check, verdict.tolerance) for check in verdict.comparisons] + list(map(_bounded, verdict.bounds))


def _compared(check: AucCheck, tolerance: float) -> _Finding:
    rise = check.auc - check.baseline_auc
    significance = "p < 0.001" if check.p_value < 0.001 else f"p = {check.p_value:.2g}"
    if not check.passed:
        judgement = f"a regression ({significance})"
    elif rise > tolerance:
        judgement = f"above the tolerance of {tolerance:g}, but within noise ({significance})"
    else:
        judgement = f"within the tolerance of {tolerance:g}" if rise > 1e-9 else "no worse"
    summary = f"AUC {check.baseline_auc:.2f} → {check.auc:.2f} ({rise:+.2f} ± {check.se:.2f}), {judgement}"
    details = []
    if abs(check.from_accuracy) + abs(check.from_ranking) > 1e-9:
        accuracy = _direction("accuracy" in check.moved, check.accuracy - check.baseline_accuracy)
        ranking = _direction("ranking" in check.moved, (check.auroc or 0) - (check.baseline_auroc or 0))
        aurocs = " → ".join(figure(auroc, form=".3f") for auroc in (check.baseline_auroc, check.auroc))
        details += [
            f"accuracy {accuracy}: {check.baseline_accuracy:.2%} → {check.accuracy:.2%}, "
            f"worth {check.from_accuracy:+.2f} of the AUC",
            f"ranking {ranking}: AUROC {aurocs}, worth {check.from_ranking:+.2f} of the AUC",
        ]
    if check.too_small and check.passed:
        details += [
            f"this set is too small to see a rise of {tolerance:g}: "
            f"on its {counted(check.rows, 'row')}, one of {check.visible_rise:.2f} would be caught four times in five"
        ]
    if check.new_rows or check.lost_rows:
        details += [
            f"{counted(check.rows, 'row')} paired; "
            f"left over: {check.new_rows:,} here, {check.lost_rows:,} in the baseline"
        ]
    return _Finding(printable(check.set), printable(check.method), check.passed, summary, tuple(details))


def _direction(moved: bool, change: float) -> str:
    return "within noise" if not moved else "got better" if change > 0 else "got worse"


def _bounded(check: BoundCheck) -> _Finding:
    measure = check.bound.partition("_")[2]
    value, limit = (
        (f"AUC {check.value:.2f}", f"{check.limit:g}")
        if measure == "auc"
        else (f"{measure} {check.value:.2%}", share(check.limit))
    )
    relation = {"max": ("above", "within"), "min": ("below", "at least")}[check.bound[:3]][check.passed]
    name = " ".join(filter(None, [check.method, "--" + check.bound.replace("_", "-")]))
    return _Finding(printable(check.set), printable(name), check.passed, f"{value} is {relation} {limit}")


def _escaped(text: str) -> str:
    """Markdown reads a character reference as that character and nothing more."""
    return re.sub(r"[\\`*\[\]<>&|~@#$!]|\b_|_\b|:(?=\S)|\.(?=[a-zA-Z]{2,}/)", lambda match: f"&#{ord(match[0])};", text)
