"""Drawing risk-coverage curves on matplotlib axes, for `Result.plot` and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from spscore.arrays import Floats
from spscore.errors import printable
from spscore.metrics.curve import Ranking
from spscore.metrics.decisions import Answered, Decisions
from spscore.metrics.figures import Summary, judged_rows
from spscore.metrics.intervals import Interval
from spscore.render.formatting import confidence_text, share, shortened
from spscore.render.summary import method_title
from spscore.store.dump import GRADED, Dump

CURVE_POINTS = 400
SETTLED_COVERAGE = 0.02
"""Below this coverage, one mistake is a risk of up to 100%, which would flatten the rest of a plot."""
GREY, RED = "#888888", "#b04400"

Styles = Mapping[str, Mapping[str, Any]]


def plot_curves(result: Summary, dump: Dump, methods: Sequence[str], axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(layout="constrained").add_subplot()
    earlier_top = axes.get_ylim()[1] if axes.lines else 0
    draw_curves(axes, result, dump, {name: {} for name in methods or result.methods})
    axes.set_ylim(top=max(earlier_top, axes.get_ylim()[1]))
    # Another result may have been drawn on these axes, under the same target.
    named = {label: line for line in axes.lines if not (label := str(line.get_label())).startswith("_child")}
    for text in axes.legend(named.values(), named, fontsize="small").get_texts():
        text.set_parse_math(False)
    return axes


def draw_curves(axes: Axes, result: Summary, dump: Dump, styles: Styles) -> list[Line2D]:
    """Draw the curves of the methods in `styles` and of the oracle, and the threshold. Return the legend's lines."""
    rows, lines, heights = judged_rows(dump, result.loss), [], []
    for name, style in styles.items():
        coverages, risks = thinned_curve(rows.confidences[name], rows.loss)
        label = f"{plot_label(method_title(name, result.methods[name]))}: AUC {result.methods[name].auc:.2f}"
        lines += axes.plot(coverages, risks, linewidth=1.3, label=label, **style)
        heights.append(settled_height(coverages, risks))
    label = f"oracle: AUC {result.oracle_auc:.2f}"
    lines += axes.plot(*thinned_curve(-rows.loss, rows.loss), color=GREY, linestyle="--", linewidth=1.2, label=label)

    # The curves are those of the labelled rows, so the mark must be too.
    labelled = dump if result.labelled == result.rows else dump.take(np.flatnonzero(dump.labelled))
    if answered := Decisions(labelled, result.loss).answered():
        colour = dict(zip(styles, lines, strict=False)).get(answered.method or "")
        if answered.risk is not None:
            mark = mark_threshold(axes, answered.coverage, answered.risk, answered.risk_interval, colour)
            mark.set_label(_threshold_label(answered))
            lines.append(mark)
        lines += mark_target(axes, answered)
        heights += [answered.risk or 0, answered.target_risk or 0]
    finish_axes(axes, max(heights), result.loss)
    return lines


def thinned_curve(confidence: Floats, loss: Floats) -> tuple[Floats, Floats]:
    """Return as many of a curve's coverages and risks as a plot can show."""
    ranks = np.unique(np.linspace(0, len(loss) - 1, CURVE_POINTS).round().astype(np.int64))
    return np.asarray((ranks + 1) / len(loss)), Ranking.of(confidence).curve(loss).risks()[ranks]


def settled_height(coverages: Floats, risks: Floats) -> float:
    return float(risks[coverages >= SETTLED_COVERAGE].max())


def mark_threshold(axes: Axes, coverage: float, risk: float, interval: Interval | None, on: Line2D | None) -> Line2D:
    """Mark a threshold with a dot in the colour of its curve, and a bar for the interval of its risk."""
    colour = on.get_color() if on else GREY
    axes.plot([coverage] * 2, interval or [risk] * 2, color=colour, linewidth=1.6)
    (dot,) = axes.plot(coverage, risk, "o", color=colour, markersize=8, markeredgecolor="white", clip_on=False)
    dot.set_zorder(4)
    return dot


def mark_target(axes: Axes, answered: Answered) -> list[Line2D]:
    style: dict[str, Any] = {"color": RED, "linestyle": ":", "linewidth": 1.3}
    if answered.target_risk:
        return [axes.axhline(answered.target_risk, label=f"target: {share(answered.target_risk)} risk", **style)]
    if coverage := answered.target_coverage:
        return [axes.axvline(coverage, label=f"target: {share(coverage)} coverage", **style)]
    return []


def finish_axes(axes: Axes, height: float, loss: str) -> None:
    axes.set(xlim=(0, 1), ylim=(-0.01 * height, min(1.02, 1.08 * height) or 0.05), xlabel="coverage")
    axes.set_ylabel(risk_name(loss))
    show_as_percent(axes.xaxis, axes.yaxis)


def risk_name(loss: str) -> str:
    return {"f1": "risk (1 − F1)", GRADED: "risk (1 − grade)"}.get(loss, "risk")


def show_as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}%")


def plot_label(text: str, limit: int = 32) -> str:
    """Return a user's text as a plot can draw it. An SVG may hold no control character."""
    return shortened(printable(text), limit)


def _threshold_label(answered: Answered) -> str:
    if answered.handed_on and answered.handed_on.answered_by:
        name = "cascade"
    elif answered.per:
        name = f"thresholds per {plot_label(answered.per, 16)}"
    else:
        name = "answered" if answered.threshold is None else f"threshold {confidence_text(answered.threshold)}"
    return f"{name}: {answered.coverage:.1%} at {answered.risk:.2%}"
