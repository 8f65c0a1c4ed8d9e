"""The report as a document: the verdict, the curves and the methods, and then a section for each set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from msgspec.structs import replace

from spscore.arrays import Ints
from spscore.errors import counted
from spscore.metrics.figures import confidence_of
from spscore.metrics.labelling import with_drawn_labels
from spscore.render.document import (
    Block,
    Document,
    Facts,
    Group,
    Heading,
    Headline,
    Image,
    Items,
    Note,
    Paragraph,
    Row,
    Span,
    Table,
    Tone,
)
from spscore.render.formatting import abridged, confidence_text, figure, percent
from spscore.render.html import to_page
from spscore.render.labelling import expected_text, labelling_text, weighing_text
from spscore.render.result import Result
from spscore.render.summary import (
    answered_text,
    difference_cell,
    handed_on_text,
    left_out_text,
    method_title,
    missed_text,
    part_tables,
    quality_text,
    reliability_tables,
    slice_table,
    working_point_tables,
)
from spscore.reporting import verdict
from spscore.reporting.decision import BROKEN, DRIFTED, HOLDS, IN_DOUBT, NO_TARGET, coverage_interval
from spscore.reporting.plots import (
    Plot,
    Plotter,
    confidences,
    group_curves,
    predicted_labels,
    sets_in_order,
    slices_at_threshold,
    styled,
)
from spscore.reporting.sets import ReportedSet, Slices, difference_rows, labelled_sets, methods_of
from spscore.reporting.shift import Shift
from spscore.store.dump import P_CORRECT, Dump

TITLE = "Selective prediction report"
SHOWN_MISTAKES, SHOWN_CONFUSIONS = 15, 8
TONES: dict[str, Tone] = {HOLDS: "good", BROKEN: "bad", IN_DOUBT: "doubt", DRIFTED: "doubt"}


@dataclass(frozen=True)
class _SetPlots:
    """One set's plots. A list is empty where the set has no such plot."""

    curves: list[Plot]
    reliability: list[Plot]
    slices: list[Plot]
    shift: list[Plot]
    labels: list[Plot]
    """The page has tables in place of `slices` and `labels`, so these are drawn only for files."""

    def __iter__(self) -> Iterator[Plot]:
        return chain(self.curves, self.reliability, self.slices, self.shift, self.labels)


def render_page(sets: Sequence[ReportedSet], plots_slices: bool) -> tuple[str, list[Plot]]:
    """Return the HTML page and its plots. With `plots_slices`, they include the slices, which the page tabulates."""
    with styled():
        plotter = Plotter(labelled_sets(sets))
        differences = _drawn(plotter.differences())
        plots, trend = [_plots_of(one, plotter, plots_slices) for one in sets], _drawn(sets_in_order(sets))
    document: list[Block] = [Group(list(_opening(sets)), "opening")]
    if trend:
        document += [Heading("Set by set", 2), *_images(trend)]
    if labelled_sets(sets):
        document += _curves(sets, [curve for own in plots for curve in own.curves])
        document += _methods(sets, differences)
    for number, (one, own) in enumerate(zip(sets, plots, strict=True), 1):
        document += [Heading(one.title, 2, _anchor(number)), *_section(one, own)]
    return to_page(document, TITLE), list(chain(trend, differences, *plots))


def _plots_of(one: ReportedSet, plotter: Plotter, plots_slices: bool) -> _SetPlots:
    is_labelled = bool(one.result.labelled)
    return _SetPlots(
        _drawn(plotter.risk_coverage(one), group_curves(one)) if is_labelled else [],
        [plotter.reliability(one)] if is_labelled else [],
        list(_slice_plots(one, plotter)) if plots_slices else [],
        _drawn(confidences(one, one.shift)) if one.shift else [],
        _drawn(predicted_labels(one, one.shift)) if one.shift and plots_slices else [],
    )


