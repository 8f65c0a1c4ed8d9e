"""The sets that a report covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spscore.estimators.catalog import costs_of, probability_methods
from spscore.metrics.intervals import Z
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.result import Difference, Result, dump_of
from spscore.metrics.summary import summarise
from spscore.reporting.decision import Standing, standing_of
from spscore.reporting.shift import Shift, shift_of
from spscore.reporting.slicing import Slices, slices_to_show
from spscore.store.dump import Dump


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
    method = rule.method if rule and rule.method in dump.methods else dump.methods[0]
    drifted = result.answered.drifted if result.answered else None
    shift = shift_of(name, dump, method, references) if drifted or not result.labelled else None
    if drifted is None and shift and rule and rule.method == method:
        drifted = shift.drifted
    slices = slices_to_show(result, by)
    standing = standing_of(dump, drifted, [one for column in slices for one in column.shown], shift)
    return ReportedSet(name, setting, result, method, standing, shift, slices)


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
