"""The details that the report shows for one set: its curves, confidence bins, slices and mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Ints
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups, Interval
from spscore.metrics.measures import MeasureOptions, Measures
from spscore.metrics.summary import judged_rows
from spscore.store.dump import CONFIDENCE, Dump

CURVE_POINTS = 400
BINS, BIN_ROWS = 10, 20
MAX_SLICES = 25
MISTAKES = 15
INTERVAL_GROUPS = 30
"""With fewer groups than this, a normal interval for an AUC is far too narrow."""


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    interval: Interval


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    accuracy: float
    interval: Interval
    aucs: dict[str, tuple[float, Interval | None]]


@dataclass(frozen=True)
class Slices:
    largest: list[Slice]
    left_out: int


class Breakdown:
    def __init__(self, dump: Dump) -> None:
        self.dump = dump.take(np.flatnonzero(dump.labelled))
        self._rows = judged_rows(self.dump, dump.provenance.loss)

    def coverages(self) -> Floats:
        return np.asarray((self._shown_ranks() + 1) / len(self.dump))

    def risks(self, method: str | None) -> Floats:
        """Return a method's risk at each of `coverages()`, or the oracle's if `method` is None."""
        confidence = -self._rows.loss if method is None else self._rows.confidences[method]
        return Ranking.of(confidence).curve(self._rows.loss).risks()[self._shown_ranks()]

    def bins(self, method: str) -> list[Bin]:
        """Split the rows by confidence into bins of about equal size. Tied rows stay in one bin."""
        confidence = self._rows.confidences[method]
        count = max(1, min(BINS, len(confidence) // BIN_ROWS))
        places = np.quantile(confidence, np.arange(1, count) / count).searchsorted(confidence)
        members = (np.flatnonzero(places == place) for place in np.unique(places))
        return [Bin(float(confidence[rows].mean()), *self._accuracy(rows)) for rows in members]

    def slices(self, column: str, with_auc: bool) -> Slices:
        encoded = pc.dictionary_encode(self.dump.texts(column).fill_null(""))
        codes, names = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        sizes = np.bincount(codes)
        slices = []
        for code in sorted(range(len(names)), key=lambda code: (-sizes[code], names[code]))[:MAX_SLICES]:
            rows = np.flatnonzero(codes == code)
            aucs = self._aucs(rows) if with_auc else {}
            slices.append(Slice(names[code] or "(blank)", len(rows), *self._accuracy(rows), aucs))
        return Slices(slices, len(names) - len(slices))

    def mistakes(self, method: str) -> list[dict[str, Any]]:
        """Return the most confident mistakes, with the columns that help a person to judge them."""
        wrong = np.flatnonzero(~self._rows.correct)
        worst = wrong[np.argsort(-self._rows.confidences[method][wrong], kind="stable")[:MISTAKES]]
        columns = [CONFIDENCE + method, "id", "entity", "prediction", "choice", "label", *self.dump.provenance.kept]
        shown = self.dump.take(worst).select(list(dict.fromkeys(columns)))
        return list(pa.table({name: shown.texts(name) for name in shown.table.column_names}).to_pylist())

    def _shown_ranks(self) -> Ints:
        return np.unique(np.linspace(0, len(self.dump) - 1, CURVE_POINTS).round().astype(np.int64))

    def _accuracy(self, rows: Ints) -> tuple[float, Interval]:
        correct = self._rows.correct[rows]
        return float(correct.mean()), Groups(self._rows.groups[rows]).share_interval(correct)

    def _aucs(self, rows: Ints) -> dict[str, tuple[float, Interval | None]]:
        run = self.dump.provenance
        measures = Measures(judged_rows(self.dump.take(rows), run.loss), MeasureOptions(run.auc_rule, run.loss, (), ()))
        spreads = measures.analytic() if measures.groups.count >= INTERVAL_GROUPS else {}
        aucs = {}
        for method in self.dump.methods:
            spread = spreads.get((method, "auc", 0))
            interval = (POINTS * spread.interval[0], POINTS * spread.interval[1]) if spread and spread.se else None
            aucs[method] = (POINTS * measures.values[method, "auc", 0], interval)
        return aucs
