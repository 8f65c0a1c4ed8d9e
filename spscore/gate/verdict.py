"""What `check` returns, and the outcomes that a check can have. The field names are the keys of its JSON."""

from collections.abc import Iterable
from dataclasses import dataclass

from spscore.metrics.figures import is_flattered
from spscore.metrics.intervals import Interval
from spscore.store.dump import Dump

PASSED, INCONCLUSIVE, FAILED = "passed", "inconclusive", "failed"
"""From best to worst. An inconclusive check fails too, except under --no-strict."""


def outcome_of(dump: Dump, method: str | None, failed: bool, unconfirmed: bool = False) -> str:
    """A pass shows nothing if it is `unconfirmed` that nothing got worse, or if the calibrator saw the rows."""
    if failed:
        return FAILED
    return INCONCLUSIVE if unconfirmed or is_flattered(fitted_on(dump, method), len(dump)) else PASSED


def fitted_on(dump: Dump, method: str | None) -> int:
    return dump.provenance.fitted_on.get(method or "", 0)


def passes(outcome: str, strict: bool) -> bool:
    return outcome == PASSED or (outcome != FAILED and not strict)


def worst(outcomes: Iterable[str]) -> str:
    return max(outcomes, key=(PASSED, INCONCLUSIVE, FAILED).index, default=PASSED)


@dataclass(frozen=True, kw_only=True)
class AucCheck:
    """One method on one set, compared with the baseline on the rows that both have. AUCs are in points."""

    set: str
    baseline_set: str
    """The name of the baseline's set that it was compared with."""
    set_in_doubt: bool = False
    """It is always False, because a table whose set is in doubt is refused."""
    method: str
    passed: bool
    outcome: str
    """One of "passed", "inconclusive" and "failed". An inconclusive check passes only under --no-strict."""
    rows_needed: int | None = None
    """If a change past its tolerance is not confirmed, about how many labelled rows would confirm it."""
    fitted_on: int
    """The number of the dump's rows that the method's calibrator was fitted on."""
    rows: int
    groups: int
    new_rows: int
    lost_rows: int
    unanswered_rows: int
    """The number of a log's requests that gave no whole answer."""
    baseline_auc: float
    auc: float
    se: float
    p_value: float
    """The one-sided p-value of the rise in AUC, after Holm's correction."""
    visible_rise: float
    """The smallest rise that the test would confirm four times in five."""
    too_small: bool
    """Whether `visible_rise` is above the tolerance."""
    baseline_accuracy: float
    accuracy: float
    baseline_auroc: float | None
    auroc: float | None
    from_accuracy: float
    from_ranking: float
    """With `from_accuracy`, this adds up to the change in AUC."""
    moved: tuple[str, ...]
    """Which of "accuracy" and "ranking" changed beyond noise."""


@dataclass(frozen=True, kw_only=True)
class BoundCheck:
    set: str
    method: str | None
    bound: str
    """One of "max_auc", "max_risk" and "min_coverage"."""
    limit: float
    value: float | None
    """The measured value. A risk is None if no labelled row was answered, and the check then fails."""
    passed: bool
    outcome: str
    fitted_on: int


@dataclass(frozen=True, kw_only=True)
class CoverageCheck:
    """The share of a set's paired rows that are answered, and their risk, compared with the baseline's."""

    set: str
    method: str | None
    passed: bool
    outcome: str
    rows_needed: int | None = None
    lost: bool
    """Whether the coverage fell by more than the tolerance, and the test confirms that it fell."""
    tolerance: float
    rows: int
    baseline_coverage: float
    coverage: float
    interval: Interval
    """The 95% interval of the change in coverage."""
    p_value: float
    baseline_risk: float | None
    risk: float | None
    risk_interval: Interval | None
    """The 95% interval of the change in risk. The risks are None if either side answers no row."""


