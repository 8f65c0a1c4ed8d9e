"""What a result says: its counts, its methods' measures, its decisions and its slices."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from spscore.errors import counted, listed, printable
from spscore.metrics.decisions import Answered, HandedOn, Slice
from spscore.metrics.figures import Difference, MethodResult, Probabilities, Summary, WorkingPoint, is_flattered
from spscore.render.document import Block, Document, Note, Paragraph, Row, Span, Table, Text, Tone
from spscore.render.formatting import Spelling, cost_text, figure, percent, share, threshold_text
from spscore.render.labelling import expected_text, labelling_text, weighing_text
from spscore.store.dump import CROSS_FITTED, ELSEWHERE, GRADED, LEFT_OUT
from spscore.store.threshold import NEVER

SHOWN_SLICES = 25
MIXED_CONFIDENCES = "A cascade's AUC mixes two models' confidences. Judge a cascade by its coverage and risk."


def summary_blocks(result: Summary, asked: Collection[str], verbose: bool) -> Document:
    """Say which rows these are, and measure the labelled ones. `asked` are the keywords that the user gave."""
    blocks: list[Block] = [Paragraph(_counts_text(result))]
    if result.labelling:
        blocks.append(Paragraph(labelling_text(result.labelling)))
        blocks += [Note(text)] if (text := weighing_text(result.labelling)) else []
    if result.gold:
        blocks.append(Paragraph(missed_text(result)))
    if not result.labelled:
        return blocks
    if verbose or result.labelling or "loss" in asked:
        blocks.append(Paragraph(quality_text(result)))
    blocks.append(replace(_auc_table(result, verbose), footnote=_auc_note(result)))
    if verbose:
        blocks += [*part_tables(result), *reliability_tables(result)]
    points = zip(("at_risk", "at_coverage"), working_point_tables(result), strict=True)
    blocks += [table for keyword, table in points if verbose or keyword in asked]
    if mixes_confidences(result.answered):
        blocks.append(Note(MIXED_CONFIDENCES))
    return blocks


def decision_blocks(result: Summary, verbose: bool) -> Document:
    """Say what a threshold did with the rows and with their slices, and where they were written."""
    lines = [answered_text(result.answered)] if result.answered else []
    if result.answered and result.answered.handed_on:
        lines.append(handed_on_text(result.answered.handed_on))
    blocks: list[Block] = [Paragraph(line) for line in (*lines, expected_text(result)) if line]
    blocks += _slice_tables(result)
    if verbose and not result.labelled:
        blocks.append(Paragraph(f"confidences: {', '.join(result.methods)}"))
    if verbose:
        blocks.append(Note(("signature: ", Span(result.signature, "code"))))
    if result.out:
        blocks.append(Paragraph(f"written to {result.out}"))
    return blocks


def mixes_confidences(answered: Answered | None) -> bool:
    return bool(answered and answered.handed_on and answered.handed_on.answered_by)


def _auc_note(result: Summary) -> str:
    risk = {"f1": "1 - F1", GRADED: "1 - grade"}.get(result.loss, "the error rate")
    brackets = " Brackets hold 95% intervals." if result.accuracy_interval else ""
    return f"AUC is {risk} in percent, averaged over all thresholds. Lower is better.{brackets}"


def _counts_text(result: Summary) -> str:
    counts = [
        counted(result.rows, "row"),
        f"{result.labelling.labelled if result.labelling else result.labelled:,} labelled",
    ]
    if result.examples is not None:
        counts[0] += f" (one per {result.unit} in {counted(result.examples, 'example')})"
    counts += [f"{n:,} {what}" for n, what in ((result.truncated, "truncated"), (result.skipped, "skipped")) if n]
    where = ELSEWHERE if result.device == ELSEWHERE else f"on {result.device}"
    text = f"{result.source}: {', '.join(counts)}; scored {where}"
    return f"{text}; {left_out_text(result)}" if result.left_out else text


def left_out_text(result: Summary) -> str:
    """Count a log's questions that have no whole answer, by cause."""
    return "unanswered: " + ", ".join(f"{len(ids):,} {LEFT_OUT[kind]}" for kind, ids in result.left_out.items())


