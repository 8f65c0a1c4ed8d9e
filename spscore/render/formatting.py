"""Formatting numbers and short phrases, in the same way for every document."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context

from spscore.metrics.intervals import Interval

NONE = "–"

Spelling = Callable[[float | None], str]
"""How a threshold is written: in full for a terminal, where it is copied, and briefly for a page."""


def figure(value: float | None, interval: Interval | None = None, form: str = ".2f") -> str:
    """Format a value, followed by its interval in brackets if it has one."""
    if value is None:
        return NONE
    return f"{value:{form}}" + (f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "")


def percent(value: float | None, interval: Interval | None = None, digits: int = 1) -> str:
    if value is None:
        return NONE
    bounds = f" [{100 * interval[0]:.{digits}f}, {100 * interval[1]:.{digits}f}]" if interval else ""
    return f"{value:.{digits}%}{bounds}"


def share(value: float) -> str:
    """Format a share that the user chose as a percentage, without adding digits."""
    return f"{100 * value:g}%"


def rough_percent(value: float) -> str:
    """Give two digits, or as many more as keep a share that is neither none nor all from reading 0% or 100%."""
    distance = min(value, 1 - value)
    if distance < 1e-12:
        return f"{abs(value):.0%}"
    digits = max(0, -math.floor(math.log10(distance)) - (1 if value < 0.5 else 2))
    return f"{round(100 * value, digits):.12g}%"


def threshold_text(threshold: float | None) -> str:
    """Round a threshold down, so that typing it back answers the same rows. Digits count from after a run of nines."""
    return NONE if threshold is None else _rounded_down(threshold, 6 + _nines(threshold))


def confidence_text(confidence: float | None) -> str:
    """Give four to six digits, for reading. They are rounded down, so that a probability never seems to be 1."""
    return NONE if confidence is None else _rounded_down(confidence, min(6, max(4, 3 + _nines(confidence))))


def abridged(threshold: float | None) -> str:
    """Give a threshold for reading, with an ellipsis if it has further digits."""
    text = confidence_text(threshold)
    return text if threshold is None or float(text) == threshold else f"{text}…"


def _nines(value: float) -> int:
    return max(0, -math.floor(math.log10(1 - value)) - 1) if 0 < value < 1 else 0


def _rounded_down(value: float, digits: int) -> str:
    return f"{Context(digits, ROUND_FLOOR).create_decimal(repr(value)):g}"


def cost_text(cost: float) -> str:
    """Give three digits, or a whole number where three digits would need an exponent."""
    return f"{cost:,.0f}" if abs(cost) >= 100 else f"{cost:.3g}"


def joined_with_and(phrases: Sequence[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def shortened(text: str, limit: int = 32) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