@dataclass(frozen=True, kw_only=True)
class RecallCheck:
    """For a dump of entities, the share of the gold ones that are predicted, compared with the baseline's."""

    set: str
    passed: bool
    outcome: str
    rows_needed: int | None = None
    tolerance: float
    baseline_recall: float
    recall: float
    interval: Interval
    """The 95% interval of the change."""
    p_value: float


@dataclass(frozen=True, kw_only=True)
class ShareCheck:
    """A set's accuracy, or the risk of its answered rows, compared with the baseline's on the paired rows."""

    set: str
    passed: bool
    outcome: str
    rows_needed: int | None = None
    tolerance: float
    baseline: float
    value: float
    interval: Interval
    """The 95% interval of the change."""
    p_value: float


@dataclass(frozen=True, kw_only=True)
class RowsCheck:
    """The baseline's labelled rows that a set lacks, or has with another label. It is made only if there are any."""

    set: str
    passed: bool
    outcome: str
    baseline_rows: int
    lost_rows: int


@dataclass(frozen=True, kw_only=True)
class TargetCheck:
    """The error rate of the answered rows, against the target that their threshold was chosen for."""

    set: str
    passed: bool
    outcome: str
    target_risk: float
    risk: float | None
    """It is None if no answered row has a label that may stand for the others, and the check is then inconclusive."""
    interval: Interval | None = None
    held: bool | None = None
    """True or False if the whole 95% interval is on one side of the target, and otherwise None."""
    audited: int | None = None
    left_blank: int | None = None
    """If the labelled rows were drawn, how many answered ones `risk` is measured on, and how many more are blank."""
    per: str | None
    broken_groups: tuple[str, ...]
    """With a threshold `per` group, the groups whose own error rate breaks the target."""


@dataclass(frozen=True, kw_only=True)
class DriftCheck:
    set: str
    method: str
    passed: bool
    outcome: str
    drifted: bool | None
    """None if there are too few rows to tell, and the check is then inconclusive."""
    rows: int
    coverage: float | None
    heldout_coverage: float | None
    groups: int | None = None
    heldout_groups: int | None = None
    distance: float | None = None
    limit: float | None = None
    """The largest distance that passes. These four are None if the dump holds only the result of the test."""


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    set: str
    method: str | None
    reason: str
    passed: bool = True
    outcome: str = PASSED
    """It is "inconclusive" if the baseline holds what was not checked."""


@dataclass(frozen=True, kw_only=True)
class SetFigures:
    """What a baseline says of one set."""

    rows: int
    auc: dict[str, float]
    accuracy: float
    coverage: float | None
    risk: float | None


@dataclass(frozen=True, kw_only=True)
class SetUpdate:
    """What --update changed in one set of the baseline."""

    set: str
    before: SetFigures | None
    """It is None for a new set."""
    after: SetFigures
    lost_rows: int
    """The number of the earlier rows that the new set lacks."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    passed: bool
    outcome: str
    """The worst of the checks' outcomes."""
    tolerance: float
    comparisons: tuple[AucCheck, ...]
    coverage: tuple[CoverageCheck, ...]
    recall: tuple[RecallCheck, ...] = ()
    accuracy: tuple[ShareCheck, ...] = ()
    risk: tuple[ShareCheck, ...] = ()
    missing: tuple[RowsCheck, ...] = ()
    targets: tuple[TargetCheck, ...] = ()
    bounds: tuple[BoundCheck, ...]
    drift: tuple[DriftCheck, ...]
    unchecked: tuple[Unchecked, ...]
    updated: str | None
    """The baseline's path, if it was written."""
    changes: tuple[SetUpdate, ...] = ()
    """What changed in it."""

    def outcomes(self) -> list[str]:
        compared = self.comparisons, self.coverage, self.recall, self.accuracy, self.risk, self.missing, self.unchecked
        return [one.outcome for checks in (*compared, self.targets, self.bounds, self.drift) for one in checks]

    def __bool__(self) -> bool:
        return self.passed
