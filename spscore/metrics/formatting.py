"""Numbers in words, the same in every output."""

from spscore.metrics.intervals import Interval

NONE = "–"


def figure(value: float | None, interval: Interval | None = None, form: str = ".2f") -> str:
    """A value, with its interval in brackets where it has one."""
    if value is None:
        return NONE
    return f"{value:{form}}" + (f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "")


def percent(value: float | None, interval: Interval | None = None, digits: int = 1) -> str:
    if value is None:
        return NONE
    bounds = f" [{100 * interval[0]:.{digits}f}, {100 * interval[1]:.{digits}f}]" if interval else ""
    return f"{value:.{digits}%}{bounds}"


def share(value: float) -> str:
    """A share that the user chose, with no more digits than it has."""
    return f"{100 * value:g}%"
