"""The report's plots. Draw them inside `styled()`."""

import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spscore.arrays import Floats
from spscore.metrics.decisions import Decisions, Slice
from spscore.metrics.figures import confidence_of
from spscore.metrics.intervals import Interval
from spscore.metrics.reliability import bins_of
from spscore.metrics.slices import positions_among
from spscore.options.forms import PathLike
from spscore.render.curves import (
    GREY,
    RED,
    draw_curves,
    finish_axes,
    mark_target,
    mark_threshold,
    plot_label,
    risk_name,
    settled_height,
    show_as_percent,
    thinned_curve,
)
from spscore.render.formatting import confidence_text, share
from spscore.render.summary import accuracy_name, method_title
from spscore.reporting.sets import ReportedSet, Slices, difference_rows, methods_of
from spscore.reporting.shift import SHOWN_LABELS, Shift
from spscore.store.dump import P_CORRECT
from spscore.store.threshold import NEVER

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vPX<>"
DASHES = ("-", (0, (4, 1, 1, 1)), ":")
"""When the colours run out, they are used again with the next of these line styles."""
P_CORRECT_STYLE: dict[str, Any] = {"color": "#6a3d9a", "marker": "*", "markersize": 7, "linestyle": ":"}
BLUE = COLOURS[1]
MOST_NINES = 7
MAX_LINES_IN_AXES = 6
FLAT_TICKS, MOST_TICKS = 5, 30
WIDTH = 5.6
STYLE: Any = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "spscore",
    # A label with two dollar signs is text, not a formula.
    "text.parse_math": False,
    "text.usetex": False,
}


@dataclass(frozen=True)
class Plot:
    name: str
    description: str
    figure: Figure

    def image(self, form: str) -> bytes:
        content = io.BytesIO()
        undated = {"Date": None, "Creator": "spscore"} if form == "svg" else {"Software": "spscore"}
        with styled():
            self.figure.savefig(content, format=form, dpi=150, metadata=undated)
        return content.getvalue()


