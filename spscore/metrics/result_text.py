"""Results as plain text."""

from collections.abc import Sequence

from spscore.errors import counted, printable
from spscore.metrics.decision_text import answered_text, slice_tables
from spscore.metrics.formatting import Rows, figure, percent, share, table, threshold_text
from spscore.metrics.result import MethodResult, Probabilities, Result, WorkingPoint, is_flattered
from spscore.store.dump import CROSS_FITTED, ELSEWHERE, GRADED, LEFT_OUT


def result_text(result: Result) -> str:
    lines = [counts_text(result), *([missed_text(result)] if result.gold else [])]
    if result.labelled:
        lines += [quality_text(result), "", *table(auc_table(result)), ""]
        tables = [*part_tables(result), *reliability_tables(result), *working_point_tables(result)]
        lines += [line for rows in tables for line in (*table(rows), "")]
        lines += [legend_text(result)]
    elif result.rows:
        lines += [f"confidences: {', '.join(result.methods)}. Without labels there is no AUC."]
    if answered := result.answered:
        lines += [answered_text(answered)]
    if sliced := slice_tables(result):
        lines += ["", *(line for rows in sliced for line in (*table(rows), ""))]
    lines += [f"signature: {result.signature}", *([f"written to {printable(result.out)}"] if result.out else [])]
    return "\n".join(lines)


def counts_text(result: Result) -> str:
    counts = [counted(result.rows, "row"), f"{result.labelled:,} labelled"]
    if result.examples is not None:
        counts[0] += f" (one per {result.unit} in {counted(result.examples, 'example')})"
    counts += [f"{n:,} {what}" for n, what in ((result.truncated, "truncated"), (result.skipped, "skipped")) if n]
    where = ELSEWHERE if result.device == ELSEWHERE else f"on {result.device}"
    text = f"{printable(result.source)}: {', '.join(counts)}; scored {where}"
    return f"{text}; {left_out_text(result)}" if result.left_out else text


def left_out_text(result: Result) -> str:
    """Count a log's questions that have no whole answer, by cause."""
    return "left out " + ", ".join(f"{len(ids):,} {LEFT_OUT[kind]}" for kind, ids in result.left_out.items())


def missed_text(result: Result) -> str:
    return f"{result.missed:,} of {result.gold:,} gold entities were never predicted. No risk or coverage counts them."


def legend_text(result: Result) -> str:
    return "Lower AUC is better." + (" Brackets hold 95% intervals." if result.accuracy_interval else "")


def accuracy_name(result: Result) -> str:
    """Where only the predicted entities have rows, the share that is right is the precision."""
    if result.gold is not None:
        return "precision"
    return "accuracy" if result.f1 is None or result.examples is not None else "exact match"


def quality_text(result: Result) -> str:
    accuracy = percent(result.accuracy, result.accuracy_interval, 2)
    if result.loss == GRADED:
        return f"mean grade {accuracy}, oracle AUC {figure(result.oracle_auc)}; risk is 1 - grade"
    quality = f"{accuracy_name(result)} {accuracy}" + ("" if result.f1 is None else f", F1 {result.f1:.2%}")
    if squad := result.by_squad:
        quality += f" by MLQA's rule ({squad['accuracy']:.2%} and {squad['f1']:.2%} by SQuAD's)"
    return f"{quality}, oracle AUC {figure(result.oracle_auc)}" + ("; risk is 1 - F1" if result.loss == "f1" else "")


def method_title(name: str, method: MethodResult) -> str:
    return f"{name} ({CROSS_FITTED})" if method.fit == CROSS_FITTED else name


def auc_table(result: Result) -> Rows:
    rows = [["method", "AUC", "vs maxprob", "norm. AUC", "AUGRC", "AUROC"]]
    for name, method in result.methods.items():
        change = method.vs_maxprob
        rows += [
            [
                method_title(name, method),
                figure(method.auc, method.auc_interval),
                f"{figure(change.auc, change.interval, '+.2f')} {change.verdict}" if change else "",
                figure(method.normalised_auc, form=".3f"),
                figure(method.augrc),
                figure(method.auroc, form=".3f"),
            ]
        ]
    compared = any(row[2] for row in rows[1:])
    return rows if compared else [row[:2] + row[3:] for row in rows]


def part_tables(result: Result) -> list[Rows]:
    rows = [
        [
            name,
            f"{part.rows:,}",
            percent(part.accuracy, digits=2),
            percent(part.f1, digits=2),
            *map(figure, part.auc.values()),
        ]
        for name, part in (("answerable", result.answerable), ("unanswerable", result.unanswerable))
        if part
    ]
    header = ["questions", "rows", "exact match", "F1", *(f"AUC {name}" for name in result.methods)]
    return [[header, *rows]] if rows else []


def reliability_tables(result: Result) -> list[Rows]:
    measured: list[tuple[str, MethodResult | Probabilities]] = [*result.methods.items()]
    if mapped := result.p_correct:
        seen = ", and fitted on these rows" if is_flattered(mapped.fitted_on, result.rows) else ""
        measured += [(f"p_correct (from {mapped.method}{seen})", mapped)]
    rows = [[name, f"{one.ece:.3f}", f"{one.brier:.3f}"] for name, one in measured if one.ece is not None]
    return [[["as a probability", "ECE", "Brier"], *rows]] if rows else []


def working_point_tables(result: Result) -> list[Rows]:
    first = next(iter(result.methods.values()))
    coverages = [["coverage at risk", *(share(point.risk) for point in first.coverage_at_risk)]]
    risks = [["risk at coverage", *(share(point.coverage) for point in first.risk_at_coverage)]]
    for name, method in result.methods.items():
        title = method_title(name, method)
        coverages += [[title, *(percent(point.coverage, point.interval) for point in method.coverage_at_risk)]]
        risks += [[title, *(percent(point.risk, point.interval, 2) for point in method.risk_at_coverage)]]
        coverages += [_thresholds(method.coverage_at_risk)]
        risks += [_thresholds(method.risk_at_coverage)]
    return [coverages, risks]


def _thresholds(points: Sequence[WorkingPoint]) -> list[str]:
    return ["  threshold", *(threshold_text(point.threshold) for point in points)]
