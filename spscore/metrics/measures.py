"""Every measure of every method on one set of labelled rows, with standard errors and intervals."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import Curves, Ranking, normalised_auc, rows_covering
from spscore.metrics.intervals import BOOTSTRAP_ROWS, Groups, Influence, Spread, bootstrap_spread, normal_spread
from spscore.options.groups import DEFAULT_COVERAGES, DEFAULT_RISKS
from spscore.store.dump import PASSING_GRADE, REFERENCE

Key = tuple[str, str, float]
"""A method ("" for the set itself), a measure, and the risk or coverage that it is read at."""


@dataclass(frozen=True)
class MeasureOptions:
    auc_rule: str = "mean"
    loss: str = "error"
    at_risk: tuple[float, ...] = DEFAULT_RISKS
    at_coverage: tuple[float, ...] = DEFAULT_COVERAGES


@dataclass(frozen=True)
class Judged:
    """Labelled rows, and each method's confidence in them."""

    grades: Floats
    """1 for a right row and 0 for a wrong one. A graded table has values between them too."""
    loss: Floats
    groups: Ints
    confidences: Mapping[str, Floats]
    unanswered: Bools | None = None
    """The rows that no threshold answers, if there are any. They rank last."""

    @property
    def correct(self) -> Bools:
        return self.grades >= PASSING_GRADE


