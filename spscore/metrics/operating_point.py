"""The threshold that meets a target on a dump's rows: for all of them or per group, with advice if none does."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.errors import InputError
from spscore.metrics.answering import answerable_rows
from spscore.metrics.curve import rows_covering
from spscore.metrics.figures import confidence_of
from spscore.metrics.intervals import Groups, effective_count
from spscore.metrics.slices import slices_of
from spscore.metrics.thresholds import Candidates, Cut, fewest_rows, graded_risk_bound, risk_bound, unseen_groups_bound
from spscore.store.dump import Dump
from spscore.store.threshold import ConfidenceProfile, Rule

log = logging.getLogger(__name__)

NOTABLE_OVERSHOOT = 0.02
NO_CUT = Cut(math.inf, 0, 0)
FEWEST_ROWS = 30
"""A group with fewer independent rows gets no threshold for a coverage or a cost."""
MET, TOO_FEW_ROWS, NOT_MET = "met", "too few rows", "not met"


@dataclass(frozen=True)
class Target:
    """What a threshold is chosen for."""

    risk: float | None
    coverage: float | None
    delta: float
    cost_wrong: float | None = None
    cost_review: float | None = None
    per: str | None = None
    """The column that has a threshold for each of its values."""

    def __bool__(self) -> bool:
        return bool(self.risk or self.coverage or self.cost_wrong)

    @property
    def costs(self) -> tuple[float, float] | None:
        """The cost of a wrong answer, and that of a review."""
        return (self.cost_wrong, self.cost_review) if self.cost_wrong and self.cost_review else None

    @property
    def needs_labels(self) -> bool:
        return bool(self.risk or self.costs)


@dataclass(frozen=True, kw_only=True)
class GroupPoint:
    """One group's threshold. Without one, all its rows go to review, and `status` says why."""

    value: str
    status: str
    rows: int
    threshold: float | None = None
    coverage: float = 0
    risk: float | None = None
    rows_needed: int | None = None


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """The field names are keys of `calibrate`'s JSON."""

    method: str
    met: bool
    guaranteed: bool
    threshold: float | None
    """If a target risk was not met, this is the threshold that meets it on these rows alone, with no guarantee."""
    rows: int
    groups: int
    design_effect: float
    """The number of rows that counted as one independent row."""
    coverage: float
    risk: float | None
    risk_bound: float | None = None
    """An upper bound on the true risk, which holds with probability 1 − delta."""
    rows_needed: int | None = None
    reachable_risk: float | None = None
    cost: float | None = None
    """The cost per row, estimated out of fold."""
    per_group: tuple[GroupPoint, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    """What `calibrate` returns. The field names are the keys of its JSON."""

    met: bool
    """False if no threshold meets the target."""
    model: str | None = None
    """The bundle's path, if anything was stored in it."""
    labelled: int
    mistakes: int
    mean_grade: float | None = None
    """None unless the rows are graded from 0 to 1. The risk is then the mean of 1 − grade."""
    fitted: tuple[str, ...] = ()
    fitted_rows: int = 0
    p_correct: tuple[str, ...] = ()
    """The methods for which a map to `p_correct` was stored."""
    target_risk: float | None
    target_coverage: float | None
    delta: float
    cost_wrong: float | None = None
    cost_review: float | None = None
    cost: float | None = None
    """The best threshold's cost per row, estimated out of fold."""
    cost_answering_all: float | None = None
    cost_reviewing_all: float | None = None
    method: str | None
    threshold: float | None
    """The deployed method's threshold. A row is answered if its confidence is at least this."""
    per: str | None = None
    per_group: tuple[GroupPoint, ...] = ()
    """With `per`, the best method's threshold for each group, in place of `threshold`."""
    thresholds: tuple[OperatingPoint, ...]
    """The threshold of every method, best first."""
    profile: ConfidenceProfile | None = field(default=None, repr=False)
    """A summary of the rows that the threshold was chosen on, which later rows are tested for drift against."""

    def __bool__(self) -> bool:
        return self.met


def rule_of(done: Calibrated) -> Rule | None:
    """Return the rule that was chosen, or None if there is none."""
    if done.method is None:
        return None
    return Rule(
        method=done.method,
        threshold=done.threshold,
        per=done.per,
        group_thresholds={group.value: group.threshold for group in done.per_group},
        target_risk=done.target_risk,
        target_coverage=done.target_coverage,
        delta=done.delta,
        cost_wrong=done.cost_wrong,
        cost_review=done.cost_review,
        coverage=done.thresholds[0].coverage,
        profile=done.profile,
    )


def operating_point(dump: Dump, method: str, target: Target) -> OperatingPoint:
    """Choose a threshold on rows that the method was not fitted on. For a risk or a cost, all must be labelled."""
    offered = dump.take(np.flatnonzero(answerable_rows(dump)))
    if not len(offered):
        raise InputError(f"{dump.name}: the model gave no answer to any row, so there is no threshold to set.")
    confidence, wrong = confidence_of(offered, method), _wrong(offered)
    effect = _design_effect(offered, confidence, wrong)
    candidates = Candidates(confidence, wrong, effect, offered.array("group_hash"))
    if target.costs:
        cheapest = candidates.cheapest(*target.costs)
        cut, met = cheapest or NO_CUT, cheapest is not None
    elif target.risk is None:
        wanted = rows_covering(target.coverage or 1, len(dump))
        cut, met = candidates.answering(wanted), wanted <= len(offered)
        _warn_of_ties(dump.name, method, cut.answered / len(dump), wanted / len(dump))
    else:
        passing = candidates.guaranteed(target.risk, target.delta)
        cut, met = passing or candidates.empirical(target.risk) or NO_CUT, passing is not None
    judged_groups = offered.array("group_hash")[offered.labelled & (confidence >= cut.threshold)]
    judged = len(judged_groups)
    point = OperatingPoint(
        method=method,
        met=met,
        guaranteed=met and target.risk is not None,
        threshold=cut.threshold if cut.answered else None,
        rows=len(dump),
        groups=dump.group_count(),
        design_effect=effect,
        coverage=cut.answered / len(dump),
        risk=cut.mistakes / judged if judged else None,
    )
    if target.costs:
        # The labels chose this threshold, so the same labels cannot bound its risk.
        return point
    if target.risk is None:
        bound = _bound(cut.mistakes, judged_groups, effect, target.delta, dump.is_graded) if judged else None
        return replace(point, risk_bound=bound)
    return replace(point, risk_bound=target.risk) if met else _with_advice(point, candidates, target.risk, target.delta)


def _wrong(dump: Dump) -> Bools | Floats:
    """Return which rows are known to be wrong, or in a graded table how wrong each is."""
    return np.where(dump.labelled, 1 - dump.grades, 0) if dump.is_graded else dump.labelled & ~dump.correct


def _bound(mistakes: float, groups: Ints, effect: float, delta: float, is_graded: bool) -> float:
    """Return an upper bound on the risk. `groups` has the group of each labelled row that is answered."""
    rows, count = len(groups), effective_count(np.unique(groups, return_counts=True)[1])
    bound = (graded_risk_bound if is_graded else risk_bound)(mistakes / effect, rows / effect, delta)
    return max(bound, unseen_groups_bound(mistakes / rows, count, delta))


def _design_effect(dump: Dump, confidence: Floats, wrong: Bools | Floats) -> float:
    """Return how many of these rows are worth one independent row. It is exactly 1 if no two share a group.

    Copies of a row always count as one, because they would be wrong together even if none is wrong here.
    """
    rows = np.rec.fromarrays([dump.array("content_hash"), confidence.round(5)])
    copies = np.unique(rows, return_counts=True)[1]
    groups = Groups(dump.array("group_hash"))
    clustered = groups.design_effect(wrong) if groups.count < len(dump) else 1.0
    return max(clustered, float((copies**2).sum() / copies.sum()))


def _with_advice(point: OperatingPoint, candidates: Candidates, risk: float, delta: float) -> OperatingPoint:
    growth = candidates.growth_needed(risk, delta)
    looser = (_two_digits(risk * 1.1**step) for step in range(1, math.ceil(-math.log(risk, 1.1))))
    return replace(
        point,
        rows_needed=None if growth is None else int(_two_digits(max(growth, 1.5) * point.rows)),
        reachable_risk=next((other for other in looser if other < 1 and candidates.guaranteed(other, delta)), None),
    )


def _warn_of_ties(name: str, method: str, coverage: float, wanted: float) -> None:
    if coverage > wanted + NOTABLE_OVERSHOOT:
        log.warning(
            "%s: so many rows tie in %s that the nearest threshold answers %.1f%%.", name, method, 100 * coverage
        )


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def point_per_group(dump: Dump, method: str, target: Target, column: str) -> OperatingPoint:
    """Choose each group's threshold on its own rows. Delta is split over the groups that are large enough to pass."""
    groups = {value: dump.take(rows) for value, rows in slices_of(dump, column, "--per").items()}
    sizes = [_independent_rows(group) for group in groups.values()]
    tested = _tested_count(sizes, target)
    each = replace(target, delta=target.delta / max(tested, 1), per=None)
    largest = set(np.argsort(-np.array(sizes), kind="stable")[:tested].tolist())
    points = {
        value: operating_point(group, method, each) if number in largest else None
        for number, (value, group) in enumerate(groups.items())
    }
    met = [point for point in points.values() if point and point.met]
    answered = sum(point.coverage * point.rows for point in met)
    judged = [point for point in met if point.risk is not None]
    return OperatingPoint(
        method=method,
        met=bool(met),
        guaranteed=bool(met) and target.risk is not None,
        threshold=None,
        rows=len(dump),
        groups=dump.group_count(),
        design_effect=max((point.design_effect for point in points.values() if point), default=1),
        coverage=answered / len(dump),
        risk=_pooled_risk(judged),
        risk_bound=target.risk if met else None,
        per_group=tuple(_group_point(value, len(groups[value]), point) for value, point in points.items()),
    )


def _independent_rows(group: Dump) -> float:
    hashes = group.array("group_hash")[answerable_rows(group)]
    return effective_count(np.unique(hashes, return_counts=True)[1]) if len(hashes) else 0


def _tested_count(sizes: Sequence[float], target: Target) -> int:
    """Return how many of the largest groups could each pass with an equal share of delta, if they had no mistake.

    It depends on the sizes alone. Choosing the groups by their labels would void the guarantee.
    """
    if target.risk is None:
        return sum(size >= FEWEST_ROWS for size in sizes)
    by_size = enumerate(sorted(sizes, reverse=True), 1)
    return sum(size >= fewest_rows(target.risk, target.delta / count) for count, size in by_size)


def _pooled_risk(points: Sequence[OperatingPoint]) -> float | None:
    weights = [point.coverage * point.rows for point in points]
    return float(np.average([point.risk or 0 for point in points], weights=weights)) if points else None


def _group_point(value: str, rows: int, point: OperatingPoint | None) -> GroupPoint:
    if point is None:
        return GroupPoint(value=value, status=TOO_FEW_ROWS, rows=rows)
    if not point.met:
        return GroupPoint(value=value, status=NOT_MET, rows=rows, rows_needed=point.rows_needed)
    return GroupPoint(
        value=value, status=MET, rows=rows, threshold=point.threshold, coverage=point.coverage, risk=point.risk
    )
