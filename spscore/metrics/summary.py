"""A dump, measured."""

import math
from dataclasses import replace

import numpy as np

from spscore.arrays import Floats
from spscore.errors import InputError
from spscore.metrics.intervals import Interval
from spscore.metrics.measures import Judged, MeasureOptions, Measures
from spscore.metrics.result import Difference, MethodResult, Result, WorkingPoint
from spscore.store.dump import CONFIDENCE, Dump

POINTS = 100
_IN_POINTS = ("auc", "oracle_auc", "augrc", "difference")


def confidence_of(dump: Dump, method: str) -> Floats:
    confidence = dump.array(CONFIDENCE + method)
    if confidence.dtype.kind != "f" or not np.isfinite(confidence).all():
        raise InputError(f"{dump.name}: is damaged: {CONFIDENCE}{method} holds values that are not finite numbers.")
    return confidence.astype(np.float64, copy=False)


def judged_rows(dump: Dump) -> Judged:
    rows = dump.labelled
    correct = dump.correct[rows]
    confidences = {method: confidence_of(dump, method)[rows] for method in dump.methods}
    return Judged(correct, (~correct).astype(np.float64), dump.array("group_hash")[rows], confidences)


def summarise(dump: Dump, options: MeasureOptions) -> Result:
    run = replace(dump.provenance, auc_rule=options.auc_rule)
    result = Result(
        source=dump.name,
        rows=len(dump),
        labelled=int(dump.labelled.sum()),
        methods={name: MethodResult(fit=run.fits.get(name)) for name in dump.methods},
        truncated=int(dump.array("truncated").sum()) if dump.has("truncated") else None,
        skipped=len(run.skipped),
        skipped_lines=run.skipped,
        device=run.device,
        signature=run.signature,
        _dump=replace(dump, provenance=run),
    )
    if not result.labelled:
        return result
    measures = Measures(judged_rows(dump), options)
    figures = _Figures(measures)
    return replace(
        result,
        accuracy=figures.value("", "accuracy"),
        accuracy_interval=figures.interval("", "accuracy"),
        oracle_auc=figures.value("", "oracle_auc"),
        oracle_auc_interval=figures.interval("", "oracle_auc"),
        methods={name: _method_result(figures, name, options, run.fits.get(name)) for name in dump.methods},
        intervals=measures.interval_method,
        groups=measures.groups.count,
    )


class _Figures:
    """Measures in the units that they are reported in."""

    def __init__(self, measures: Measures) -> None:
        self.values, self._spreads = measures.values, measures.spreads()

    def value(self, method: str, measure: str) -> float | None:
        value = self.values.get((method, measure, 0), math.nan)
        return None if math.isnan(value) else value * _unit(measure)

    def interval(self, method: str, measure: str, at: float = 0) -> Interval | None:
        spread = self._spreads.get((method, measure, at))
        return (spread.interval[0] * _unit(measure), spread.interval[1] * _unit(measure)) if spread else None

    def se(self, method: str, measure: str) -> float | None:
        spread = self._spreads.get((method, measure, 0))
        return spread.se * _unit(measure) if spread else None


def _unit(measure: str) -> int:
    return POINTS if measure in _IN_POINTS else 1


def _method_result(figures: _Figures, name: str, options: MeasureOptions, fit: str | None) -> MethodResult:
    difference = figures.value(name, "difference")
    return MethodResult(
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
        coverage_at_risk=tuple(
            WorkingPoint(risk, figures.values[name, "coverage", risk], figures.interval(name, "coverage", risk))
            for risk in options.at_risk
        ),
        risk_at_coverage=tuple(
            WorkingPoint(figures.values[name, "risk", share], share, figures.interval(name, "risk", share))
            for share in options.at_coverage
        ),
        fit=fit,
    )