def figure_paths(plots: Sequence[Plot], folder: PathLike, figure_format: str) -> dict[Path, Plot]:
    """Give each plot a file in `folder`. The names are safe on any file system, and distinct even ignoring case."""
    names = [re.sub(r"[^\w.-]+", "_", plot.name).lstrip(".")[:120] for plot in plots]
    uses = Counter(map(str.casefold, names))
    distinct = [name if uses[name.casefold()] == 1 else f"{name}-{n}" for n, name in enumerate(names, 1)]
    return {Path(folder) / f"{name}.{figure_format}": plot for name, plot in zip(distinct, plots, strict=True)}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # An SVG's text is drawn by the browser, which has the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Plotter:
    """Draws the plots that compare the methods, with the same colour and marker for a method in all of them."""

    def __init__(self, sets: Sequence[ReportedSet]) -> None:
        self._sets = sets
        styles = zip(methods_of(sets), cycle(COLOURS), cycle(MARKERS))
        self._styles: dict[str, dict[str, Any]] = {
            name: {"color": c, "marker": m, "markersize": 4, "linestyle": DASHES[n // len(COLOURS) % len(DASHES)]}
            for n, (name, c, m) in enumerate(styles)
        }

    def differences(self) -> Plot | None:
        rows = difference_rows(self._sets)
        if not rows:
            return None
        dots = [{name: (d.auc, d.interval) for name, d in differences.items()} for _, differences in rows]
        figure, axes = self._dot_plot("AUC against MaxProb", [title for title, _ in rows], dots, 1.5 * WIDTH)
        axes.axvline(0, color=COLOURS[0], linewidth=1)
        axes.set_xlabel("AUC minus MaxProb's, in points, with 95% interval (left is better)")
        return Plot("auc-against-maxprob", "Each method's AUC minus MaxProb's, by set", figure)

    def risk_coverage(self, one: ReportedSet) -> Plot:
        figure, axes = _new_figure(f"Risk against coverage: {plot_label(one.title)}")
        styles = {name: self._styles[name] | {"marker": ""} for name in one.result.methods}
        # Curves often lie on one another, and the deployed method's is the one that must show.
        styles[one.leading_method]["zorder"] = 2.1
        _add_legend(figure, draw_curves(axes, one.result, one.dump, styles))
        return Plot(f"{one.name}-risk-coverage", f"Risk-coverage curves for {one.name}", figure)

    def reliability(self, one: ReportedSet) -> Plot:
        figure, axes = _new_figure(f"Accuracy against confidence: {plot_label(one.title)}")
        drawn = [
            (plot_label(method_title(name, method)), confidence_of(one.dump, name), self._styles[name])
            for name, method in one.result.methods.items()
        ]
        drawn += [(P_CORRECT, one.dump.array(P_CORRECT), P_CORRECT_STYLE)] if one.result.p_correct else []
        lines, every_place = [], []
        for label, confidence, style in drawn:
            bins = bins_of(one.dump, confidence)
            places = [b.confidence for b in bins]
            lines += axes.plot(places, [b.accuracy for b in bins], linewidth=1.1, label=label, **style)
            axes.vlines(places, *zip(*(b.interval for b in bins), strict=True), color=style["color"], alpha=0.3)
            every_place += places
        if min(every_place) >= 0 and max(every_place) <= 1:
            ends = [min(every_place), max(every_place)]
            lines += axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1, label="accuracy = confidence")
        axes.set(xlabel="mean confidence, in bins of equal size", ylabel=accuracy_name(one.result))
        show_as_percent(axes.yaxis)
        _add_legend(figure, lines)
        return Plot(f"{one.name}-accuracy-by-confidence", f"Accuracy against confidence for {one.name}", figure)

    def by_prediction(self, one: ReportedSet, slices: Slices) -> Plot:
        shown = [part for part in slices.shown if part.labelled]
        dots = [{"": (part.accuracy or 0, part.accuracy_interval)} for part in shown]
        figure, axes = self._dot_plot(
            f"Accuracy by predicted label: {plot_label(one.title)}", _slice_titles(shown), dots
        )
        axes.axvline(one.result.accuracy or 0, color=GREY, linestyle="--", linewidth=1)
        axes.set_xlabel(f"{accuracy_name(one.result)}, with 95% interval (dashed: all rows)")
        show_as_percent(axes.xaxis)
        return Plot(f"{one.name}-accuracy-by-prediction", f"Accuracy by predicted label for {one.name}", figure)

    def by_column(self, one: ReportedSet, slices: Slices) -> Plot:
        column, shown = slices.column, [part for part in slices.shown if part.value in slices.aucs]
        title = f"AUC by {plot_label(column)}: {plot_label(one.title)}"
        figure, axes = self._dot_plot(title, _slice_titles(shown), [slices.aucs[part.value] for part in shown])
        axes.set_xlabel("AUC (left is better)")
        return Plot(f"{one.name}-by-{column}", f"AUC by {column} for {one.name}", figure)

    def _dot_plot(
        self,
        title: str,
        rows: Sequence[str],
        dots: Sequence[Mapping[str, tuple[float, Interval | None]]],
        width: float = WIDTH,
    ) -> tuple[Figure, Axes]:
        methods = list(dict.fromkeys(name for row in dots for name in row))
        figure, axes = _new_figure(title, (width, 1.3 + len(rows) * (0.16 + 0.13 * len(methods))))
        for place, row in enumerate(dots):
            for name, (value, interval) in row.items():
                style = self._styles.get(name, {"color": COLOURS[0], "marker": "o", "markersize": 4})
                height = place + 0.7 * (methods.index(name) + 0.5) / len(methods) - 0.35
                axes.plot(interval or [value] * 2, [height] * 2, color=style["color"], linewidth=1.3)
                axes.plot(value, height, **style)
        _label_rows(axes, rows)
        if methods != [""]:
            figure.legend(
                *self._legend(methods), loc="outside lower center", ncols=min(len(methods), int(width // 2.4))
            )
        return figure, axes

    def _legend(self, methods: Sequence[str]) -> tuple[list[Line2D], list[str]]:
        results = [item for one in self._sets for item in one.result.methods.items()]
        titles = [max((method_title(*item) for item in results if item[0] == name), key=len) for name in methods]
        return [Line2D([], [], **self._styles[name]) for name in methods], list(map(plot_label, titles))


def group_curves(one: ReportedSet) -> Plot | None:
    """Draw the deployed method's curve in each of the largest groups, with that group's threshold."""
    dump, answered, rule = one.dump, one.result.answered, one.dump.provenance.threshold
    if not (answered and rule and rule.per and rule.method in dump.methods):
        return None
    groups = [group for group in answered.per_group if group.labelled and group.value in rule.group_thresholds]
    shown = sorted(groups, key=lambda group: -group.rows)[: len(COLOURS)]
    if not shown:
        return None
    largest = f"the {len(shown)} largest groups of " if len(shown) < len(groups) else ""
    figure, axes = _new_figure(
        f"Thresholds for {largest or 'each '}{plot_label(rule.per, 16)}: {plot_label(one.title, 24)}"
    )
    positions = positions_among(dump, rule.per, [group.value for group in shown])
    members = {group.value: np.flatnonzero((positions == n) & dump.labelled) for n, group in enumerate(shown)}
    confidence, loss = confidence_of(dump, rule.method), dump.losses(one.result.loss)
    lines, heights = [], [rule.target_risk or 0]
    for group, colour in zip(Decisions(dump, one.result.loss).measured(rule.per, members), COLOURS, strict=False):
        curve = thinned_curve(confidence[members[group.value]], loss[members[group.value]])
        threshold = "all to review" if group.threshold is None else f"threshold {confidence_text(group.threshold)}"
        lines += axes.plot(*curve, color=colour, linewidth=1.3, label=f"{plot_label(group.value, 18)}: {threshold}")
        heights += [settled_height(*curve), group.risk or 0]
        if group.coverage and group.risk is not None:
            mark_threshold(axes, group.coverage, group.risk, group.risk_interval, lines[-1])
    lines += mark_target(axes, answered)
    finish_axes(axes, max(heights), one.result.loss)
    axes.set_xlabel("coverage within the group")
    _add_legend(figure, lines)
    return Plot(f"{one.name}-thresholds-per-{rule.per}", f"Thresholds per {rule.per} for {one.name}", figure)


def slices_at_threshold(one: ReportedSet, slices: Slices) -> Plot | None:
    """Draw each slice's coverage and, if there are labels, its risk."""
    answered, shown = one.result.answered, slices.shown
    if answered is None:
        return None
    title = f"At the threshold, by {plot_label(slices.column, 20)}: {plot_label(one.title, 24)}"
    panels = 1 if answered.risk is None else 2
    figure, coverages = _new_figure(title, (WIDTH, 1.35 + 0.29 * len(shown)), panels)
    for place, part in enumerate(shown):
        _dot(coverages, place, part.coverage, part.coverage_interval, COLOURS[0])
    coverages.axvline(answered.coverage, color=GREY, linestyle="--", linewidth=1)
    coverages.set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1], xlabel="coverage\n(dashed: all rows)")
    if answered.risk is not None:
        risks = figure.add_subplot(1, 2, 2)
        for place, part in enumerate(shown):
            _dot(risks, place, part.risk, part.risk_interval, RED if part.target_broken else COLOURS[0])
        risks.axvline(answered.risk, color=GREY, linestyle="--", linewidth=1)
        risks.set_xlabel(risk_name(one.result.loss))
        if answered.target_risk:
            risks.axvline(answered.target_risk, color=RED, linestyle=":", linewidth=1.3)
            risks.set_xlabel(f"{risks.get_xlabel()}\n(dotted: {share(answered.target_risk)} target)")
        # A tiny slice's interval would squeeze all the others, so it may run off the plot.
        right = min(risks.get_xlim()[1], 2 * max(answered.target_risk or 0, *(part.risk or 0 for part in shown)))
        right = right or risks.get_xlim()[1]
        risks.set_xlim(-0.03 * right, right)
        risks.locator_params("x", nbins=4)
        _label_rows(risks, [""] * len(shown))
    _label_rows(coverages, _slice_titles(shown))
    show_as_percent(*(axes.xaxis for axes in figure.axes))
    description = f"Coverage and risk at the threshold by {slices.column} for {one.name}"
    return Plot(f"{one.name}-at-threshold-by-{slices.column}", description, figure)


def _dot(axes: Axes, place: int, value: float | None, interval: tuple[float, float] | None, colour: str) -> None:
    if value is not None:
        axes.plot(interval or [value] * 2, [place] * 2, color=colour, linewidth=1.3)
        axes.plot(value, place, "o", color=colour, markersize=4)


def confidences(one: ReportedSet, shift: Shift) -> Plot:
    """Draw the share of the rows that each threshold would answer, here and among the held-out rows."""
    figure, axes = _new_figure(f"Confidences: {plot_label(one.title)}")
    rule = one.dump.provenance.threshold
    threshold = rule.threshold if rule and rule.method == shift.method and rule.threshold != NEVER else None
    values = np.concatenate([profile.quantiles for _, profile in shift.profiles])
    # A sure model's probabilities crowd below 1, so they are spread out by their number of nines.
    is_crowded = values.min() > 0 and values.max() <= 1 and np.median(values) > 0.95 and 0 < (threshold or 0.5) < 1
    highest = 1 - 0.1**MOST_NINES if is_crowded else np.inf
    lines = []
    for (name, profile), colour in zip(shift.profiles, _colours(len(shift.profiles)), strict=True):
        places = np.minimum([profile.quantiles[0], *profile.quantiles], highest)
        lines += axes.step(places, np.linspace(1, 0, len(places)), where="post", color=colour, label=plot_label(name))
    if threshold is not None:
        label = f"threshold {confidence_text(threshold)}"
        lines += [axes.axvline(min(threshold, highest), color=RED, linestyle=":", linewidth=1.3, label=label)]
    if is_crowded:
        axes.set_xscale("logit")
        low, high = axes.get_xlim()
        ticks = [tick for tick in (0.1, 0.5, *(1 - 0.1**n for n in range(1, MOST_NINES))) if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
    axes.set(
        ylim=(0, 1.02), xlabel=plot_label(shift.method), ylabel="share of the rows that are at least this confident"
    )
    show_as_percent(axes.yaxis)
    _add_legend(figure, lines)
    return Plot(f"{one.name}-confidences", f"The confidences of {one.name} beside the held-out set's", figure)


def predicted_labels(one: ReportedSet, shift: Shift) -> Plot | None:
    labels, sets = shift.labels[:SHOWN_LABELS], shift.label_shares
    if not labels:
        return None
    figure, axes = _new_figure(f"Predicted labels: {plot_label(one.title)}", (WIDTH, 1.5 + 0.36 * len(labels)))
    height, bars = 0.7 / len(sets), []
    for n, ((_, shares), colour) in enumerate(zip(sets, _colours(len(sets)), strict=True)):
        places = np.arange(len(labels)) + height * (n + 0.5) - 0.35
        bars.append(axes.barh(places, [shares.get(label, 0) for label in labels], height, color=colour, zorder=2))
    _label_rows(axes, labels)
    axes.set_xlabel("share of the rows")
    show_as_percent(axes.xaxis)
    figure.legend([bar[0] for bar in bars], [plot_label(name) for name, _ in sets], loc="outside lower center", ncols=2)
    return Plot(f"{one.name}-predicted-labels", f"The predicted labels of {one.name} beside the held-out set's", figure)


def sets_in_order(sets: Sequence[ReportedSet]) -> Plot | None:
    """Draw the coverage and the risks of several sets, such as weeks, in the order in which they were given."""
    figures = [one.figures for one in sets if one.standing]
    if len(figures) < 2:
        return None
    figure, unused = _new_figure("Coverage and risk, set by set", (1.5 * WIDTH, 4.6))
    unused.remove()
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    places = np.arange(len(figures))

    def of(name: str) -> Floats:
        return np.array([getattr(one, name) for one in figures], np.float64)

    upper.plot(places, of("coverage"), color=COLOURS[0], marker="o", markersize=4, clip_on=False)
    upper.set(ylabel="coverage", ylim=(0, 1))
    if np.isfinite(expected := of("expected_risk")).any():
        lower.plot(places, expected, label="expected risk, estimated without labels", **P_CORRECT_STYLE)
    if np.isfinite(risks := of("risk")).any():
        ends = np.array([one.risk_interval or (np.nan, np.nan) for one in figures]).T
        name = (
            "audited risk" if all(one.audited for one in figures if one.risk is not None) else "risk on labelled rows"
        )
        style: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4, "linestyle": "", "capsize": 3}
        lower.errorbar(places, risks, abs(ends - risks), label=f"{name}, with 95% interval", **style)
    if np.isfinite(targets := of("target_risk")).any():
        lower.hlines(targets, places - 0.5, places + 0.5, RED, "dashed", linewidth=1, label="target")
    lower.set(ylabel="risk", ylim=(0, None), xlim=(-0.5, len(figures) - 0.5))
    step = math.ceil(len(figures) / MOST_TICKS)
    slant: dict[str, Any] = {"rotation": 35, "horizontalalignment": "right"} if len(figures) > FLAT_TICKS else {}
    lower.set_xticks(places[::step], [plot_label(one.set, 22) for one in figures[::step]], **slant)
    for axes in (upper, lower):
        show_as_percent(axes.yaxis)
    if lower.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3, fontsize=8.5)
    return Plot("set-by-set", "Coverage, expected risk and measured risk for each set, in order", figure)


