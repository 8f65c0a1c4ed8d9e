"""Decisions and slices as plain text."""

from collections.abc import Sequence
from itertools import groupby

from spscore.errors import counted, listed, printable
from spscore.metrics.formatting import Rows, cost_text, percent, share, threshold_text
from spscore.metrics.result import Answered, Result, Slice

SHOWN_SLICES = 25
ABOVE_TARGET = "above the target"


def answered_text(answered: Answered) -> str:
    least = f"the threshold of its {printable(answered.per)}" if answered.per else threshold_text(answered.threshold)
    text = f"answered {counted(answered.rows, 'row')} ({answered.coverage:.1%})"
    text += f" where {printable(answered.method)} is at least {least}" if answered.method else ""
    if answered.risk is not None:
        text += f", at a risk of {percent(answered.risk, answered.risk_interval, 2)}"
    if answered.cost is not None:
        text += f" and a cost of {cost_text(answered.cost)} per row"
    if answered.target_broken:
        text += f"; {broken_target_text(answered)}"
    if answered.drifted:
        text += "; confidences have drifted from the held-out set's"
    elif answered.drifted is None and answered.heldout_coverage is not None:
        text += "; there are too few rows to test for drift"
    return text


def broken_target_text(answered: Answered) -> str:
    broken = [group.value for group in answered.per_group if group.target_broken]
    where = f" where {printable(answered.per or '')} is {listed(broken)}" if broken else ""
    target = share(answered.target_risk or 0)
    return f"the error rate of the answered rows is above the target of {target} beyond noise{where}"


def slice_tables(result: Result) -> list[Rows]:
    """Return a table for each column that the rows are sliced by, and for the groups of the threshold."""
    columns = {column: list(slices) for column, slices in groupby(result.slices, lambda one: one.column)}
    if result.answered and result.answered.per:
        columns.setdefault(result.answered.per, list(result.answered.per_group))
    per = result.answered.per if result.answered else None
    return [_shortened_table(column, slices, with_thresholds=column == per) for column, slices in columns.items()]


def slices_worth_showing(slices: Sequence[Slice]) -> list[Slice]:
    """Return the first slices, which are the largest, and then any others that break the target."""
    broken = [one for one in slices[SHOWN_SLICES:] if one.target_broken]
    return [*slices[:SHOWN_SLICES], *broken[:SHOWN_SLICES]]


def _shortened_table(column: str, slices: Sequence[Slice], with_thresholds: bool) -> Rows:
    shown = slices_worth_showing(slices)
    rows, hidden = slice_table(column, shown, with_thresholds), len(slices) - len(shown)
    return [*rows, [f"{hidden:,} more in --json", *[""] * (len(rows[0]) - 1)]] if hidden > 0 else rows


def slice_table(column: str, shown: Sequence[Slice], with_thresholds: bool) -> Rows:
    is_labelled = any(one.labelled for one in shown)
    cells = {"rows": [f"{one.rows:,}" for one in shown]}
    if is_labelled:
        cells["accuracy"] = [percent(one.accuracy, one.accuracy_interval) for one in shown]
    if with_thresholds:
        cells["threshold"] = ["review" if one.threshold is None else threshold_text(one.threshold) for one in shown]
    if shown[0].coverage is not None:
        cells["coverage"] = [percent(one.coverage, one.coverage_interval) for one in shown]
    if shown[0].coverage is not None and is_labelled:
        cells["risk"] = [percent(one.risk, one.risk_interval, 2) for one in shown]
    if any(one.target_broken for one in shown):
        cells[""] = [ABOVE_TARGET if one.target_broken else "" for one in shown]
    return [[column, *cells], *([one.value, *row] for one, *row in zip(shown, *cells.values(), strict=True))]
