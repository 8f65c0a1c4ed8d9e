"""The plots of a threshold's groups and slices, and of a set beside the held-out rows. Use them inside `styled()`."""

import numpy as np
from matplotlib.axes import Axes

from spscore.metrics.curve_plot import (
    GREY,
    RED,
    finish_axes,
    mark_target,
    mark_threshold,
    risk_name,
    settled_height,
    shortened,
    show_as_percent,
    thinned_curve,
)
from spscore.metrics.decisions import Decisions
from spscore.metrics.formatting import share, threshold_text
from spscore.metrics.slices import positions_among
from spscore.metrics.summary import confidence_of
from spscore.reporting.figures import COLOURS, WIDTH, Plot, add_legend, label_rows, new_figure, slice_titles
from spscore.reporting.sets import ReportedSet
from spscore.reporting.shift import SHOWN_LABELS, Shift
from spscore.reporting.slicing import Slices

BLUE = COLOURS[1]
MOST_NINES = 7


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
    figure, axes = new_figure(
        f"Thresholds for {largest or 'each '}{shortened(rule.per, 16)}: {shortened(one.title, 24)}"
    )
    positions = positions_among(dump, rule.per, [group.value for group in shown])
    members = {group.value: np.flatnonzero((positions == n) & dump.labelled) for n, group in enumerate(shown)}
    confidence, loss = confidence_of(dump, rule.method), dump.losses(one.result.loss)
    lines, heights = [], [rule.target_risk or 0]
    for group, colour in zip(Decisions(dump, one.result.loss).measured(rule.per, members), COLOURS, strict=False):
        curve = thinned_curve(confidence[members[group.value]], loss[members[group.value]])
        threshold = "all to review" if group.threshold is None else f"threshold {threshold_text(group.threshold)}"
        lines += axes.plot(*curve, color=colour, linewidth=1.3, label=f"{shortened(group.value, 18)}: {threshold}")
        heights += [settled_height(*curve), group.risk or 0]
        if group.coverage and group.risk is not None:
            mark_threshold(axes, group.coverage, group.risk, group.risk_interval, lines[-1])
    lines += mark_target(axes, answered)
    finish_axes(axes, max(heights), one.result.loss)
    axes.set_xlabel("coverage within the group")
    add_legend(figure, lines)
    return Plot(
        f"{one.name}-thresholds-per-{rule.per}",
        f"Thresholds per {rule.per} for {one.name}",
        figure,
        shows_decision=True,
    )


def slices_at_threshold(one: ReportedSet, slices: Slices) -> Plot | None:
    """Draw each slice's coverage and, if there are labels, its risk."""
    answered, shown = one.result.answered, slices.shown
    if answered is None:
        return None
    title = f"At the threshold, by {shortened(slices.column, 20)}: {shortened(one.title, 24)}"
    panels = 1 if answered.risk is None else 2
    figure, coverages = new_figure(title, (WIDTH, 1.35 + 0.29 * len(shown)), panels)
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
            risks.set_xlabel(f"{risks.get_xlabel()}\n(dotted: the {share(answered.target_risk)} target)")
        # A tiny slice's interval would squeeze all the others, so it may run off the plot.
        right = min(risks.get_xlim()[1], 2 * max(answered.target_risk or 0, *(part.risk or 0 for part in shown)))
        right = right or risks.get_xlim()[1]
        risks.set_xlim(-0.03 * right, right)
        risks.locator_params("x", nbins=4)
        label_rows(risks, [""] * len(shown))
    label_rows(coverages, slice_titles(shown))
    show_as_percent(*(axes.xaxis for axes in figure.axes))
    description = f"Coverage and risk at the threshold by {slices.column} for {one.name}"
    return Plot(f"{one.name}-at-threshold-by-{slices.column}", description, figure, shows_decision=True)


def _dot(axes: Axes, place: int, value: float | None, interval: tuple[float, float] | None, colour: str) -> None:
    if value is not None:
        axes.plot(interval or [value] * 2, [place] * 2, color=colour, linewidth=1.3)
        axes.plot(value, place, "o", color=colour, markersize=4)


def confidences(one: ReportedSet, shift: Shift) -> Plot:
    """Draw the share of the rows that each threshold would answer, here and among the held-out rows."""
    figure, axes = new_figure(f"Confidences: {shortened(one.title)}")
    rule = one.dump.provenance.threshold
    threshold = rule.threshold if rule and rule.method == shift.method else None
    values = np.concatenate([profile.quantiles for _, profile in shift.profiles])
    # A sure model's probabilities crowd below 1, so they are spread out by their number of nines.
    is_crowded = values.min() > 0 and values.max() <= 1 and np.median(values) > 0.95 and 0 < (threshold or 0.5) < 1
    highest = 1 - 0.1**MOST_NINES if is_crowded else np.inf
    lines = []
    for (name, profile), colour in zip(shift.profiles, _colours(len(shift.profiles)), strict=True):
        places = np.minimum([profile.quantiles[0], *profile.quantiles], highest)
        lines += axes.step(places, np.linspace(1, 0, len(places)), where="post", color=colour, label=shortened(name))
    if threshold is not None:
        label = f"threshold {threshold_text(threshold)}"
        lines += [axes.axvline(min(threshold, highest), color=RED, linestyle=":", linewidth=1.3, label=label)]
    if is_crowded:
        axes.set_xscale("logit")
        low, high = axes.get_xlim()
        ticks = [tick for tick in (0.1, 0.5, *(1 - 0.1**n for n in range(1, MOST_NINES))) if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
    axes.set(
        ylim=(0, 1.02), xlabel=shortened(shift.method), ylabel="share of the rows that are at least this confident"
    )
    show_as_percent(axes.yaxis)
    add_legend(figure, lines)
    return Plot(
        f"{one.name}-confidences",
        f"The confidences of {one.name} beside the held-out set's",
        figure,
        shows_decision=True,
    )


def predicted_labels(one: ReportedSet, shift: Shift) -> Plot | None:
    labels, sets = shift.labels[:SHOWN_LABELS], shift.label_shares
    if not labels:
        return None
    figure, axes = new_figure(f"Predicted labels: {shortened(one.title)}", (WIDTH, 1.5 + 0.36 * len(labels)))
    height, bars = 0.7 / len(sets), []
    for n, ((_, shares), colour) in enumerate(zip(sets, _colours(len(sets)), strict=True)):
        places = np.arange(len(labels)) + height * (n + 0.5) - 0.35
        bars.append(axes.barh(places, [shares.get(label, 0) for label in labels], height, color=colour, zorder=2))
    label_rows(axes, labels)
    axes.set_xlabel("share of the rows")
    show_as_percent(axes.xaxis)
    figure.legend([bar[0] for bar in bars], [shortened(name) for name, _ in sets], loc="outside lower center", ncols=2)
    return Plot(
        f"{one.name}-predicted-labels",
        f"The predicted labels of {one.name} beside the held-out set's",
        figure,
        shows_decision=True,
    )


def _colours(sets: int) -> list[str]:
    return [GREY, BLUE][-sets:]
