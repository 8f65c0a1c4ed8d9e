"""Whether a check passed, failed or shows nothing either way."""

from collections.abc import Iterable

from spscore.metrics.figures import is_flattered
from spscore.store.dump import Dump

PASSED, INCONCLUSIVE, WARNING, FAILED = "passed", "inconclusive", "warning", "failed"
"""From best to worst. The two in the middle fail only under --strict."""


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
    return max(outcomes, key=(PASSED, INCONCLUSIVE, WARNING, FAILED).index, default=PASSED)