def missed_text(result: Summary) -> str:
    return f"{result.missed:,} of {result.gold:,} gold entities were never predicted. No risk or coverage counts them."


def accuracy_name(result: Summary) -> str:
    """Where only the predicted entities have rows, the share that is right is the precision."""
    if result.gold is not None:
        return "precision"
    return "accuracy" if result.f1 is None or result.examples is not None else "exact match"


def quality_text(result: Summary) -> str:
    accuracy = percent(result.accuracy, result.accuracy_interval, 2)
    if result.loss == GRADED:
        return f"mean grade {accuracy}, oracle AUC {figure(result.oracle_auc)}; risk is 1 - grade"
    quality = f"{accuracy_name(result)} {accuracy}" + ("" if result.f1 is None else f", F1 {result.f1:.2%}")
    if squad := result.by_squad:
        quality += f" by MLQA's rule ({squad['accuracy']:.2%} and {squad['f1']:.2%} by SQuAD's)"
    return f"{quality}, oracle AUC {figure(result.oracle_auc)}" + ("; risk is 1 - F1" if result.loss == "f1" else "")


def method_title(name: str, method: MethodResult) -> str:
    return f"{name} ({CROSS_FITTED})" if method.fit == CROSS_FITTED else name


def difference_cell(change: Difference | None) -> Text:
    if change is None:
        return ""
    tones: dict[str, Tone] = {"better": "good", "worse": "bad"}
    return Span(f"{figure(change.auc, change.interval, '+.2f')} {change.verdict}", tones.get(change.verdict))


def _auc_table(result: Summary, verbose: bool) -> Table:
    methods = result.methods.values()
    columns: dict[str, Row] = {"AUC": [figure(method.auc, method.auc_interval) for method in methods]}
    if any(method.vs_maxprob for method in methods):
        columns["vs maxprob"] = [difference_cell(method.vs_maxprob) for method in methods]
    if verbose:
        columns["norm. AUC"] = [figure(method.normalised_auc, form=".3f") for method in methods]
        columns["AUGRC"] = [figure(method.augrc) for method in methods]
        columns["AUROC"] = [figure(method.auroc, form=".3f") for method in methods]
    titles = [method_title(name, method) for name, method in result.methods.items()]
    return Table(["method", *columns], list(zip(titles, *columns.values(), strict=True)))


def part_tables(result: Summary) -> list[Table]:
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
    return [Table(header, rows)] if rows else []


def reliability_tables(result: Summary) -> list[Table]:
    measured: list[tuple[str, MethodResult | Probabilities]] = [*result.methods.items()]
    if mapped := result.p_correct:
        seen = ", and fitted on these rows" if is_flattered(mapped.fitted_on, result.rows) else ""
        measured += [(f"p_correct (from {mapped.method}{seen})", mapped)]
    rows = [[name, f"{one.ece:.3f}", f"{one.brier:.3f}"] for name, one in measured if one.ece is not None]
    return [Table(["as a probability", "ECE", "Brier"], rows)] if rows else []


def working_point_tables(result: Summary, spelled: Spelling = threshold_text) -> list[Table]:
    coverages: list[Row] = []
    risks: list[Row] = []
    for name, method in result.methods.items():
        title = method_title(name, method)
        coverages.append([title, *(percent(point.coverage, point.interval) for point in method.coverage_at_risk)])
        coverages.append(_thresholds(method.coverage_at_risk, spelled))
        risks.append([title, *(percent(point.risk, point.interval, 2) for point in method.risk_at_coverage)])
        risks.append(_thresholds(method.risk_at_coverage, spelled))
    first = next(iter(result.methods.values()))
    return [
        Table(["coverage at risk", *(share(point.risk) for point in first.coverage_at_risk)], coverages),
        Table(["risk at coverage", *(share(point.coverage) for point in first.risk_at_coverage)], risks),
    ]


def _thresholds(points: Sequence[WorkingPoint], spelled: Spelling) -> Row:
    return [Span("threshold", "indented"), *(spelled(point.threshold) for point in points)]