def _slice_plots(one: ReportedSet, plotter: Plotter) -> Iterator[Plot]:
    if one.result.labelled:
        yield from (plotter.by_prediction(one, slices) for slices in one.slices if slices.column == "prediction")
    for slices in one.slices:
        yield from _drawn(plotter.by_column(one, slices) if slices.aucs else None, slices_at_threshold(one, slices))


def _drawn(*plots: Plot | None) -> list[Plot]:
    return [plot for plot in plots if plot]


def _images(plots: Sequence[Plot]) -> Document:
    return [Image(plot.image("svg"), plot.description) for plot in plots]


def _anchor(number: int) -> str:
    return f"set-{number}"


def _code(text: str) -> Span:
    return Span(text, "code")


def _opening(sets: Sequence[ReportedSet]) -> Iterator[Block]:
    yield Headline(verdict.headline(sets), TONES.get(verdict.worst_outcome(sets)))
    yield Facts([(subject, [text]) for subject, text in verdict.setup(sets, abridged)])
    if not any(one.standing for one in sets):
        calibrate = "To see whether a target holds, set one with ", _code("spscore calibrate")
        yield Note((*calibrate, ", and give this command ", _code("--model"), " or ", _code("--threshold"), "."))
        return
    estimates = any(one.figures.expected_risk is not None for one in sets)
    rows = [
        [Span(one.title, link=_anchor(number)), f"{one.result.rows:,}", *_standing_cells(one, estimates)]
        for number, one in enumerate(sets, 1)
    ]
    header = ["set", "rows", "coverage", "risk", *(["expected risk"] if estimates else []), "verdict"]
    yield Table(header, rows, layout="records")
    yield Note(
        "Coverage is the share of rows answered, and risk is the share of those that are wrong. Brackets and bars "
        "hold 95% intervals. “Beyond noise” means that the whole interval is on one side of the target."
    )
    if estimates:
        yield Note(
            "The expected risk is an estimate from p_correct, and needs no labels. "
            "On rows unlike the held-out ones, the true risk is often higher."
        )


def _standing_cells(one: ReportedSet, with_estimate: bool) -> Row:
    expected = [percent(one.figures.expected_risk, digits=2)] if with_estimate else []
    if one.standing is None:
        return ["", "", *expected, "No threshold was applied."]
    answered, outcome = one.standing.answered, one.standing.outcome
    lead = (Span(f"{outcome.capitalize()}.", TONES[outcome]), " ") if outcome in TONES else ()
    reason = one.standing.text or ("No target is set." if outcome == NO_TARGET else "")
    coverage = percent(answered.coverage, coverage_interval(one.dump))
    return [coverage, percent(answered.risk, answered.risk_interval, 2), *expected, (*lead, reason)]


def _curves(sets: Sequence[ReportedSet], curves: Sequence[Plot]) -> Iterator[Block]:
    yield Heading("Risk-coverage curves", 2)
    yield Group(_images(curves), "grid")
    if any(one.standing and 0 < one.result.labelled < one.result.rows for one in sets):
        yield Note("The curves leave out unlabelled rows, so their coverage may differ from the table's.")


def _methods(sets: Sequence[ReportedSet], plots: Sequence[Plot]) -> Iterator[Block]:
    labelled, comparisons = labelled_sets(sets), sum(len(one.differences) for one in sets)
    yield Heading("Methods", 2)
    if comparisons and (headline := verdict.methods_headline(labelled)) != verdict.headline(sets):
        yield Paragraph(Span(headline, "strong"))
    yield Items(verdict.findings(labelled))
    note = (
        "A curve answers the most confident rows first. The AUC is its mean risk over all coverages, in points; "
        "lower is better. Brackets and bars hold 95% intervals."
    )
    if comparisons > 1:
        note += (
            " Here “beyond noise” means that the paired interval leaves out zero. That happens by chance once in 20 "
            f"comparisons, and this page makes {comparisons}."
        )
    yield Note(note)
    yield from _images(plots)
    if comparisons:
        names = [name for name in methods_of(sets) if any(name in one.differences for one in sets)]
        rows = [[title, *(difference_cell(row.get(name)) for name in names)] for title, row in difference_rows(sets)]
        yield Table(["set", *names], rows)


