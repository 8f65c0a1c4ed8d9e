"""What `check` returns. The field names are the keys of its JSON."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AucCheck:
    """One method on one set, against the baseline, on the rows that they share. AUCs are in points."""

    set: str
    method: str
    passed: bool
    rows: int
    groups: int
    new_rows: int
    lost_rows: int
    baseline_auc: float
    auc: float
    se: float
    p_value: float
    """One-sided, and Holm-corrected."""
    visible_rise: float
    too_small: bool
    baseline_accuracy: float
    accuracy: float
    baseline_auroc: float | None
    auroc: float | None
    from_accuracy: float
    from_ranking: float
    moved: tuple[str, ...]
    """Which of "accuracy" and "ranking" changed beyond noise."""


@dataclass(frozen=True, kw_only=True)
class BoundCheck:
    set: str
    method: str | None
    bound: str
    """ "max_auc", "max_risk" or "min_coverage"."""
    limit: float
    value: float | None
    """None for the risk where no labelled row was answered, which fails."""
    passed: bool


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    set: str
    method: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Verdict:
    passed: bool
    tolerance: float
    comparisons: tuple[AucCheck, ...]
    bounds: tuple[BoundCheck, ...]
    unchecked: tuple[Unchecked, ...]
    updated: str | None
    """The baseline, where it was written."""

    def __bool__(self) -> bool:
        return self.passed
