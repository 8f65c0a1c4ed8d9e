"""The report's plots."""

import io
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
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spscore.arguments import PathLike
from spscore.errors import printable
from spscore.metrics.intervals import Interval
from spscore.metrics.result_text import method_title
from spscore.reporting.breakdown import Slices
from spscore.reporting.sets import ReportedSet, difference_rows, methods_of

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vPX<>"
DASHES = ("-", (0, (4, 1, 1, 1)), ":")
"""When the colours run out, they are used again with the next of these line styles."""
MAX_LINES_IN_AXES = 6
GREY = "#888888"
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
        undated = {"Date": None, "Creator": None} if form == "svg" else {"Software": None}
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
        figure, axes = _new_figure(f"Risk against coverage: {_shortened(one.title)}")
        coverages, lines, labels = one.breakdown.coverages(), [], []
        for name, method in one.result.methods.items():
            style = self._styles[name]
            lines += axes.plot(
                coverages, one.breakdown.risks(name), color=style["color"], ls=style["linestyle"], lw=1.3
            )
            labels += [f"{_shortened(method_title(name, method))}: AUC {method.auc:.2f}"]
        lines += axes.plot(coverages, one.breakdown.risks(None), color=GREY, linestyle="--", linewidth=1.2)
        # One early mistake is a risk of up to 100%, which would flatten all the rest.
        settled = max(one.breakdown.risks(name)[coverages >= 0.02].max() for name in one.result.methods)
        axes.set(xlim=(0, 1), ylim=(-0.01 * settled, min(1.02, 1.08 * settled) or 0.05), xlabel="coverage")
        axes.set_ylabel("risk (1 − F1)" if one.result.loss == "f1" else "risk")
        _show_as_percent(axes.xaxis, axes.yaxis)
        _add_legend(figure, lines, [*labels, f"oracle: AUC {one.result.oracle_auc:.2f}"])
        return Plot(f"{one.name}-risk-coverage", f"Risk-coverage curves for {one.name}", figure)

    def reliability(self, one: ReportedSet) -> Plot:
        figure, axes = _new_figure(f"Accuracy against confidence: {_shortened(one.title)}")
        binned = {name: one.breakdown.bins(name) for name in one.result.methods}
        for name, bins in binned.items():
            places = [b.confidence for b in bins]
            axes.plot(places, [b.accuracy for b in bins], linewidth=1.1, **self._styles[name])
            axes.vlines(
                places, *zip(*(b.interval for b in bins), strict=True), color=self._styles[name]["color"], alpha=0.3
            )
        handles, labels = self._legend(list(binned))
        places = [b.confidence for bins in binned.values() for b in bins]
        if min(places) >= 0 and max(places) <= 1:
            handles += axes.plot(*[[min(places), max(places)]] * 2, color=GREY, linestyle="--", linewidth=1)
            labels += ["accuracy = confidence"]
        axes.set(xlabel="mean confidence, in bins of equal size", ylabel="accuracy")
        _show_as_percent(axes.yaxis)
        _add_legend(figure, handles, labels)
        return Plot(f"{one.name}-accuracy-by-confidence", f"Accuracy against confidence for {one.name}", figure)

    def by_prediction(self, one: ReportedSet, slices: Slices) -> Plot:
        dots = [{"": (part.accuracy, part.interval)} for part in slices.largest]
        figure, axes = self._dot_plot(f"Accuracy by predicted label: {_shortened(one.title)}", _titles(slices), dots)
        axes.axvline(one.result.accuracy or 0, color=GREY, linestyle="--", linewidth=1)
        axes.set_xlabel("accuracy, with 95% interval (dashed: all rows)")
        _show_as_percent(axes.xaxis)
        return Plot(f"{one.name}-accuracy-by-prediction", f"Accuracy by predicted label for {one.name}", figure)

    def by_column(self, one: ReportedSet, column: str, slices: Slices) -> Plot:
        title = f"AUC by {_shortened(column)}: {_shortened(one.title)}"
        figure, axes = self._dot_plot(title, _titles(slices), [part.aucs for part in slices.largest])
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
        axes.set_yticks(range(len(rows)), [_shortened(row, 40) for row in rows])
        axes.set_yticks([place + 0.5 for place in range(len(rows) - 1)], minor=True)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.tick_params(axis="y", which="both", length=0)
        axes.yaxis.grid(False)
        axes.yaxis.grid(True, which="minor")
        if methods != [""]:
            figure.legend(
                *self._legend(methods), loc="outside lower center", ncols=min(len(methods), int(width // 2.4))
            )
        return figure, axes

    def _legend(self, methods: Sequence[str]) -> tuple[list[Line2D], list[str]]:
        results = [item for one in self._sets for item in one.result.methods.items()]
        titles = [max((method_title(*item) for item in results if item[0] == name), key=len) for name in methods]
        return [Line2D([], [], **self._styles[name]) for name in methods], list(map(_shortened, titles))


def _add_legend(figure: Figure, lines: Sequence[Line2D], labels: Sequence[str]) -> None:
    """Add a legend. A long one goes below the axes, where it does not cover the curves."""
    if len(lines) <= MAX_LINES_IN_AXES:
        figure.axes[0].legend(lines, labels, loc="best", fontsize=8.5)
    else:
        figure.set_figheight(figure.get_figheight() + 0.1 * len(lines))
        figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize=8.5)


def _new_figure(title: str, size: tuple[float, float] = (WIDTH, 4)) -> tuple[Figure, Axes]:
    figure = Figure(size)
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)
    return figure, figure.add_subplot()


def _show_as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}%")


def _titles(slices: Slices) -> list[str]:
    return [f"{_shortened(part.name, 26)} ({part.rows:,})" for part in slices.largest]


def _shortened(text: str, limit: int = 32) -> str:
    text = printable(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"
