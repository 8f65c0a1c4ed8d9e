"""The plots that compare the methods."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spscore.metrics.curve_plot import GREY, draw_curves, shortened, show_as_percent
from spscore.metrics.intervals import Interval
from spscore.metrics.result_text import accuracy_name, method_title
from spscore.metrics.summary import confidence_of
from spscore.reporting.bins import bins_of
from spscore.reporting.figures import (
    COLOURS,
    DASHES,
    MARKERS,
    WIDTH,
    Plot,
    add_legend,
    label_rows,
    new_figure,
    slice_titles,
)
from spscore.reporting.sets import ReportedSet, difference_rows, methods_of
from spscore.reporting.slicing import Slices
from spscore.store.dump import P_CORRECT

P_CORRECT_STYLE: dict[str, Any] = {"color": "#6a3d9a", "marker": "*", "markersize": 7, "linestyle": ":"}


class Plotter:
    """Draws the plots, with the same colour and marker for a method in all of them. Use it inside `styled()`."""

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
        figure, axes = new_figure(f"Risk against coverage: {shortened(one.title)}")
        styles = {name: self._styles[name] | {"marker": ""} for name in one.result.methods}
        # Curves often lie on one another, and the deployed method's is the one that must show.
        styles[one.leading_method]["zorder"] = 2.1
        add_legend(figure, draw_curves(axes, one.result, styles))
        return Plot(f"{one.name}-risk-coverage", f"Risk-coverage curves for {one.name}", figure)

    def reliability(self, one: ReportedSet) -> Plot:
        figure, axes = new_figure(f"Accuracy against confidence: {shortened(one.title)}")
        drawn = [
            (shortened(method_title(name, method)), confidence_of(one.dump, name), self._styles[name])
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
        add_legend(figure, lines)
        return Plot(f"{one.name}-accuracy-by-confidence", f"Accuracy against confidence for {one.name}", figure)

    def by_prediction(self, one: ReportedSet, slices: Slices) -> Plot:
        shown = [part for part in slices.shown if part.labelled]
        dots = [{"": (part.accuracy or 0, part.accuracy_interval)} for part in shown]
        figure, axes = self._dot_plot(f"Accuracy by predicted label: {shortened(one.title)}", slice_titles(shown), dots)
        axes.axvline(one.result.accuracy or 0, color=GREY, linestyle="--", linewidth=1)
        axes.set_xlabel(f"{accuracy_name(one.result)}, with 95% interval (dashed: all rows)")
        show_as_percent(axes.xaxis)
        return Plot(f"{one.name}-accuracy-by-prediction", f"Accuracy by predicted label for {one.name}", figure)

    def by_column(self, one: ReportedSet, slices: Slices) -> Plot:
        column, shown = slices.column, [part for part in slices.shown if part.value in slices.aucs]
        title = f"AUC by {shortened(column)}: {shortened(one.title)}"
        figure, axes = self._dot_plot(title, slice_titles(shown), [slices.aucs[part.value] for part in shown])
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
        figure, axes = new_figure(title, (width, 1.3 + len(rows) * (0.16 + 0.13 * len(methods))))
        for place, row in enumerate(dots):
            for name, (value, interval) in row.items():
                style = self._styles.get(name, {"color": COLOURS[0], "marker": "o", "markersize": 4})
                height = place + 0.7 * (methods.index(name) + 0.5) / len(methods) - 0.35
                axes.plot(interval or [value] * 2, [height] * 2, color=style["color"], linewidth=1.3)
                axes.plot(value, height, **style)
        label_rows(axes, rows)
        if methods != [""]:
            figure.legend(
                *self._legend(methods), loc="outside lower center", ncols=min(len(methods), int(width // 2.4))
            )
        return figure, axes

    def _legend(self, methods: Sequence[str]) -> tuple[list[Line2D], list[str]]:
        results = [item for one in self._sets for item in one.result.methods.items()]
        titles = [max((method_title(*item) for item in results if item[0] == name), key=len) for name in methods]
        return [Line2D([], [], **self._styles[name]) for name in methods], list(map(shortened, titles))
