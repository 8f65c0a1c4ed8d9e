"""The sets that a report covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spscore.data.columns import plain
from spscore.errors import InputError, listed, quoted
from spscore.estimators.catalog import probability_methods
from spscore.metrics.intervals import Z
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.result import Difference, Result, dump_of
from spscore.metrics.slices import sliceable_columns
from spscore.metrics.summary import summarise
from spscore.reporting.breakdown import Breakdown, Slices
from spscore.store.dump import Dump
from spscore.tasks.units import predicts_labels


@dataclass(frozen=True)
class ReportedSet:
    name: str
    setting: str
    """One of "IID", "OOD" and "ADV". It is empty if the user named no OOD or ADV set."""
    result: Result
    breakdown: Breakdown
    costs: dict[str, str]
    by_prediction: Slices | None
    by_column: dict[str, Slices]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name

    @property
    def differences(self) -> dict[str, Difference]:
        return {name: method.vs_maxprob for name, method in self.result.methods.items() if method.vs_maxprob}

    @property
    def leading_method(self) -> str:
        """The deployed method, or the first method if none is deployed."""
        deployed = self.result.answered and self.result.answered.method
        return deployed if deployed in self.result.methods else next(iter(self.result.methods))


def reported_set(
    name: str, setting: str, dump: Dump, options: MeasureOptions, by: Sequence[str], costs: dict[str, str]
) -> ReportedSet:
    """Measure a dump, and slice it by its predicted label and by each column in `by`."""
    result = summarise(dump, options, probability_methods(dump))
    breakdown = Breakdown(dump_of(result))
    has_labels = dump.has("prediction") and predicts_labels(dump.provenance)
    by_prediction = breakdown.slices("prediction", with_auc=False) if has_labels else None
    by_column = {column: breakdown.slices(column, with_auc=True) for column in by}
    return ReportedSet(name, setting, result, breakdown, costs, by_prediction, by_column)


def slicing_columns(dumps: Sequence[Dump], wanted: Sequence[str]) -> list[list[str]]:
    """Return, for each dump, the columns in `wanted` that it has. Each must be in at least one dump."""
    offered = list(map(sliceable_columns, dumps))
    everywhere = list(dict.fromkeys(column for columns in offered for column in columns))
    for name in wanted:
        if plain(name) not in map(plain, everywhere):
            raise InputError(
                f"--by: no dump has the column {quoted(name)}, only: {listed(everywhere)}.\n"
                "Score with --keep to copy it to the dump."
            )
    return [[column for column in columns if plain(column) in map(plain, wanted)] for columns in offered]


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
