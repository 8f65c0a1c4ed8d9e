"""The figures that `score` and `eval` give for a dump, and how they are measured."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from spscore.arrays import Floats
from spscore.errors import InputError
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.decisions import Answered, Decisions, Slice
from spscore.metrics.intervals import Interval
from spscore.metrics.labelling import with_drawn_labels, without_chosen_labels
from spscore.metrics.measures import Judged, MeasureOptions, Measures
from spscore.metrics.reliability import brier_score, expected_calibration_error
from spscore.store.dump import CONFIDENCE, ELSEWHERE, F1_COUNTS, P_CORRECT, Dump, Labelling, Provenance
from spscore.tasks.units import has_own_rows

_IN_POINTS = ("auc", "oracle_auc", "augrc", "difference")


@dataclass(frozen=True)
class WorkingPoint:
    """A risk and a coverage. The user chose one of them, and the interval belongs to the other."""

    risk: float
    coverage: float
    interval: Interval | None
    threshold: float | None = None
    """The lowest confidence that is answered there. It is None if no row is."""


@dataclass(frozen=True)
class Difference:
    """A method's AUC minus MaxProb's on the same rows. A negative difference is better."""

    auc: float
    interval: Interval | None
    se: float | None

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return ""
        if self.interval[0] <= 0 <= self.interval[1]:
            return "within noise"
        return "better" if self.auc < 0 else "worse"


@dataclass(frozen=True, kw_only=True)
class MethodResult:
    """One method's measures. A measure is None if there are no labels, or if it is undefined."""

    auc: float | None = None
    auc_interval: Interval | None = None
    auc_se: float | None = None
    vs_maxprob: Difference | None = None
    normalised_auc: float | None = None
    normalised_auc_interval: Interval | None = None
    augrc: float | None = None
    augrc_interval: Interval | None = None
    auroc: float | None = None
    auroc_interval: Interval | None = None
    ece: float | None = None
    brier: float | None = None
    """Both are None unless the confidence is a probability."""
    coverage_at_risk: tuple[WorkingPoint, ...] = ()
    risk_at_coverage: tuple[WorkingPoint, ...] = ()
    fit: str | None = None
    fitted_on: int = 0
    """The number of the scored rows that the method's calibrator was fitted on."""


@dataclass(frozen=True, kw_only=True)
class Probabilities:
    """The measures of `p_correct`, and the method that it was mapped from."""

    method: str
    fitted_on: int
    ece: float | None = None
    brier: float | None = None


@dataclass(frozen=True)
class Part:
    """The measures of some of the labelled rows."""

    rows: int
    accuracy: float
    f1: float | None
    auc: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """All the figures of one dump. The field names, here and in its parts, are the keys of the JSON."""

    source: str
    rows: int
    labelled: int
    unit: str = "row"
    examples: int | None = None
    """With another unit than "row", the number of examples that the rows are parts of."""
    gold: int | None = None
    missed: int | None = None
    """With the unit "entity", the number of gold entities, and of those that were never predicted and have no row."""
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    expected_accuracy: float | None = None
    """The mean of `p_correct`. It is an estimate that needs no labels, and holds only for rows like the held-out."""
    labelling: Labelling | None = None
    f1: float | None = None
    answer_rule: str | None = None
    by_squad: dict[str, float] | None = None
    loss: str
    oracle_auc: float | None = None
    oracle_auc_interval: Interval | None = None
    methods: dict[str, MethodResult]
    answerable: Part | None = None
    unanswerable: Part | None = None
    answered: Answered | None
    slices: tuple[Slice, ...] = ()
    p_correct: Probabilities | None = None
    intervals: str | None = None
    groups: int | None = None
    truncated: int | None
    skipped: int
    skipped_lines: tuple[int, ...]
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    device: str
    out: str | None = None
    signature: str


def is_flattered(fitted_on: int, rows: int) -> bool:
    """Return whether a calibrator was fitted on more of a set's rows than a few stray duplicates."""
    return fitted_on > 0.01 * rows


def confidence_of(dump: Dump, method: str) -> Floats:
    confidence = dump.array(CONFIDENCE + method)
    if confidence.dtype.kind != "f" or not np.isfinite(confidence).all():
        raise InputError(f"{dump.name}: is damaged: {CONFIDENCE}{method} holds values that are not finite numbers.")
    return confidence.astype(np.float64, copy=False)


