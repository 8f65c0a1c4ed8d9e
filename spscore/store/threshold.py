"""The deployed method and its threshold, stored in a bundle."""

from dataclasses import dataclass
from pathlib import Path

from spscore.store.conditions import Conditions
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
THRESHOLD = "threshold.json"


@dataclass(frozen=True)
class ConfidenceProfile:
    """A summary of the held-out confidences, used to notice when later ones have drifted."""

    quantiles: tuple[float, ...]
    groups: int


@dataclass(frozen=True, kw_only=True)
class StoredThreshold:
    format_version: int = FORMAT_VERSION
    method: str
    threshold: float
    """A row is answered where its confidence is at least this."""
    target_risk: float | None
    target_coverage: float | None
    delta: float
    rows: int
    coverage: float
    risk: float | None
    conditions: Conditions
    calibrator_sha256: str | None
    profile: ConfidenceProfile


def write_threshold(bundle: Path, threshold: StoredThreshold) -> None:
    write_record(bundle / THRESHOLD, threshold)


def read_threshold(bundle: Path) -> StoredThreshold | None:
    path = bundle / THRESHOLD
    if not path.exists():
        return None
    remedy = "Run the `spscore calibrate` command that set it again, or delete it to score without a threshold."
    return decode_record(path.read_bytes(), StoredThreshold, FORMAT_VERSION, path, remedy)
