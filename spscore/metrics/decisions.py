"""Measuring the decisions in a dump's `abstain` column, on all its rows and on slices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.grouped_risk import p_value_of_excess
from spscore.metrics.intervals import Groups, Interval, Z
from spscore.metrics.labelling import Drawn, label_weights, with_drawn_labels
from spscore.metrics.slices import positions_among, slices_of, split_by
from spscore.metrics.thresholds import exact_interval
from spscore.store.dump import P_CORRECT, Dump

UNSEEN = "(not seen before)"


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The rows that have one value in a column. The measures from `threshold` on need an `abstain` column."""

    column: str
    value: str
    rows: int
    labelled: int
    accuracy: float | None
    accuracy_interval: Interval | None
    threshold: float | None = None
    answered: int | None = None
    coverage: float | None = None
    coverage_interval: Interval | None = None
    risk: float | None = None
    risk_interval: Interval | None = None
    target_broken: bool | None = None


@dataclass(frozen=True, kw_only=True)
class HandedOn:
    """The rows of a cascade's second stage."""

    rows: int
    share: float
    heldout_share: float
    answered: int
    answered_by: str | None
    """The bundle or the log that answered them. It is None while they wait for that."""
    threshold: float | None
    """The least confidence at which the large model answers."""
    target_agreement: float | None


@dataclass(frozen=True, kw_only=True)
class Answered:
    """The rows that were answered, and the threshold that chose them."""

    rows: int
    coverage: float
    coverage_interval: Interval | None = None
    risk: float | None
    risk_interval: Interval | None = None
    audited: int | None = None
    """If the labelled rows were drawn, the number of answered ones that `risk` is measured on."""
    left_blank: int | None = None
    """The number of further ones that have no label. The interval holds whether they are right or wrong."""
    expected_risk: float | None = None
    """The mean of 1 − `p_correct`. This estimate needs no labels, and holds only for rows like the held-out."""
    method: str | None = None
    threshold: float | None = None
    drifted: bool | None = None
    """None if the threshold is not spscore's, or if there were too few rows to tell."""
    heldout_coverage: float | None = None
    """The share of the held-out rows that the threshold answered."""
    target_risk: float | None = None
    target_coverage: float | None = None
    target_broken: bool | None = None
    """Whether the error rate is above `target_risk` beyond noise, overall or in a group. None if it is not known."""
    cost: float | None = None
    """The cost per labelled row, if the threshold was chosen by cost."""
    per: str | None = None
    per_group: tuple[Slice, ...] = ()
    handed_on: HandedOn | None = None


