"""What is fitted for a method and stored in a bundle: its calibrator, and its map to `p_correct`."""

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spscore.arrays import Ints
from spscore.errors import InputError, shell_words
from spscore.store.atomic import remove, replacing_folder, write_bytes
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.conditions import OWN_TASK, Conditions, Variant
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 4
FOLDER = "calibrators"

MAP_FORMAT_VERSION = 1
MAP_FOLDER = "probabilities"


@dataclass(frozen=True)
class Calibrator:
    method: str
    conditions: Conditions
    model: bytes | Bundle
    """An ONNX graph, or the bundle of a second model."""
    fitted_rows: Ints
    """The content hashes of the rows that it was fitted on."""
    model_precision: str = "fp32"
    """The precision that a second model runs in."""
    origin: str = "bundle"
    """Where this run got it from: "bundle" or "heldout"."""
    has_merged_classes: bool = False
    """Whether it learnt what is correct from two-way labels. Such a calibrator is never stored."""
    label_order: tuple[str, ...] = ()
    """The order in which it reads the labels' scores, if that is not the order in `conditions`."""

    @cached_property
    def sha256(self) -> str:
        if isinstance(self.model, Bundle):
            return self.model.hash_for(self.model_precision)
        return hashlib.sha256(self.model).hexdigest()


Calibrators = Mapping[str, Calibrator]
"""Calibrators by the name of their method."""


@dataclass(frozen=True)
class _Record:
    format_version: int
    conditions: Conditions
    sha256: str
    fitted_rows: bytes
    model_precision: str = "fp32"
    """The precision that a second model runs in, whatever the conditions say."""


def write_calibrator(bundle: Path, calibrator: Calibrator) -> None:
    folder, method, digest = calibrator.conditions.variant.folder(bundle) / FOLDER, calibrator.method, calibrator.sha256
    # The model's file is named by its hash, so the earlier calibrator stays whole until the record is renamed.
    path = _graph_path(folder, method, digest)
    if isinstance(calibrator.model, Bundle):
        path = path.with_suffix("")
        with replacing_folder(path) as draft:
            shutil.copytree(calibrator.model.path, draft, dirs_exist_ok=True)
    else:
        write_bytes(path, calibrator.model)
    rows = calibrator.fitted_rows.astype("<i8").tobytes()
    record = _Record(FORMAT_VERSION, calibrator.conditions, digest, rows, calibrator.model_precision)
    write_record(folder / f"{method}.json", record)
    # The second pattern finds the drafts of killed runs.
    for earlier in {*folder.glob(f"{method}-{'[0-9a-f]' * 12}*"), *folder.glob(f".{method}[-.]*.partial")} - {path}:
        remove(earlier)


def read_calibrator(bundle: Path, method: str, variant: Variant = OWN_TASK) -> Calibrator | None:
    path = variant.folder(bundle) / FOLDER / f"{method}.json"
    if not path.exists():
        return None
    remedy = (
        f"Fit it again: spscore calibrate HELDOUT --method {method} "
        f"--model {shell_words([str(bundle), *variant.flags])}"
    )
    record = decode_record(path.read_bytes(), _Record, FORMAT_VERSION, path, remedy)
    graph = _graph_path(path.parent, method, record.sha256)
    with suppress(InputError, FileNotFoundError, ValueError):
        model = open_bundle(graph.with_suffix("")) if graph.with_suffix("").is_dir() else graph.read_bytes()
        rows = np.frombuffer(record.fitted_rows, "<i8")
        conditions = record.conditions.in_order_of(variant)
        order = () if conditions == record.conditions else record.conditions.labels
        calibrator = Calibrator(method, conditions, model, rows, record.model_precision, label_order=order)
        if calibrator.sha256 == record.sha256:
            return calibrator
    raise InputError(f"{graph.with_suffix('')}: the calibrator is missing or damaged.\n{remedy}")


def calibrated_methods(bundle: Path, variant: Variant = OWN_TASK) -> list[str]:
    return sorted(path.stem for path in (variant.folder(bundle) / FOLDER).glob("*.json"))


def _graph_path(folder: Path, method: str, digest: str) -> Path:
    return folder / f"{method}-{digest[:12]}.onnx"


@dataclass(frozen=True, kw_only=True)
class ProbabilityMap:
    format_version: int = MAP_FORMAT_VERSION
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
    write_record(fitted.conditions.variant.folder(bundle) / MAP_FOLDER / f"{fitted.method}.json", fitted)


def read_probability_map(bundle: Path, method: str, variant: Variant = OWN_TASK) -> ProbabilityMap | None:
    path = variant.folder(bundle) / MAP_FOLDER / f"{method}.json"
    if not path.exists():
        return None
    remedy = "Run the `spscore calibrate` command that stored it again, or delete it to score without p_correct."
    stored = decode_record(path.read_bytes(), ProbabilityMap, MAP_FORMAT_VERSION, path, remedy)
    return replace(stored, conditions=stored.conditions.in_order_of(variant))
