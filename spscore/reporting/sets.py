"""The sets that a report covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spscore.metrics.intervals import Z
from spscore.metrics.result import Difference, Result
from spscore.reporting.breakdown import Breakdown, Slices


@dataclass(frozen=True)
class ReportedSet:
    name: str
    setting: str
    """ "IID", "OOD" or "ADV"; empty where the user tagged no set."""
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
        """The deployed method, or else the first."""
        deployed = self.result.answered and self.result.answered.method
        return deployed if deployed in self.result.methods else next(iter(self.result.methods))


def methods_of(sets: Sequence[ReportedSet]) -> list[str]:
    return list(dict.fromkeys(name for one in sets for name in one.result.methods))


def difference_rows(sets: Sequence[ReportedSet]) -> list[tuple[str, dict[str, Difference]]]:
    """Each set's differences from MaxProb, and after a setting of several sets their mean."""
    rows = []
    for setting in dict.fromkeys(one.setting for one in sets):
        members = [one for one in sets if one.setting == setting and one.differences]
        rows += [(one.title, one.differences) for one in members]
        if setting and len(members) > 1:
            shared = [name for name in members[0].differences if all(name in one.differences for one in members)]
            rows += [(f"{setting} mean", {name: _mean([one.differences[name] for one in members]) for name in shared})]
    return rows


def _mean(differences: Sequence[Difference]) -> Difference:
    """The sets are taken to be independent."""
    mean = sum(difference.auc for difference in differences) / len(differences)
    errors = [difference.se for difference in differences if difference.se is not None]
    if len(errors) < len(differences):
        return Difference(mean, None, None)
    se = math.hypot(*errors) / len(errors)
    return Difference(mean, (mean - Z * se, mean + Z * se), se)