class Decisions:
    """A dump's rows, as the arrays that every slice is measured from."""

    def __init__(self, dump: Dump, loss: str) -> None:
        self._dump, self._rule, self.drawn = dump, dump.provenance.threshold, Drawn.of(dump)
        dump = with_drawn_labels(dump)
        self._labelled = dump.labelled
        self._given = ~dump.array("abstain") if dump.has("abstain") else None
        self._groups = dump.array("group_hash") if dump.has("group_hash") else None
        self._correct = dump.grades if self._labelled.any() else self._labelled
        self._loss = dump.losses(loss) if self._labelled.any() else np.empty(0)

    def answered(self) -> Answered | None:
        """Measure the rows that are answered. Return None if there is no `abstain` column, or no row."""
        if self._given is None or not len(self._given):
            return None
        rule, given = self._rule, self._given
        judged, blank = self._judged(np.flatnonzero(given))
        risk, risk_interval = self._risk(judged, blank)
        has_estimate = self._dump.provenance.p_correct and given.any()
        answered = Answered(
            rows=int(given.sum()),
            coverage=float(given.mean()),
            coverage_interval=self._share(given, np.ones_like(given))[1] if self._labelled.any() else None,
            risk=risk,
            risk_interval=risk_interval,
            audited=len(judged) if self.drawn else None,
            left_blank=blank if self.drawn else None,
            expected_risk=float(1 - self._dump.array(P_CORRECT)[given].mean()) if has_estimate else None,
        )
        if rule is None:
            return answered
        groups = self._rule_groups()
        per_group = tuple(self._slice(rule.per or "", value, rows, len(groups)) for value, rows in groups.items())
        is_broken = [self._breaks_target(judged, blank), *(group.target_broken for group in per_group)]
        return replace(
            answered,
            method=rule.method,
            threshold=rule.threshold,
            drifted=rule.drifted if rule.drift_tested else None,
            heldout_coverage=rule.coverage if rule.profile else None,
            target_risk=rule.target_risk,
            target_coverage=rule.target_coverage,
            target_broken=None if is_broken[0] is None else any(is_broken),
            cost=self._cost(),
            per=rule.per,
            per_group=per_group,
            handed_on=self._handed_on(given),
        )

    def _handed_on(self, given: Bools) -> HandedOn | None:
        run = self._dump.provenance
        is_replaced = run.has_two_models and not (run.threshold and run.threshold.cascade)
        if run.cascade is None or (cascade := run.cascade.rule.cascade) is None or is_replaced:
            return None
        handed = self._dump.handed_on
        return HandedOn(
            rows=int(handed.sum()),
            share=float(handed.mean()),
            heldout_share=cascade.handed_on,
            answered=int(given[handed].sum()),
            answered_by=run.cascade.answered_by,
            threshold=cascade.threshold,
            target_agreement=cascade.target_agreement,
        )

    def slices(self, column: str) -> list[Slice]:
        return self.measured(column, slices_of(self._dump, column, "--by"))

    def measured(self, column: str, slices: Mapping[str, Ints]) -> list[Slice]:
        """Measure some of a column's slices, which are compared with the target together."""
        return [self._slice(column, value, rows, len(slices)) for value, rows in slices.items()]

    def _rule_groups(self) -> dict[str, Ints]:
        if not (self._rule and self._rule.per):
            return {}
        known = list(self._rule.group_thresholds)
        members = split_by(positions_among(self._dump, self._rule.per, known), len(known) + 1)
        return {value: rows for value, rows in zip([*known, UNSEEN], members, strict=True) if len(rows)}

    def _slice(self, column: str, value: str, rows: Ints, tests: int) -> Slice:
        """`tests` is the number of slices that are compared with the target together."""
        labelled = self._judged(rows)[0] if self.drawn is None or self.drawn.describes(rows) else rows[:0]
        accuracy, interval = self._share(self._correct, labelled)
        measured = Slice(
            column=column,
            value=value,
            rows=len(rows),
            labelled=len(labelled),
            accuracy=accuracy,
            accuracy_interval=interval,
        )
        if self._given is None:
            return measured
        judged, blank = self._judged(rows[self._given[rows]])
        coverage, coverage_interval = self._share(self._given, rows)
        risk, risk_interval = self._risk(judged, blank)
        threshold = self._threshold_of(column, rows)
        if self._rule and self._rule.per == column and threshold is None:
            # The rule sends the whole group to review, so its coverage is certain.
            coverage_interval = (0.0, 0.0)
        return replace(
            measured,
            threshold=threshold,
            answered=int(self._given[rows].sum()),
            coverage=coverage,
            coverage_interval=coverage_interval,
            risk=risk,
            risk_interval=risk_interval,
            target_broken=self._breaks_target(judged, blank, tests),
        )

    def _judged(self, rows: Ints) -> tuple[Ints, int]:
        """Return the labelled rows that stand for `rows`, and the number of further ones that were left blank."""
        return self.drawn.evenly(rows) if self.drawn else (rows[self._labelled[rows]], 0)

    def _risk(self, judged: Ints, blank: int) -> tuple[float | None, Interval | None]:
        """Drawn rows are a random sample of this very set, so their interval is exact, whatever the groups."""
        if self.drawn is None or not len(judged):
            return self._share(self._loss, judged)
        return float(self._loss[judged].mean()), exact_interval(self._loss[judged].sum(), len(judged), blank)

    def _threshold_of(self, column: str, rows: Ints) -> float | None:
        if self._rule is None or self._rule.per != column:
            return self._rule.threshold if self._rule else None
        thresholds = self._rule.group_thresholds
        (position,) = positions_among(self._dump.select([column]).take(rows[:1]), column, list(thresholds))
        return [*thresholds.values(), None][int(position)]

    def _breaks_target(self, judged: Ints, blank: int, tests: int = 1) -> bool | None:
        """Return whether the error rate is above the target beyond noise. A target is never set on F1."""
        if self._rule is None or self._rule.target_risk is None:
            return None
        if self.drawn and len(judged):
            mistakes = len(judged) - self._correct[judged].sum()
            return exact_interval(mistakes, len(judged), blank, 0.025 / tests)[0] > self._rule.target_risk
        interval = self._share(self._correct, judged, z=NormalDist().inv_cdf(1 - 0.025 / tests))[1]
        if interval is None or 1 - interval[1] <= self._rule.target_risk:
            return None if interval is None else False
        # Wilson's interval is too narrow for a few rows or a few large groups, so the test on groups has to agree.
        assert self._groups is not None
        loss = 1 - self._correct[judged].astype(np.float64)
        return p_value_of_excess(self._groups[judged], loss, self._rule.target_risk) <= 0.025 / tests

    def _cost(self) -> float | None:
        rule, labelled = self._rule, self._dump.labelled
        if self._given is None or not (rule and rule.cost_wrong and rule.cost_review and labelled.any()):
            return None
        costs = row_costs(self._given, self._correct, rule.cost_wrong, rule.cost_review) + handing_costs(self._dump)
        return float(np.average(costs, weights=label_weights(self._dump)))

    def _share(self, values: Bools | Floats, rows: Ints | Bools, z: float = Z) -> tuple[float | None, Interval | None]:
        if not len(values) or not len(chosen := values[rows]):
            return None, None
        interval = None if self._groups is None else Groups(self._groups[rows]).share_interval(chosen, z)
        return float(chosen.mean()), interval


def row_costs(answered: Bools, grades: Bools | Floats, cost_wrong: float, cost_review: float) -> Floats:
    """A right answer costs nothing, and a review is taken to mend any mistake."""
    return np.where(answered, cost_wrong * (1.0 - grades), cost_review).astype(np.float64)


def handing_costs(dump: Dump) -> Floats:
    """Return what each row cost in a cascade's second stage, if the cascade's rule states that cost."""
    rule = dump.provenance.cascade and dump.provenance.cascade.rule
    if not (rule and rule.cascade and rule.cascade.cost_then):
        return np.zeros(len(dump))
    return np.where(dump.handed_on, rule.cascade.cost_then, 0.0)
