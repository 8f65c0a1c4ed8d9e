"""A method's map from its confidence to the chance of being right, stored in a bundle."""

from dataclasses import dataclass
from pathlib import Path

from spscore.store.conditions import Conditions
from spscore.store.records import decode_record, write_record
from spscore.store.variant import OWN_TASK, Variant

FORMAT_VERSION = 1
FOLDER = "probabilities"


@dataclass(frozen=True, kw_only=True)
class ProbabilityMap:
    format_version: int = FORMAT_VERSION
    method: str
    conditions: Conditions
    calibrator_sha256: str | None
    confidences: tuple[float, ...]
    probabilities: tuple[float, ...]
    """The map is linear between these points, and level beyond the first and the last."""
    fitted_rows: bytes
    """The content hashes of the rows that it was fitted on, as little-endian 64-bit integers."""

    merged_classes: tuple[str, ...] = ()
    """Those of the rows that it was fitted on. A map that has any is never stored."""

    def __post_init__(self) -> None:
        if not self.confidences or len(self.confidences) != len(self.probabilities) or len(self.fitted_rows) % 8:
            raise ValueError("its points or its rows are incomplete")


def write_probability_map(bundle: Path, fitted: ProbabilityMap) -> None:
    write_record(fitted.conditions.variant.folder(bundle) / FOLDER / f"{fitted.method}.json", fitted)


def read_probability_map(bundle: Path, method: str, variant: Variant = OWN_TASK) -> ProbabilityMap | None:
    path = variant.folder(bundle) / FOLDER / f"{method}.json"
    if not path.exists():
        return None
    remedy = "Run the `spscore calibrate` command that stored it again, or delete it to score without p_correct."
    return decode_record(path.read_bytes(), ProbabilityMap, FORMAT_VERSION, path, remedy)