def condition_text(answered: Answered, spelled: Spelling = threshold_text) -> str:
    """Say which rows a rule answers."""
    least = f"the threshold of its {answered.per}" if answered.per else spelled(answered.threshold)
    if not ((handed := answered.handed_on) and handed.answered_by):
        return f"where {answered.method} is at least {least}"
    first = "no row" if answered.threshold == NEVER else f"from a {answered.method} of {least}"
    if handed.target_agreement:
        return f"in a cascade whose small model answers {first}"
    second = "no row" if handed.threshold is None else f"from {spelled(handed.threshold)}"
    return f"in a cascade whose small model answers {first}, and its large one {second}"


def handed_on_text(handed: HandedOn) -> str:
    text = f"handed on {counted(handed.rows, 'row')} ({handed.share:.1%}, against {handed.heldout_share:.1%} held out)"
    if handed.answered_by is None:
        return f"{text}, which have stage 2 and wait for the large model"
    return f"{text} to {handed.answered_by}, which sent {handed.rows - handed.answered:,} on to review"


def answered_text(answered: Answered, spelled: Spelling = threshold_text) -> str:
    text = f"answered {counted(answered.rows, 'row')} ({answered.coverage:.1%})"
    if answered.method:
        text += f" {condition_text(answered, spelled)}"
    if answered.risk is not None:
        text += f", at a risk of {percent(answered.risk, answered.risk_interval, 2)}"
    if answered.audited:
        text += f" on {answered.audited:,} random ones"
    if answered.cost is not None:
        text += f" and a cost of {cost_text(answered.cost)} per row"
    if answered.target_broken:
        text += f"; {broken_target_text(answered)}"
    if answered.drifted:
        text += "; confidences have drifted from the held-out set's"
    elif answered.drifted is None and answered.heldout_coverage is not None:
        text += "; there are too few rows to test for drift"
    return text


def broken_target_text(answered: Answered) -> str:
    """This is also logged as a warning, which no back end escapes."""
    broken = [group.value for group in answered.per_group if group.target_broken]
    where = f" where {printable(answered.per or '')} is {listed(broken)}" if broken else ""
    target = share(answered.target_risk or 0)
    return f"the error rate of the answered rows is above the target of {target} beyond noise{where}"


def _slice_tables(result: Summary) -> Iterator[Table]:
    """Yield a table for each column that the rows are sliced by, and for the groups of the threshold."""
    columns = {column: list(slices) for column, slices in groupby(result.slices, lambda one: one.column)}
    if result.answered and result.answered.per:
        columns.setdefault(result.answered.per, list(result.answered.per_group))
    for column, slices in columns.items():
        shown = slices_worth_showing(slices)
        hidden = len(slices) - len(shown)
        yield replace(slice_table(result, column, shown), footnote=f"{hidden:,} more in --json" if hidden else "")


def slices_worth_showing(slices: Sequence[Slice]) -> list[Slice]:
    """Return the first slices, which are the largest, and then any others that break the target."""
    broken = [one for one in slices[SHOWN_SLICES:] if one.target_broken]
    return [*slices[:SHOWN_SLICES], *broken[:SHOWN_SLICES]]


def slice_table(result: Summary, column: str, shown: Sequence[Slice], spelled: Spelling = threshold_text) -> Table:
    is_labelled = any(one.labelled for one in shown)
    cells: dict[str, Row] = {"rows": [f"{one.rows:,}" for one in shown]}
    if is_labelled:
        cells["accuracy"] = [percent(one.accuracy, one.accuracy_interval) for one in shown]
    if result.answered and result.answered.per == column:
        cells["threshold"] = ["review" if one.threshold is None else spelled(one.threshold) for one in shown]
    if shown[0].coverage is not None:
        cells["coverage"] = [percent(one.coverage, one.coverage_interval) for one in shown]
    if shown[0].coverage is not None and is_labelled:
        cells["risk"] = [percent(one.risk, one.risk_interval, 2) for one in shown]
    if any(one.target_broken for one in shown):
        cells[""] = [Span("above the target", "bad") if one.target_broken else "" for one in shown]
    return Table([column, *cells], list(zip((one.value for one in shown), *cells.values(), strict=True)))
