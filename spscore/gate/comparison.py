"""What `compare` returns. The field names are the keys of its JSON."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec
import pyarrow as pa

from spscore.metrics.decisions import Answered
from spscore.metrics.intervals import Interval

A, B = "A", "B"
BY_EXAMPLE = "example"
"""What is paired where each model has rows of its own."""


@dataclass(frozen=True, kw_only=True)
class Side:
    """One of the two dumps."""

    source: str
    signature: str
    method: str
    """The method that its AUC is judged by."""
    fitted_on: int
    """The number of its rows that this method's calibrator was fitted on."""
    rows: int
    unpaired: int
    answered: Answered | None
    """Its decisions on the paired rows."""


@dataclass(frozen=True, kw_only=True)
class PairedChange:
    """One measure on the paired rows. `change` is B's value minus A's, and `interval` is its 95% interval."""

    a: float
    b: float
    change: float
    interval: Interval
    se: float
    p_value: float
    """Two-sided, and not corrected for the number of measures."""
    better: str | None
    """"A" or "B", or None if the interval holds 0."""


@dataclass(frozen=True, kw_only=True)
class FlipCounts:
    """A row may count once among the first three, and once among the rest."""

    fixed: int
    """Wrong in A, and right in B."""
    broken: int
    changed: int
    """Another prediction on a row that is unlabelled, or wrong in both."""
    now_answered: int | None
    now_reviewed: int | None
    new_answered_mistakes: int | None
    """The mistakes that B answers, where A was right or abstained. The last three need decisions on both sides."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two models' scores on the same rows, as `spscore.compare` returns them.

    `ship` is "A", "B", or None if the rows cannot tell. `flipped` is an Arrow table of the rows that flipped.
    The other attributes are the JSON keys that docs/reference/commands.md lists.
    """

    ship: str | None
    reason: str
    a: Side
    b: Side
    paired_by: str
    rows: int
    labelled: int
    groups: int
    loss: str
    auc: PairedChange | None
    """In points, by each side's own method. The other measures are shares, or a cost per row."""
    accuracy: PairedChange | None
    recall: PairedChange | None
    """It is there for dumps of entities, whose `accuracy` is the precision."""
    coverage: PairedChange | None
    risk: PairedChange | None
    cost: PairedChange | None
    methods: dict[str, PairedChange]
    """The AUC of each method that both dumps have."""
    flips: FlipCounts
    out: str | None
    flipped: pa.Table = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        plain = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "flipped"}
        return {**json.loads(msgspec.json.encode(plain)), "flipped": self.flipped.to_pylist()}
