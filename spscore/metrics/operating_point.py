"""The threshold that meets a target on a dump's rows: for all of them or per group, with advice if none does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.errors import InputError
from spscore.metrics.answering import answerable_rows
from spscore.metrics.curve import rows_covering
from spscore.metrics.drawn_thresholds import DrawnCandidates
from spscore.metrics.figures import confidence_of
from spscore.metrics.grouped_risk import added_size_for, grouped_risk_bound, largest_group_of
from spscore.metrics.intervals import Groups, effective_count
from spscore.metrics.labelling import Drawn
from spscore.metrics.slices import slices_of
from spscore.metrics.thresholds import Candidates, Cut, fewest_rows, graded_risk_bound, risk_bound
from spscore.store.dump import Dump, Labelling
from spscore.store.threshold import Cascade, ConfidenceProfile, Rule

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
    force: bool = False
    """Whether a threshold is taken even if the held-out rows show that it is of no use."""
    agreement: float | None = None
    cost_then: float | None = None
    """These two are for a cascade."""

    def __bool__(self) -> bool:
        return bool(self.risk or self.coverage or self.cost_wrong or self.agreement)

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
    """How many of the answered rows are worth one independent row. It describes them, and no test relies on it."""
    largest_group: int = 1
    """The guarantee allows for unseen groups of this many rows that are wholly wrong."""
    coverage: float
    risk: float | None
    risk_bound: float | None = None
    """An upper bound on the true risk, which holds with probability 1 − delta."""
    rows_needed: int | None = None
    reachable_risk: float | None = None
    cost: float | None = None
    """The cost per row, estimated out of fold."""
    per_group: tuple[GroupPoint, ...] = ()
    fault: str | None = None
    """Why the threshold is not to be used, though it is the best for the target. `met` is then false."""


@dataclass(frozen=True, kw_only=True)
class System:
    """How one model alone, or a cascade, fares on the held-out rows. The field names are keys of the JSON."""

    handed_on: float
    """The share of the rows that the large model is run on."""
    coverage: float
    risk: float | None = None
    agreement: float | None = None
    """The share of the rows that get the large model's prediction."""
    cost: float | None = None
    seconds_per_row: float | None = None


@dataclass(frozen=True, kw_only=True)
class CascadeChoice:
    """What `calibrate --then` adds to its result. The field names are keys of the JSON."""

    model: str
    target_agreement: float | None
    cost_then: float | None
    large_rows: int
    """The number of rows whose answer from the large model was used."""
    small: System
    large: System
    cascade: System | None
    drawback: str | None
    """Why one model alone would do as well. It is None if the cascade is worth it."""
    rule: Cascade | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    """What `calibrate` returns. The field names are the keys of its JSON."""

    met: bool
    """False if no threshold meets the target."""
    model: str | None = None
    """The bundle's path, if anything was stored in it."""
    labelled: int
    mistakes: int
    labelling: Labelling | None = None
    """How the labelled rows were drawn. If they were, each threshold's `rows` and `coverage` are the whole pool's."""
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
    unit: str | None = None
    log_model: str | None = None
    scale: str | None = None
    reviews_truncated: bool = False
    """These four say which rows the threshold holds for. See `Rule`."""
    cascade: CascadeChoice | None = None
    """With `then`, the second stage. `threshold` is then the confidence below which a row is handed on."""
    replaced: str | None = None
    """The bundle's earlier threshold, in words, if this one took its place."""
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
        unit=done.unit,
        log_model=done.log_model,
        scale=done.scale,
        reviews_truncated=done.reviews_truncated,
        cascade=done.cascade.rule if done.cascade else None,
    )


def operating_point(dump: Dump, method: str, target: Target, least_size: float = 1) -> OperatingPoint:
    """Choose a threshold on rows that the method was not fitted on.

    For a risk or a cost, all must be labelled, unless the dump records how its labelled rows were drawn.
    `least_size` is the size of the groups that could have been among these rows, if they are larger than any that is.
    """
    offered, groups, candidates = _candidates(dump, method, least_size)
    confidence, wrong, drawn = confidence_of(offered, method), _wrong(offered), Drawn.of(offered)
    if target.costs:
        cheapest = candidates.cheapest(*target.costs)
        cut, met = cheapest or NO_CUT, cheapest is not None
    elif target.risk is None:
        wanted = rows_covering(target.coverage or 1, len(dump))
        cut, met = candidates.answering(wanted), wanted <= len(offered)
    else:
        passing = candidates.guaranteed(target.risk, target.delta)
        cut, met = passing or candidates.empirical(target.risk) or NO_CUT, passing is not None
    is_judged = offered.labelled & (confidence >= cut.threshold)
    if drawn:
        is_judged &= drawn.keys < drawn.rates[confidence >= cut.threshold].min(initial=1)
    judged = int(is_judged.sum())
    point = OperatingPoint(
        method=method,
        met=met,
        guaranteed=met and target.risk is not None,
        threshold=cut.threshold if cut.answered else None,
        rows=len(dump),
        groups=dump.group_count(),
        design_effect=_design_effect(groups, wrong, is_judged),
        largest_group=candidates.largest_group,
        coverage=cut.answered / len(dump),
        risk=cut.mistakes / (cut.answered if drawn else judged) if judged else None,
    )
    if target.costs:
        # The labels chose this threshold, so the same labels cannot bound its risk.
        return point
    if target.risk is None:
        if drawn:
            wrong = np.maximum(wrong, drawn.blank)
            is_judged |= drawn.blank & (confidence >= cut.threshold)
        bound = _bound(wrong[is_judged], groups[is_judged], target.delta) if judged else None
        return replace(point, risk_bound=bound)
    if met:
        return replace(point, risk_bound=target.risk)
    return _with_advice(point, candidates, int(dump.labelled.sum()), target.risk, target.delta)


