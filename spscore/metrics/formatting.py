"""Formatting numbers, in the same way for every output."""

from spscore.metrics.intervals import Interval

NONE = "–"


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
