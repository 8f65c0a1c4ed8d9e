"""What `calibrate` returns. The field names are the keys of its JSON."""

from dataclasses import dataclass

from spscore.metrics.operating_point import OperatingPoint


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    met: bool
    """False if no threshold meets the target."""
    model: str | None = None
    """The bundle's path, if anything was stored in it."""
    labelled: int
    mistakes: int
    fitted: tuple[str, ...] = ()
    fitted_rows: int = 0
    target_risk: float | None
    target_coverage: float | None
    delta: float
    method: str | None
    threshold: float | None
    """The deployed method's threshold. A row is answered if its confidence is at least this."""
    thresholds: tuple[OperatingPoint, ...]
    """The threshold of every method, best first."""

    def __bool__(self) -> bool:
        return self.met