class Measures:
    def __init__(self, rows: Judged, options: MeasureOptions) -> None:
        self._rows, self._options = rows, options
        self._oracle = Ranking.by_loss(rows.loss)
        self._rankings = {name: Ranking.of(confidence) for name, confidence in rows.confidences.items()}
        self.groups = Groups(rows.groups)
        self.values = self._values(rows.grades, rows.loss)

    @property
    def interval_method(self) -> str:
        return "bootstrap" if len(self._rows.loss) <= BOOTSTRAP_ROWS else "analytic"

    def threshold_at(self, method: str, coverage: float) -> float | None:
        """Return the highest threshold that answers at least this share of the rows."""
        covered = self._covered[method]
        level = covered.searchsorted(max(1, rows_covering(coverage, int(covered[-1]))))
        return float(self._rankings[method].thresholds[level]) if coverage else None

    @cached_property
    def _covered(self) -> dict[str, Ints]:
        return {name: np.bincount(ranking.level).cumsum() for name, ranking in self._rankings.items()}

    @cached_property
    def _condensed(self) -> dict[str, Ranking]:
        return {name: ranking.condensed(self._rows.loss) for name, ranking in self._rankings.items()}

    def spreads(self) -> dict[Key, Spread | None]:
        if self.groups.count < 2:
            return {}
        return self.bootstrapped() if self.interval_method == "bootstrap" else self.analytic()

    def bootstrapped(self) -> dict[Key, Spread | None]:
        grades, loss = self._rows.grades, self._rows.loss
        blocks = [self._measured(grades, loss, counts) for counts in self.groups.resamples()]
        replicates = {key: np.concatenate([block[key] for block in blocks]) for key in self.values}
        return self._widened({key: bootstrap_spread(values) for key, values in replicates.items()})

    def analytic(self) -> dict[Key, Spread | None]:
        bounds = {"difference": (-1.0, 1.0), "normalised_auc": (0.0, math.inf)}
        spreads = {
            key: normal_spread(self.values[key], se, bounds.get(key[1], (0.0, 1.0)))
            for key, se in self._standard_errors()
        }
        return self._widened(spreads)

    def _widened(self, spreads: dict[Key, Spread | None]) -> dict[Key, Spread | None]:
        """Widen the intervals that rest on few mistakes, few right rows or few groups.

        Resampling cannot draw a kind of row that it has not seen, so fifteen right rows would prove a model perfect.
        """
        widened = dict(spreads)
        for key, value in self._plausible_values(spreads):
            if spread := widened.get(key):
                widened[key] = spread.reaching(value)
        return widened

    def _plausible_values(self, spreads: dict[Key, Spread | None]) -> Iterator[tuple[Key, float]]:
        """Yield what each measure would be if as many groups as could have gone unseen were all wrong, or all right."""
        grades, loss, groups = self._rows.grades, self._rows.loss, self.groups
        # A ranking with no fault in it gives the same AUROC in every resample.
        flawless = {key[0] for key, one in spreads.items() if key[1] == "auroc" and one and one.se < 1e-9}
        for extreme, outcomes in ((1, grades < 1), (0, grades > 0)):
            if (are_few := groups.are_few(outcomes)) or flawless:
                share = groups.unseen_share(slice(None))
                values = self._values(grades + share * (1 - extreme - grades), loss + share * (extreme - loss))
                for key, value in values.items():
                    if are_few or (key[0] in flawless and key[1] in ("auroc", "normalised_auc")):
                        yield key, 0 if key[1] == "difference" else value
            for name, ranking in self._rankings.items():
                curve = ranking.curve(loss)
                for coverage in self._options.at_coverage:
                    covered = ranking.level <= curve.covered.searchsorted(curve.rows_at(coverage))
                    if groups.are_few(outcomes & covered):
                        risk = self.values[name, "risk", coverage]
                        yield (name, "risk", coverage), risk + groups.unseen_share(covered) * (extreme - risk)

    def _values(self, grades: Floats, loss: Floats) -> dict[Key, float]:
        return {key: float(value) for key, value in self._measured(grades, loss).items()}

    def _measured(self, grades: Floats, loss: Floats, counts: Ints | None = None) -> dict[Key, Floats]:
        """Measure the rows as they are, or each of the resamples in `counts`."""

        def curves_of(ranking: Ranking) -> Curves:
            return ranking.curve(loss) if counts is None else ranking.curves(loss, counts)

        options = self._options
        best = curves_of(self._oracle)
        oracle = best.aucs(options.auc_rule)
        accuracy = grades.mean() if counts is None else (grades * counts).sum(axis=1) / best.row_counts
        values: dict[Key, Floats] = {("", "accuracy", 0): np.asarray(accuracy), ("", "oracle_auc", 0): oracle}
        most = 1 - self._unanswered_share(counts)
        for name, ranking in (self._rankings if counts is None else self._condensed).items():
            curves = curves_of(ranking)
            auc = values[name, "auc", 0] = curves.aucs(options.auc_rule)
            values[name, "normalised_auc", 0] = normalised_auc(auc, oracle, curves.errors)
            values[name, "augrc", 0] = curves.augrcs
            values[name, "auroc", 0] = curves.aurocs
            values |= {
                (name, "coverage", risk): np.minimum(curves.coverages_at(risk), most) for risk in options.at_risk
            }
            values |= {(name, "risk", coverage): curves.risks_at(coverage) for coverage in options.at_coverage}
        for name in self._compared:
            values[name, "difference", 0] = values[name, "auc", 0] - values[REFERENCE, "auc", 0]
        return values

    def _unanswered_share(self, counts: Ints | None) -> Floats:
        if (unanswered := self._rows.unanswered) is None:
            return np.zeros(())
        return np.asarray(unanswered.mean() if counts is None else counts @ unanswered / counts.sum(axis=1))

    def _standard_errors(self) -> Iterator[tuple[Key, float]]:
        """Each influence function has a value per row, so it is dropped as soon as it has been used."""
        loss, options, se = self._rows.loss, self._options, self.groups.standard_error
        oracle = Influence(self._oracle, loss)
        oracle_auc, oracle_gap = oracle.auc, oracle.curve.error - self.values["", "oracle_auc", 0]
        yield ("", "accuracy", 0), se(np.asarray(self._rows.grades, np.float64))
        yield ("", "oracle_auc", 0), se(oracle_auc)
        reference = None
        for name in sorted(self._rankings, key=lambda name: name != REFERENCE):
            influence = Influence(self._rankings[name], loss)
            auc = influence.auc
            yield (name, "auc", 0), se(auc)
            if not math.isnan(share := self.values[name, "normalised_auc", 0]):
                yield (name, "normalised_auc", 0), se(_excess(auc, oracle_auc, loss, share) / oracle_gap)
            if name == REFERENCE and self._compared:
                reference = auc
            elif reference is not None:
                yield (name, "difference", 0), se(auc - reference)
            del auc
            yield (name, "augrc", 0), se(influence.augrc)
            yield (name, "auroc", 0), se(influence.auroc)
            yield from (((name, "coverage", risk), se(influence.coverage_at(risk))) for risk in options.at_risk)
            yield from (((name, "risk", share), se(influence.risk_at(share))) for share in options.at_coverage)

    @property
    def _compared(self) -> list[str]:
        return [name for name in self._rankings if name != REFERENCE] if REFERENCE in self._rankings else []


def _excess(auc: Floats, oracle: Floats, loss: Floats, share: float) -> Floats:
    """Return auc − oracle − share × (loss − oracle), in one new array."""
    excess = oracle - loss
    excess *= share
    excess += auc
    excess -= oracle
    return excess
