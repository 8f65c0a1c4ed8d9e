"""The deployed method and its threshold, stored in a bundle."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from spscore.store.conditions import OWN_TASK, THRESHOLD, Conditions, Variant
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 3
PLAIN_VERSION = 2
"""A threshold without a cascade needs nothing of version 3, so earlier releases can go on reading it."""
NEVER = 1e300
"""A threshold that no confidence reaches. JSON has no infinity."""


@dataclass(frozen=True)
class ConfidenceProfile:
    """A summary of the held-out rows, used to notice when later ones have drifted."""

    quantiles: tuple[float, ...]
    groups: int
    predictions: dict[str, float] = field(default_factory=dict)
    """The share of the rows that each label was predicted for. It is empty if predictions are free text."""
    effective_groups: float | None = None
    """The number of equal groups that would weigh as evenly as these did. It is None if it was not recorded."""
    group_quantiles: tuple[float, ...] = ()
    """The quantiles when every group weighs the same. It is empty if the groups were all of one size."""
    unanswered: float = 0.0
    """The share of the requests that gave no whole answer. The other fields describe the rest."""


@dataclass(frozen=True, kw_only=True)
class Cascade:
    """The second stage of a rule: the large model, which gets the rows that the small one does not answer."""

    model: str
    """The bundle's folder or the log's name, when the cascade was set. Only messages use it."""
    is_bundle: bool
    conditions: Conditions
    log_model: str | None = None
    method: str = "maxprob"
    threshold: float | None = 0.0
    """The least confidence at which the large model answers. With None it is not run, and its rows go to review."""
    reviews_truncated: bool = False
    handed_on: float = 0.0
    """The share of the held-out rows that were handed on."""
    target_agreement: float | None = None
    cost_then: float | None = None
    confidences: tuple[float, ...] = ()
    probabilities: tuple[float, ...] = ()
    """These two are the points of the map to `p_correct` for the rows that are handed on, if there is one."""

    @property
    def of_second_stage(self) -> "Rule":
        """The rule for the large model's answers, whose confidence has become their MaxProb."""
        threshold = NEVER if self.threshold is None else self.threshold
        return Rule(method="maxprob", threshold=threshold, reviews_truncated=self.reviews_truncated)

    @property
    def flags(self) -> list[str]:
        own = {"precision": self.conditions.precision, "prompt": self.conditions.prompt}
        flags = [f"--then={self.model}", *(f"--then-{name}={value}" for name, value in own.items() if value)]
        return flags if self.cost_then is None else [*flags, "--cost-then", f"{self.cost_then:g}"]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Which rows are answered, and what that was chosen for. With a `cascade`, the others are handed on."""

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
    unit: str | None = None
    """What a held-out row was, such as "row" or "entity". Like the next two, it is None if it is not known."""
    log_model: str | None = None
    """The model that the held-out log's responses named."""
    scale: str | None = None
    """The range of the held-out confidences, such as "from 0 to 1"."""
    reviews_truncated: bool = False
    """Whether truncated rows go to review, because no held-out row shows how the model does on them."""
    rounding: float = 0.0
    """How far below a threshold that the user gave a confidence of that very value was stored."""
    cascade: Cascade | None = None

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
        elif self.cascade:
            flags = ["--target-agreement", f"{self.cascade.target_agreement:g}", "--delta", f"{self.delta:g}"]
        else:
            flags = ["--target-coverage", f"{self.target_coverage:g}"]
        flags += self.cascade.flags if self.cascade else []
        return [*flags, f"--per={self.per}"] if self.per else flags

    @property
    def description(self) -> str:
        least = f"for each {self.per}" if self.per else f"of {self.threshold:.6g}"
        return f"the {self.method} threshold {least}, set for {' '.join(self.target_flags)}"

    @property
    def of_first_stage(self) -> "Rule":
        """A cascade's first threshold alone. The target is for both stages together, so it does not have it."""
        assert self.cascade is not None
        return Rule(
            method=self.method,
            threshold=self.threshold,
            coverage=self.coverage if self.cascade.threshold is None else 1 - self.cascade.handed_on,
            profile=self.profile,
            reviews_truncated=self.reviews_truncated,
        )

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
    versioned = replace(threshold, format_version=FORMAT_VERSION if threshold.cascade else PLAIN_VERSION)
    write_record(threshold.conditions.variant.folder(bundle) / THRESHOLD, versioned)


def read_threshold(bundle: Path, variant: Variant = OWN_TASK) -> StoredThreshold | None:
    path = variant.folder(bundle) / THRESHOLD
    if not path.exists():
        return None
    remedy = "Run the `spscore calibrate` command that set it again, or delete it to score without a threshold."
    stored = decode_record(path.read_bytes(), StoredThreshold, FORMAT_VERSION, path, remedy)
    return replace(stored, conditions=stored.conditions.in_order_of(variant))
