"""The sets that a report covers, each measured as a whole and in slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from spscore.arrays import Ints
from spscore.errors import InputError, listed, quoted
from spscore.estimators.catalog import costs_of, probability_methods
from spscore.metrics.curve import POINTS
from spscore.metrics.decisions import Answered, Decisions, Slice
from spscore.metrics.figures import Difference, judged_rows
from spscore.metrics.intervals import Interval, Z
from spscore.metrics.measures import MeasureOptions, Measures
from spscore.metrics.slices import MAX_SLICES, find_slice_column, rows_by_value, sliceable_columns
from spscore.render.result import Result, dump_of, summarise
from spscore.render.summary import slices_worth_showing
from spscore.reporting.decision import Standing, standing_of
from spscore.reporting.shift import Shift, shift_of
from spscore.store.dump import Dump
from spscore.tasks.units import has_own_rows, predicts_labels

INTERVAL_GROUPS = 30
"""With fewer groups than this, a normal interval for an AUC is far too narrow."""

Aucs = dict[str, tuple[float, Interval | None]]


@dataclass(frozen=True)
class Slices:
    column: str
    shown: list[Slice]
    """The largest slices, and then any smaller ones that break the target."""
    left_out: int
    aucs: dict[str, Aucs]
    """Each method's AUC in each shown slice that has labels. It is empty unless the user named the column."""


@dataclass(frozen=True, kw_only=True)
class SetFigures:
    """The field names are keys of `report`'s JSON. A figure is None where the set lacks what it needs."""

    set: str
    rows: int
    coverage: float | None
    target_risk: float | None
    risk: float | None
    risk_interval: Interval | None
    audited: int | None
    expected_risk: float | None
    accuracy: float | None
    expected_accuracy: float | None


@dataclass(frozen=True)
class ReportedSet:
    name: str
    setting: str
    """One of "IID", "OOD" and "ADV". It is empty if the user named no OOD or ADV set."""
    result: Result
    leading_method: str
    """The deployed method, or the first method if none is deployed."""
    standing: Standing | None
    shift: Shift | None
    """It is given for a set that has no labels, or that has drifted."""
    slices: list[Slices]

    @property
    def dump(self) -> Dump:
        return dump_of(self.result)

    @property
    def costs(self) -> dict[str, str]:
        return costs_of(self.dump)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name

    @property
    def figures(self) -> SetFigures:
        answered = self.standing.answered if self.standing else Answered(rows=0, coverage=0, risk=None)
        return SetFigures(
            set=self.title,
            rows=self.result.rows,
            coverage=answered.coverage if self.standing else None,
            target_risk=answered.target_risk,
            risk=answered.risk,
            risk_interval=answered.risk_interval,
            audited=answered.audited,
            expected_risk=answered.expected_risk,
            accuracy=self.result.accuracy,
            expected_accuracy=self.result.expected_accuracy,
        )

    @property
    def differences(self) -> dict[str, Difference]:
        return {name: method.vs_maxprob for name, method in self.result.methods.items() if method.vs_maxprob}


def reported_set(
    name: str,
    setting: str,
    dump: Dump,
    options: MeasureOptions,
    by: Sequence[str],
    references: Sequence[tuple[str, Dump]],
) -> ReportedSet:
    """Measure a dump and its slices. `references` are named sets that an unlabelled dump may be compared with."""
    result, rule = summarise(dump, options, probability_methods(dump)), dump.provenance.threshold
    method = dump.leading_method()
    drifted = result.answered.drifted if result.answered else None
    shift = shift_of(name, dump, method, references) if drifted or not result.labelled else None
    if drifted is None and shift and rule and rule.method == method:
        drifted = shift.drifted
    slices = _slices_to_show(result, by)
    standing = standing_of(dump, drifted, [one for column in slices for one in column.shown], shift)
    return ReportedSet(name, setting, result, method, standing, shift, slices)