def _section(one: ReportedSet, plots: _SetPlots) -> Iterator[Block]:
    yield Paragraph(" ".join(_introduction(one.result)))
    if one.shift:
        yield from _shift(one.shift, plots.shift)
    for slices in one.slices:
        yield Heading(f"By {slices.column}", 3)
        yield _slices_table(one.result, slices)
    if one.result.labelled or one.figures.audited:
        yield from _mistakes(one)
    if one.result.labelled:
        yield from _measures(one.result, plots.reliability)
    yield Note(("Signature: ", _code(one.result.signature)))


def _introduction(result: Result) -> Iterator[str]:
    if result.labelled:
        yield f"{counted(result.rows, 'row')}, {result.labelled:,} labelled: {quality_text(result)}."
    elif not result.labelling:
        yield f"{counted(result.rows, 'row')}, without labels, so the risk is not known."
    if result.labelling:
        yield f"Labels: {labelling_text(result.labelling)}. {weighing_text(result.labelling)}".strip()
    if result.left_out:
        yield f"Every measure counts these rows as {left_out_text(result)}."
    if result.gold:
        yield missed_text(result)
    if result.answered:
        yield f"The threshold {answered_text(result.answered, abridged)}."
        if result.answered.handed_on:
            yield f"It {handed_on_text(result.answered.handed_on)}."
        if result.answered.heldout_coverage:
            yield f"It answered {percent(result.answered.heldout_coverage)} of the held-out rows."
    if expected := expected_text(result):
        yield f"It has an {expected}."


def _shift(shift: Shift, plots: Sequence[Plot]) -> Iterator[Block]:
    yield Heading("Confidences and predicted labels" if shift.labels else "Confidences", 3)
    advice = () if shift.reference else (" Name some with ", _code("--heldout"), ".")
    yield Paragraph((f"{shift.text} {shift.label_text}".strip(), *advice))
    yield Group(_images(plots), "grid")
    yield shift.confidence_table()
    if shift.labels:
        yield shift.label_table()
    if shift.drifted is False:
        yield Note(
            "The drift test sees only confidences. "
            "It cannot notice rows on which the model is just as confident, but more often wrong."
        )


def _slices_table(result: Result, slices: Slices) -> Table:
    table = slice_table(result, slices.column, slices.shown, confidence_text)
    if slices.left_out:
        table = replace(table, footnote=f"Left out: {counted(slices.left_out, 'smaller value')}.")
    if not slices.aucs:
        return table
    unlabelled = dict.fromkeys(result.methods, (None, None))
    aucs = ([figure(*auc) for auc in slices.aucs.get(one.value, unlabelled).values()] for one in slices.shown)
    titles = [f"AUC {method_title(name, method)}" for name, method in result.methods.items()]
    rows = [[*row, *more] for row, more in zip(table.rows, aucs, strict=True)]
    return replace(table, header=[*table.header, *titles], rows=rows)