def first_guaranteed_risk(dump: Dump, method: str, risks: Iterable[float], delta: float) -> float | None:
    """Return the first of some targets that `operating_point` would meet."""
    _, _, candidates = _candidates(dump, method, 1)
    return next((risk for risk in risks if candidates.can_guarantee(risk, delta)), None)


def _candidates(dump: Dump, method: str, least_size: float) -> tuple[Dump, Ints, Candidates]:
    """Return the rows that a threshold could answer, their groups, and the thresholds among them."""
    offered = dump.take(np.flatnonzero(answerable_rows(dump)))
    if not len(offered):
        raise InputError(f"{dump.name}: the model gave no answer to any row, so there is no threshold to set.")
    confidence, wrong = confidence_of(offered, method), _wrong(offered)
    groups = groups_with_copies(offered, confidence)
    if drawn := Drawn.of(offered):
        return offered, groups, DrawnCandidates(confidence, wrong, groups, least_size, drawn)
    return offered, groups, Candidates(confidence, wrong, groups, least_size)


def _wrong(dump: Dump) -> Bools | Floats:
    """Return which rows are known to be wrong, or in a graded table how wrong each is."""
    return np.where(dump.labelled, 1 - dump.grades, 0) if dump.is_graded else dump.labelled & ~dump.correct


def _bound(wrong: Bools | Floats, groups: Ints, delta: float) -> float:
    """Return an upper bound on the risk, from the labelled rows that are answered."""
    bound = (risk_bound if wrong.dtype == bool else graded_risk_bound)(float(wrong.sum()), len(wrong), delta)
    if largest_group_of(groups) == 1:
        return bound
    return max(bound, grouped_risk_bound(groups, wrong.astype(np.float64), delta))


def groups_with_copies(dump: Dump, confidence: Floats) -> Ints:
    """Return each row's group. Copies of a row are wrong together, so they all join the group of one of them."""
    groups, contents, rounded = dump.array("group_hash"), dump.array("content_hash"), confidence.round(5)
    order = np.lexsort((groups, rounded, contents))
    is_first = np.append(True, (np.diff(contents[order]) != 0) | (np.diff(rounded[order]) != 0))
    joined = np.empty_like(groups)
    joined[order] = groups[order][is_first][is_first.cumsum() - 1]
    return joined


def _design_effect(groups: Ints, wrong: Bools | Floats, is_judged: Bools) -> float:
    """It is exactly 1 if no two rows share a group. If all are equally right, groups are taken to err as a whole."""
    rows = is_judged if is_judged.any() else slice(None)
    sizes = np.unique(groups[rows], return_counts=True)[1]
    if sizes.max() == 1 or not wrong[rows].var():
        return float(sizes.sum() / effective_count(sizes))
    return max(1.0, Groups(groups[rows]).design_effect(wrong[rows]))


def _with_advice(point: OperatingPoint, candidates: Candidates, rows: int, risk: float, delta: float) -> OperatingPoint:
    growth = candidates.growth_needed(risk, delta)
    looser = (_two_digits(risk * 1.1**step) for step in range(1, math.ceil(-math.log(risk, 1.1))))
    return replace(
        point,
        rows_needed=None if growth is None else int(_two_digits(max(growth, 1.5) * rows)),
        reachable_risk=next((other for other in looser if other < 1 and candidates.guaranteed(other, delta)), None),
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
    # A group's prediction is as much a matter of chance as its confidence, so it could have had any of these.
    hashes = [own for one in groups.values() if len(own := one.array("group_hash")[_evidence(one)])]
    largest_group = max(map(largest_group_of, hashes), default=1)
    shared_size = 1.0
    if column == "prediction" and target.risk:
        shared_size = max((added_size_for(own, target.risk) for own in hashes), default=1)
    points = {
        value: operating_point(group, method, each, shared_size) if number in largest else None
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
        largest_group=largest_group,
        coverage=answered / len(dump),
        risk=_pooled_risk(judged),
        risk_bound=target.risk if met else None,
        per_group=tuple(_group_point(value, len(groups[value]), point) for value, point in points.items()),
    )


def _evidence(dump: Dump) -> Bools:
    """Mark the rows that a threshold is tested on: all of them, or else those that were drawn."""
    drawn = Drawn.of(dump)
    return np.ones(len(dump), bool) if drawn is None else drawn.labelled | drawn.blank


def _independent_rows(group: Dump) -> float:
    hashes = group.array("group_hash")[answerable_rows(group) & _evidence(group)]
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
