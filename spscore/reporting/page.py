"""The report's HTML page. It is one file, with no script and nothing to fetch."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from jinja2 import Environment, PackageLoader, StrictUndefined

from spscore.errors import counted, printable
from spscore.metrics import decision_text, formatting, result_text
from spscore.reporting import decision, decision_plots, verdict
from spscore.reporting.figures import Plot, styled
from spscore.reporting.mistakes import Mistakes, mistakes_of
from spscore.reporting.plots import Plotter
from spscore.reporting.sets import ReportedSet, difference_rows, labelled_sets, methods_of
from spscore.reporting.shift import SHOWN_LABELS

LONGEST_CELL = 400


@dataclass(frozen=True)
class _Section:
    """One set, and its plots. A list is empty where the set has no such plot."""

    set: ReportedSet
    curves: list[Plot]
    accuracies: list[Plot]
    by_column: dict[str, list[Plot]]
    shift: list[Plot]
    mistakes: Mistakes | None

    @property
    def plots(self) -> list[Plot]:
        return [*self.curves, *self.accuracies, *chain(*self.by_column.values()), *self.shift]


def _section(one: ReportedSet, plotter: Plotter) -> _Section:
    by_column = {
        slices.column: _drawn(
            decision_plots.slices_at_threshold(one, slices), plotter.by_column(one, slices) if slices.aucs else None
        )
        for slices in one.slices
    }
    shift = (
        _drawn(decision_plots.confidences(one, one.shift), decision_plots.predicted_labels(one, one.shift))
        if one.shift
        else []
    )
    if not one.result.labelled:
        return _Section(one, [], [], by_column, shift, None)
    curves = _drawn(plotter.risk_coverage(one), decision_plots.group_curves(one))
    by_prediction = (plotter.by_prediction(one, slices) for slices in one.slices if slices.column == "prediction")
    accuracies = [plotter.reliability(one), *by_prediction]
    return _Section(one, curves, accuracies, by_column, shift, mistakes_of(one.dump, one.leading_method))


def _drawn(*plots: Plot | None) -> list[Plot]:
    return [plot for plot in plots if plot]


def render_page(sets: Sequence[ReportedSet]) -> tuple[str, list[Plot]]:
    labelled = labelled_sets(sets)
    with styled():
        plotter = Plotter(labelled)
        differences = plotter.differences()
        sections = [_section(one, plotter) for one in sets]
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
        outcome=decision.worst_outcome([one.standing for one in sets if one.standing]),
        setup=verdict.setup(sets),
        methods_headline=verdict.methods_headline(labelled) if labelled else "",
        findings=verdict.findings(labelled),
        comparisons=sum(len(one.differences) for one in sets),
        differences=differences,
        difference_rows=difference_rows(sets),
        compared=[name for name in methods_of(sets) if any(name in one.differences for one in sets)],
        sections=sections,
        formatting=formatting,
        result_text=result_text,
        decision=decision,
        decision_text=decision_text,
        counted=counted,
        shown_labels=SHOWN_LABELS,
    )
    plots = [*filter(None, [differences]), *(plot for section in sections for plot in section.plots)]
    return page, sorted(plots, key=lambda plot: plot.shows_decision)


def _embedded(plot: Plot) -> str:
    # As an image, an SVG can run nothing and cannot clash with another's ids.
    return "data:image/svg+xml;base64," + base64.b64encode(plot.image("svg")).decode()


def _cell(text: str) -> str:
    return printable(" ".join(text[:LONGEST_CELL].split())) + ("…" if len(text) > LONGEST_CELL else "")
