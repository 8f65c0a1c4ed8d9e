"""The report's HTML page. It is one file, with no script and nothing to fetch."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from spscore.errors import counted, printable
from spscore.metrics import formatting, result_text
from spscore.reporting import verdict
from spscore.reporting.plots import Plot, Plotter, styled
from spscore.reporting.sets import ReportedSet, difference_rows, methods_of

LONGEST_CELL = 400


@dataclass(frozen=True)
class _Section:
    set: ReportedSet
    curves: list[Plot]
    by_prediction: Plot | None
    by_column: dict[str, Plot]

    @property
    def plots(self) -> list[Plot]:
        return [*self.curves, *filter(None, [self.by_prediction]), *self.by_column.values()]


def render_page(sets: Sequence[ReportedSet]) -> tuple[str, list[Plot]]:
    with styled():
        plotter = Plotter(sets)
        differences = plotter.differences()
        sections = [
            _Section(
                one,
                [plotter.risk_coverage(one), plotter.reliability(one)],
                plotter.by_prediction(one, one.by_prediction) if one.by_prediction else None,
                {column: plotter.by_column(one, column, slices) for column, slices in one.by_column.items()},
            )
            for one in sets
        ]
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "cell": _cell}
    page = environment.get_template("page.html.jinja").render(
        headline=verdict.headline(sets),
        findings=verdict.findings(sets),
        comparisons=sum(len(one.differences) for one in sets),
        differences=differences,
        difference_rows=difference_rows(sets),
        compared=[name for name in methods_of(sets) if any(name in one.differences for one in sets)],
        sections=sections,
        formatting=formatting,
        result_text=result_text,
        counted=counted,
    )
    return page, [*filter(None, [differences]), *(plot for section in sections for plot in section.plots)]


def _embedded(plot: Plot) -> str:
    # As an image, an SVG can run nothing and cannot clash with another's ids.
    return "data:image/svg+xml;base64," + base64.b64encode(plot.image("svg")).decode()


def _cell(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return printable(" ".join(text[:LONGEST_CELL].split())) + ("…" if len(text) > LONGEST_CELL else "")
