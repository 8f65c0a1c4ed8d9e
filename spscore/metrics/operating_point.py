"""A method's threshold for a target, and advice for when no threshold meets it."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.errors import InputError
from spscore.metrics.answering import answerable_rows
from spscore.metrics.curve import rows_covering
from spscore.metrics.intervals import Groups, effective_count
from spscore.metrics.summary import confidence_of
from spscore.metrics.target import Target
from spscore.metrics.thresholds import Candidates, Cut, graded_risk_bound, risk_bound, unseen_groups_bound
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

NOTABLE_OVERSHOOT = 0.02
NO_CUT = Cut(math.inf, 0, 0)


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