def _mistakes(one: ReportedSet) -> Iterator[Block]:
    dump, method = with_drawn_labels(one.dump), one.leading_method
    wrong = np.flatnonzero(dump.labelled & ~dump.correct)
    yield Heading("Mistakes", 3)
    if not len(wrong):
        yield Paragraph("There are none.")
        return
    reviewed = dump.array("abstain") if dump.has("abstain") else np.zeros(len(dump), bool)
    made = f"The model made {counted(len(wrong), 'mistake')}."
    if dump.provenance.labelling:
        # These rows were drawn at unequal rates, so a share of them would describe nothing.
        yield Paragraph(f"The drawn rows hold {counted(len(wrong), 'mistake')}.")
    elif dump.has("abstain"):
        answered, right = wrong[~reviewed[wrong]], int((reviewed & dump.correct).sum())
        yield Paragraph(
            f"{made} It answered {len(answered):,} of them ({len(answered) / len(wrong):.1%}), and sent"
            f" {len(wrong) - len(answered):,} to review, along with {counted(right, 'right prediction')}."
        )
        yield from _confusions(dump, answered)
    else:
        yield Paragraph(made)
    by_method = f" (ranked by {method})" if len(one.result.methods) > 1 else ""
    yield Paragraph(
        f"The most confident mistakes{by_method}{', the answered ones first' if one.result.answered else ''}:"
    )
    worst = wrong[np.lexsort((-confidence_of(dump, method)[wrong], reviewed[wrong]))[:SHOWN_MISTAKES]]
    yield _mistakes_table(dump.take(worst), method)
    if dump.provenance.scored_by and not dump.provenance.kept:
        yield Note(
            ("A dump holds no input text. To see it here, score with ", _code("--keep"), " and the text columns.")
        )
    elif not dump.provenance.kept:
        yield Note(("To see other columns of the table here, name them with ", _code("--keep"), "."))


def _confusions(dump: Dump, rows: Ints) -> Iterator[Block]:
    """Yield a table of the pairs of a label and a prediction that recur most, if any recur."""
    if dump.has("label") and dump.has("prediction"):
        pairs = dump.select(["label", "prediction"]).take(rows)
        counts = Counter(zip(_texts(pairs, "label"), _texts(pairs, "prediction"), strict=True))
        if common := [[*pair, f"{count:,}"] for pair, count in counts.most_common(SHOWN_CONFUSIONS) if count > 1]:
            yield Table(["label", "prediction", "answered mistakes"], common, layout="texts")


def _mistakes_table(dump: Dump, method: str) -> Table:
    """Return the columns that help a person to judge the mistakes."""
    columns = [("confidence", list(map(confidence_text, confidence_of(dump, method).tolist())))]
    if dump.has("abstain"):
        columns += [("decision", ["review" if abstain else "answered" for abstain in dump.array("abstain")])]
    if dump.provenance.p_correct:
        columns += [(P_CORRECT, [f"{value:.3f}" for value in dump.array(P_CORRECT)])]
    names = filter(dump.has, dict.fromkeys(["id", "entity", "prediction", "choice", "label", *dump.provenance.kept]))
    columns += [(name, _texts(dump, name)) for name in names]
    header, cells = zip(*columns, strict=True)
    return Table(header, list(zip(*cells, strict=True)), layout="records")


def _texts(dump: Dump, column: str) -> list[str]:
    return list(dump.texts(column).fill_null("").to_pylist())


def _measures(result: Result, plots: Sequence[Plot]) -> Iterator[Block]:
    rows = [
        [
            method_title(name, method),
            figure(method.auc, method.auc_interval),
            figure(method.normalised_auc, method.normalised_auc_interval, ".3f"),
            figure(method.augrc, method.augrc_interval),
            figure(method.auroc, method.auroc_interval, ".3f"),
        ]
        for name, method in result.methods.items()
    ]
    yield Heading("Measures", 3)
    yield Table(["method", "AUC", "normalised AUC", "AUGRC", "AUROC"], rows)
    yield from part_tables(result)
    for table in reliability_tables(result):
        yield table
        yield Note(
            "ECE is the mean gap between a probability and the accuracy of the rows that get it. "
            "The Brier score is its mean squared error. Lower is better for both."
        )
    yield Group(_images(plots), "grid")
    yield Heading("Working points", 3)
    yield from working_point_tables(result, confidence_text)
    advice = "These describe this set. For a threshold that holds on new rows, use "
    yield Note((advice, _code("spscore calibrate --target-risk"), "."))
