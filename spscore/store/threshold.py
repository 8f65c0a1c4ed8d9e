"""The deployed method and its threshold, stored in a bundle."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from spscore.store.conditions import OWN_TASK, Conditions, Variant
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 2
THRESHOLD = "threshold.json"


@dataclass(frozen=True)
class ConfidenceProfile:
    """A summary of the held-out rows, used to notice when later ones have drifted."""

    quantiles: tuple[float, ...]
    groups: int
    predictions: dict[str, float] = field(default_factory=dict)
    """The share of the rows that each label was predicted for. It is empty if predictions are free text."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Which rows are answered, and what that was chosen for."""

    method: str
    threshold: float | None
    """A row is answered where its confidence is at least this. It is None if there is a threshold `per` group."""
    per: str | None = None
    """The column whose value picks a row's threshold."""
    group_thresholds: dict[str, float | None] = field(default_factory=dict)
    """The threshold for each value of that column. A row with None, or with any other value, is not answered."""
    target_risk: float | None = None
    target_coverage: float | None = None
    delta: float = 0.05
    cost_wrong: float | None = None
    cost_review: float | None = None
    coverage: float | None = None
    """The share of the held-out rows that it answered."""
    profile: ConfidenceProfile | None = None

    def __post_init__(self) -> None:
        if (self.threshold is None) == (self.per is None):
            raise ValueError("it must have either one threshold or a threshold per group")

    @property
    def target_flags(self) -> list[str]:
        """The flags of `spscore calibrate` that ask for this rule's target."""
        if self.cost_wrong:
            flags = ["--cost-wrong", f"{self.cost_wrong:g}", "--cost-review", f"{self.cost_review:g}"]
        elif self.target_risk:
            flags = ["--target-risk", f"{self.target_risk:g}", "--delta", f"{self.delta:g}"]
        else:
            flags = ["--target-coverage", f"{self.target_coverage:g}"]
        return [*flags, f"--per={self.per}"] if self.per else flags

    def rule_fields(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(Rule)}


@dataclass(frozen=True, kw_only=True)
class StoredThreshold(Rule):
    format_version: int = FORMAT_VERSION
    rows: int
    risk: float | None
    conditions: Conditions
    calibrator_sha256: str | None


def write_threshold(bundle: Path, threshold: StoredThreshold) -> None:
    write_record(threshold.conditions.variant.folder(bundle) / THRESHOLD, threshold)


def read_threshold(bundle: Path, variant: Variant = OWN_TASK) -> StoredThreshold | None:
    path = variant.folder(bundle) / THRESHOLD
    if not path.exists():
        return None
    remedy = "Run the `spscore calibrate` command that set it again, or delete it to score without a threshold."
    return decode_record(path.read_bytes(), StoredThreshold, FORMAT_VERSION, path, remedy)
