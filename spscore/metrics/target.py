"""What a threshold is chosen for."""

import math
from dataclasses import dataclass

from spscore.errors import InputError, require_share

SMALLEST_SHARE = 1e-9


@dataclass(frozen=True)
class Target:
    risk: float | None
    coverage: float | None
    delta: float
    cost_wrong: float | None = None
    cost_review: float | None = None
    per: str | None = None
    """The column that has a threshold for each of its values."""

    def __post_init__(self) -> None:
        if self.risk is not None and self.coverage is not None:
            raise InputError("give --target-risk or --target-coverage, not both.")
        require_share("--target-coverage", self.coverage)
        for flag, share in (("--target-risk", self.risk), ("--delta", self.delta)):
            if share is not None and not SMALLEST_SHARE <= share < 1:
                raise InputError(f"{flag} is a share between 0 and 1 (0.05 is 5%), not {share}.")
        for flag, cost in (("--cost-wrong", self.cost_wrong), ("--cost-review", self.cost_review)):
            if cost is not None and not 0 < cost < math.inf:
                raise InputError(f"{flag} is a cost above 0, not {cost}.")
        if (self.cost_wrong is None) != (self.cost_review is None):
            raise InputError("give both --cost-wrong and --cost-review, in the same unit.")
        if self.cost_wrong and (self.risk or self.coverage):
            raise InputError("give either the costs or a target, not both.")
        if self.per is not None and not self:
            raise InputError("--per sets a threshold for each group, so it needs a target, such as --target-risk R.")

    def __bool__(self) -> bool:
        return bool(self.risk or self.coverage or self.cost_wrong)

    @property
    def costs(self) -> tuple[float, float] | None:
        """The cost of a wrong answer, and that of a review."""
        return (self.cost_wrong, self.cost_review) if self.cost_wrong and self.cost_review else None

    @property
    def needs_labels(self) -> bool:
        return bool(self.risk or self.costs)