def slicing_columns(dumps: Sequence[Dump], wanted: Sequence[str]) -> list[list[str]]:
    """Return, for each dump, the columns in `wanted` that it has. Each must be in at least one dump."""
    for name in wanted:
        if not any(find_slice_column(dump, name) for dump in dumps):
            everywhere = dict.fromkeys(column for dump in dumps for column in sliceable_columns(dump))
            raise InputError(
                f"--by: no dump has the column {quoted(name)}, only: {listed(everywhere)}.\n"
                "Score with --keep to copy it to the dump."
            )
    found = [{find_slice_column(dump, name) for name in wanted} for dump in dumps]
    return [[one for one in sliceable_columns(dump) if one in own] for dump, own in zip(dumps, found, strict=True)]


def _slices_to_show(result: Result, named: Sequence[str]) -> list[Slices]:
    """Slice by the threshold's groups, by the columns that the user named, and by the classes."""
    dump, answered = dump_of(result), result.answered
    decisions, columns = Decisions(dump, result.loss), [*([answered.per] if answered and answered.per else []), *named]
    classes = ["prediction"] if answered or result.labelled else []
    # A spurious entity's label is O, so that slice would always be wholly wrong, and the others flattered.
    classes += ["label"] if answered and result.labelled and not has_own_rows(dump.provenance) else []
    columns += filter(dump.has, classes) if predicts_labels(dump.provenance) else ()
    sliced = []
    for column in dict.fromkeys(columns):
        members = rows_by_value(dump, column)
        if answered and column == answered.per:
            measured, count = sorted(answered.per_group, key=lambda one: -one.rows), len(answered.per_group)
        else:
            measured, count = decisions.measured(column, dict(islice(members.items(), MAX_SLICES))), len(members)
        shown = slices_worth_showing(measured)
        with_auc = [one.value for one in shown if column in named and one.labelled and one.value in members]
        aucs = {value: _aucs(dump, members[value]) for value in with_auc}
        sliced.append(Slices(column, shown, count - len(shown), aucs))
    return sliced


def _aucs(dump: Dump, rows: Ints) -> Aucs:
    run = dump.provenance
    measures = Measures(judged_rows(dump.take(rows), run.loss), MeasureOptions(run.auc_rule, run.loss, (), ()))
    spreads = measures.analytic() if measures.groups.count >= INTERVAL_GROUPS else {}
    aucs = {}
    for method in dump.methods:
        spread = spreads.get((method, "auc", 0))
        interval = (POINTS * spread.interval[0], POINTS * spread.interval[1]) if spread and spread.se else None
        aucs[method] = (POINTS * measures.values[method, "auc", 0], interval)
    return aucs


def labelled_sets(sets: Sequence[ReportedSet]) -> list[ReportedSet]:
    return [one for one in sets if one.result.labelled]


def methods_of(sets: Sequence[ReportedSet]) -> list[str]:
    return list(dict.fromkeys(name for one in sets for name in one.result.methods))


def difference_rows(sets: Sequence[ReportedSet]) -> list[tuple[str, dict[str, Difference]]]:
    """Return each set's differences from MaxProb. A setting of several sets is followed by a row for their mean."""
    rows = []
    for setting in dict.fromkeys(one.setting for one in sets):
        members = [one for one in sets if one.setting == setting and one.differences]
        rows += [(one.title, one.differences) for one in members]
        if setting and len(members) > 1:
            shared = [name for name in members[0].differences if all(name in one.differences for one in members)]
            rows += [(f"{setting} mean", {name: _mean([one.differences[name] for one in members]) for name in shared})]
    return rows


def _mean(differences: Sequence[Difference]) -> Difference:
    """Average the differences of several sets, assuming that the sets are independent."""
    mean = sum(difference.auc for difference in differences) / len(differences)
    errors = [difference.se for difference in differences if difference.se is not None]
    if len(errors) < len(differences):
        return Difference(mean, None, None)
    se = math.hypot(*errors) / len(errors)
    return Difference(mean, (mean - Z * se, mean + Z * se), se)
