"""What the report's plots share: their style, their parts, and how they become images."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spscore.metrics.curve_plot import shortened
from spscore.metrics.result import Slice
from spscore.options.forms import PathLike

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vPX<>"
DASHES = ("-", (0, (4, 1, 1, 1)), ":")
"""When the colours run out, they are used again with the next of these line styles."""
MAX_LINES_IN_AXES = 6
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
    shows_decision: bool = False
    """Such plots are listed last, so that the others keep their places whether or not there is a threshold."""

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


def new_figure(title: str, size: tuple[float, float] = (WIDTH, 4), panels: int = 1) -> tuple[Figure, Axes]:
    """Return a figure and its first panel."""
    figure = Figure(size)
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)
    return figure, figure.add_subplot(1, panels, 1)


def add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    """Add a legend. A long one goes below the axes, where it does not cover the curves."""
    labels = [str(line.get_label()) for line in lines]
    if len(lines) <= MAX_LINES_IN_AXES:
        figure.axes[0].legend(lines, labels, loc="best", fontsize=8.5)
    else:
        figure.set_figheight(figure.get_figheight() + 0.1 * len(lines))
        figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize=8.5)


def label_rows(axes: Axes, rows: Sequence[str]) -> None:
    """Make the vertical axis a list of rows, from the top down, with lines between them."""
    axes.set_yticks(range(len(rows)), [shortened(row, 40) for row in rows])
    axes.set_yticks([place + 0.5 for place in range(len(rows) - 1)], minor=True)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", which="both", length=0)
    axes.yaxis.grid(False)
    axes.yaxis.grid(True, which="minor")


def slice_titles(slices: Sequence[Slice]) -> list[str]:
    return [f"{shortened(part.value, 26)} ({part.rows:,})" for part in slices]
