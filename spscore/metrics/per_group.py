"""A threshold for each value of a column, with one guarantee for all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spscore.metrics.answering import answerable_rows
from spscore.metrics.intervals import effective_count
from spscore.metrics.operating_point import GroupPoint, OperatingPoint, operating_point
from spscore.metrics.slices import slices_of
from spscore.metrics.target import Target
from spscore.metrics.thresholds import fewest_rows
from spscore.store.dump import Dump

FEWEST_ROWS = 30
"""A group with fewer independent rows gets no threshold for a coverage or a cost."""
MET, TOO_FEW_ROWS, NOT_MET = "met", "too few rows", "not met"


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