def judged_rows(dump: Dump, loss: str) -> Judged:
    """Return the dump's labelled rows, as the arrays that the measures need."""
    rows = slice(None) if dump.labelled.all() else dump.labelled
    confidences = {method: confidence_of(dump, method)[rows] for method in dump.methods}
    unanswered = dump.unanswered[rows] if dump.unanswered.any() else None
    return Judged(dump.grades[rows], dump.losses(loss)[rows], dump.array("group_hash")[rows], confidences, unanswered)


def summary_of(dump: Dump, options: MeasureOptions, probabilities: Collection[str], by: Sequence[str]) -> Summary:
    """Measure a dump, and its slices in the columns `by`. The methods in `probabilities` also get ECE and Brier."""
    dump = without_chosen_labels(dump)
    decisions = Decisions(dump, options.loss)
    run = replace(dump.provenance, auc_rule=options.auc_rule, loss=options.loss)
    summary = Summary(
        source=dump.name,
        rows=len(dump),
        labelled=pc.count(dump.table["correct"]).as_py() if dump.has("correct") else 0,
        **_unit_counts(run),
        expected_accuracy=float(dump.array(P_CORRECT).mean()) if run.p_correct and len(dump) else None,
        labelling=run.labelling,
        methods={
            name: MethodResult(fit=run.fits.get(name), fitted_on=run.fitted_on.get(name, 0)) for name in dump.methods
        },
        truncated=pc.sum(dump.table["truncated"]).as_py() if dump.has("truncated") else None,
        skipped=len(run.skipped),
        skipped_lines=run.skipped,
        left_out=run.left_out,
        answered=decisions.answered(),
        slices=tuple(one for column in by for one in decisions.slices(column)),
        p_correct=_p_correct(dump),
        device=run.scored_by.device if run.scored_by else ELSEWHERE,
        loss=run.loss,
        signature=run.signature,
    )
    if not summary.labelled:
        return summary
    drawn = decisions.drawn
    # Its arrays would add to the peak of memory, which is reached while the rows are measured.
    del decisions
    rows = judged_rows(dump, options.loss)
    methods = dict(summary.methods)
    # An unanswered row states no probability, and would count as a perfect forecast of a mistake.
    given = slice(None) if rows.unanswered is None else ~rows.unanswered
    for name in probabilities if len(rows.grades[given]) else ():
        methods[name] = replace(methods[name], **_reliability(rows.confidences[name][given], rows.grades[given]))
    measures = Measures(rows, options)
    figures = _Figures(measures)
    methods = {name: _measured(bare, figures, name, options) for name, bare in methods.items()}
    labelled, accuracy, interval = summary.labelled, figures.value("", "accuracy"), figures.interval("", "accuracy")
    if drawn:
        labelled = int(drawn.labelled.sum())
        accuracy, interval = drawn.mean(with_drawn_labels(dump).grades, dump.array("group_hash"))
    return replace(
        summary,
        labelled=labelled,
        accuracy=accuracy,
        accuracy_interval=interval,
        oracle_auc=figures.value("", "oracle_auc"),
        oracle_auc_interval=figures.interval("", "oracle_auc"),
        methods=methods,
        f1=_f1(dump),
        answer_rule=run.answer_rule if dump.has("f1") and run.scored_by and not _counts_sets(dump) else None,
        by_squad=run.by_squad or None,
        answerable=_answerable_part(dump, True, options),
        unanswerable=_answerable_part(dump, False, options),
        intervals=measures.interval_method,
        groups=measures.groups.count,
    )


def measure_part(dump: Dump, options: MeasureOptions) -> Part:
    """Measure a dump without intervals. It must have a labelled row."""
    rows = judged_rows(dump, options.loss)
    curves = {name: Ranking.of(confidence).curve(rows.loss) for name, confidence in rows.confidences.items()}
    aucs = {name: POINTS * curve.auc(options.auc_rule) for name, curve in curves.items()}
    return Part(len(rows.loss), float(rows.grades.mean()), _f1(dump), aucs)


def _unit_counts(run: Provenance) -> dict[str, Any]:
    if (totals := run.totals) is None:
        return {}
    counts = {"unit": run.conditions.unit, "examples": totals.examples}
    gold = totals.true_positives + totals.false_negatives
    is_judged = has_own_rows(run) and gold + totals.false_positives > 0
    return counts | ({"gold": gold, "missed": totals.false_negatives} if is_judged else {})


