"""What `calibrate` returns. The field names are the keys of its JSON."""

from dataclasses import dataclass, field

from spscore.metrics.operating_point import GroupPoint, OperatingPoint
from spscore.store.threshold import ConfidenceProfile, Rule


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    met: bool
    """False if no threshold meets the target."""
    model: str | None = None
    """The bundle's path, if anything was stored in it."""
    labelled: int
    mistakes: int
    mean_grade: float | None = None
    """None unless the rows are graded from 0 to 1. The risk is then the mean of 1 − grade."""
    fitted: tuple[str, ...] = ()
    fitted_rows: int = 0
    p_correct: tuple[str, ...] = ()
    """The methods for which a map to `p_correct` was stored."""
    target_risk: float | None
    target_coverage: float | None
    delta: float
    cost_wrong: float | None = None
    cost_review: float | None = None
    cost: float | None = None
    """The best threshold's cost per row, estimated out of fold."""
    cost_answering_all: float | None = None
    cost_reviewing_all: float | None = None
    method: str | None
    threshold: float | None
    """The deployed method's threshold. A row is answered if its confidence is at least this."""
    per: str | None = None
    per_group: tuple[GroupPoint, ...] = ()
    """With `per`, the best method's threshold for each group, in place of `threshold`."""
    thresholds: tuple[OperatingPoint, ...]
    """The threshold of every method, best first."""
    profile: ConfidenceProfile | None = field(default=None, repr=False)
    """A summary of the rows that the threshold was chosen on, which later rows are tested for drift against."""

    def __bool__(self) -> bool:
        return self.met


def rule_of(done: Calibrated) -> Rule | None:
    """Return the rule that was chosen, or None if there is none."""
    if done.method is None:
        return None
    return Rule(
        method=done.method,
        threshold=done.threshold,
        per=done.per,
        group_thresholds={group.value: group.threshold for group in done.per_group},
        target_risk=done.target_risk,
        target_coverage=done.target_coverage,
        delta=done.delta,
        cost_wrong=done.cost_wrong,
        cost_review=done.cost_review,
        coverage=done.thresholds[0].coverage,
        profile=done.profile,
    )
