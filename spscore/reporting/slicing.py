"""The slices that the report shows: their decisions, and their AUCs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from spscore.arrays import Ints
from spscore.errors import InputError, listed, quoted
from spscore.metrics.curve import POINTS
from spscore.metrics.decision_text import slice_table, slices_worth_showing
from spscore.metrics.decisions import Decisions
from spscore.metrics.formatting import Rows, figure
from spscore.metrics.intervals import Interval
from spscore.metrics.measures import MeasureOptions, Measures
from spscore.metrics.result import Result, Slice, dump_of
from spscore.metrics.result_text import method_title
from spscore.metrics.slices import MAX_SLICES, find_slice_column, rows_by_value, sliceable_columns
from spscore.metrics.summary import judged_rows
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

    def table(self, result: Result) -> Rows:
        header, *rows = slice_table(
            self.column, self.shown, bool(result.answered and result.answered.per == self.column)
        )
        if not self.aucs:
            return [header, *rows]
        unlabelled = dict.fromkeys(result.methods, (None, None))
        aucs = ([figure(*auc) for auc in self.aucs.get(one.value, unlabelled).values()] for one in self.shown)
        titles = [f"AUC {method_title(*item)}" for item in result.methods.items()]
        return [[*header, *titles], *([*row, *more] for row, more in zip(rows, aucs, strict=True))]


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


def slices_to_show(result: Result, named: Sequence[str]) -> list[Slices]:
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