def _counts_sets(dump: Dump) -> bool:
    """A kept column may have the name of a count."""
    return all(map(dump.has, F1_COUNTS)) and F1_COUNTS[0] not in dump.provenance.kept


def _f1(dump: Dump) -> float | None:
    """Return micro F1 over labels or entities, or else the mean of the answers' F1."""
    if totals := dump.provenance.totals:
        return _micro_f1(totals.true_positives, totals.false_positives, totals.false_negatives)
    if _counts_sets(dump):
        return _micro_f1(*(pc.sum(dump.table[name].filter(dump.labelled)).as_py() or 0 for name in F1_COUNTS))
    return float(1 - dump.losses("f1")[dump.labelled].mean()) if dump.has("f1") else None


def _micro_f1(found: int, wrong: int, missed: int) -> float:
    return 2 * found / (2 * found + wrong + missed) if wrong + missed else 1.0


def _answerable_part(dump: Dump, answerable: bool, options: MeasureOptions) -> Part | None:
    """Measure the answerable or the unanswerable questions. Return None if every question has an answer."""
    if not dump.has("answerable") or dump.table["answerable"].fill_null(True).to_numpy().all():
        return None
    rows = np.flatnonzero(dump.labelled & (dump.table["answerable"].fill_null(False).to_numpy() == answerable))
    return measure_part(dump.take(rows), options) if len(rows) else None


class _Figures:
    """Measures in the units that they are reported in: points for areas, and shares for the rest."""

    def __init__(self, measures: Measures) -> None:
        self._measures, self._spreads = measures, measures.spreads()

    def value(self, method: str, measure: str) -> float | None:
        value = self._measures.values.get((method, measure, 0), math.nan)
        return None if math.isnan(value) else value * _unit(measure)

    def interval(self, method: str, measure: str, at: float = 0) -> Interval | None:
        spread = self._spreads.get((method, measure, at))
        return (spread.interval[0] * _unit(measure), spread.interval[1] * _unit(measure)) if spread else None

    def se(self, method: str, measure: str) -> float | None:
        spread = self._spreads.get((method, measure, 0))
        return spread.se * _unit(measure) if spread else None

    def at_risk(self, method: str, risk: float) -> WorkingPoint:
        coverage = self._measures.values[method, "coverage", risk]
        threshold = self._measures.threshold_at(method, coverage)
        return WorkingPoint(risk, coverage, self.interval(method, "coverage", risk), threshold)

    def at_coverage(self, method: str, coverage: float) -> WorkingPoint:
        risk, threshold = self._measures.values[method, "risk", coverage], self._measures.threshold_at(method, coverage)
        return WorkingPoint(risk, coverage, self.interval(method, "risk", coverage), threshold)


def _unit(measure: str) -> int:
    return POINTS if measure in _IN_POINTS else 1


def _measured(method: MethodResult, figures: _Figures, name: str, options: MeasureOptions) -> MethodResult:
    difference = figures.value(name, "difference")
    return replace(
        method,
        auc=figures.value(name, "auc"),
        auc_interval=figures.interval(name, "auc"),
        auc_se=figures.se(name, "auc"),
        vs_maxprob=None
        if difference is None
        else Difference(difference, figures.interval(name, "difference"), figures.se(name, "difference")),
        normalised_auc=figures.value(name, "normalised_auc"),
        normalised_auc_interval=figures.interval(name, "normalised_auc"),
        augrc=figures.value(name, "augrc"),
        augrc_interval=figures.interval(name, "augrc"),
        auroc=figures.value(name, "auroc"),
        auroc_interval=figures.interval(name, "auroc"),
        coverage_at_risk=tuple(figures.at_risk(name, risk) for risk in options.at_risk),
        risk_at_coverage=tuple(figures.at_coverage(name, coverage) for coverage in options.at_coverage),
    )


def _reliability(probability: Floats, grades: Floats) -> dict[str, Any]:
    if probability.min() < 0 or probability.max() > 1 + 1e-9:
        return {}
    return {"ece": expected_calibration_error(probability, grades), "brier": brier_score(probability, grades)}


def _p_correct(dump: Dump) -> Probabilities | None:
    if (applied := dump.provenance.p_correct) is None:
        return None
    labelled = dump.labelled & ~dump.unanswered
    measures = _reliability(dump.array(P_CORRECT)[labelled], dump.grades[labelled]) if labelled.any() else {}
    return Probabilities(method=applied.method, fitted_on=applied.fitted_on, **measures)