def _colours(sets: int) -> list[str]:
    return [GREY, BLUE][-sets:]


def _new_figure(title: str, size: tuple[float, float] = (WIDTH, 4), panels: int = 1) -> tuple[Figure, Axes]:
    """Return a figure and its first panel."""
    figure = Figure(size)
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)
    return figure, figure.add_subplot(1, panels, 1)


def _add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    """Add a legend. A long one goes below the axes, where it does not cover the curves."""
    labels = [str(line.get_label()) for line in lines]
    if len(lines) <= MAX_LINES_IN_AXES:
        figure.axes[0].legend(lines, labels, loc="best", fontsize=8.5)
    else:
        figure.set_figheight(figure.get_figheight() + 0.1 * len(lines))
        figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize=8.5)


def _label_rows(axes: Axes, rows: Sequence[str]) -> None:
    """Make the vertical axis a list of rows, from the top down, with lines between them."""
    axes.set_yticks(range(len(rows)), [plot_label(row, 40) for row in rows])
    axes.set_yticks([place + 0.5 for place in range(len(rows) - 1)], minor=True)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", which="both", length=0)
    axes.yaxis.grid(False)
    axes.yaxis.grid(True, which="minor")


def _slice_titles(slices: Sequence[Slice]) -> list[str]:
    return [f"{plot_label(part.value, 26)} ({part.rows:,})" for part in slices]
