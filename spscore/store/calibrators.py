"""Fitted estimators in a bundle: an ONNX file each, and a record of what it was fitted on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spscore.arrays import Ints
from spscore.errors import InputError
from spscore.store.atomic import write_bytes
from spscore.store.conditions import Conditions
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
FOLDER = "calibrators"


@dataclass(frozen=True)
class Calibrator:
    method: str
    conditions: Conditions
    graph: bytes
    fitted_rows: Ints
    """The content hashes of the rows that it was fitted on."""

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.graph).hexdigest()


@dataclass(frozen=True)
class _Record:
    format_version: int
    conditions: Conditions
    sha256: str
    fitted_rows: bytes


def write_calibrator(bundle: Path, calibrator: Calibrator) -> None:
    folder, method = bundle / FOLDER, calibrator.method
    digest = calibrator.sha256
    graph = _graph_path(folder, method, digest)
    # The graph has a name of its own, so the earlier calibrator stays whole until the record is renamed.
    write_bytes(graph, calibrator.graph)
    rows = calibrator.fitted_rows.astype("<i8").tobytes()
    write_record(folder / f"{method}.json", _Record(FORMAT_VERSION, calibrator.conditions, digest, rows))
    for earlier in set(folder.glob(f"{method}-*.onnx")) - {graph}:
        earlier.unlink()


def read_calibrator(bundle: Path, method: str) -> Calibrator | None:
    path = bundle / FOLDER / f"{method}.json"
    if not path.exists():
        return None
    remedy = f"Fit it again: spscore calibrate HELDOUT --method {method}"
    record = decode_record(path.read_bytes(), _Record, FORMAT_VERSION, path, remedy)
    graph_path = _graph_path(path.parent, method, record.sha256)
    graph = graph_path.read_bytes() if graph_path.is_file() else b""
    if hashlib.sha256(graph).hexdigest() != record.sha256 or len(record.fitted_rows) % 8:
        raise InputError(f"{graph_path}: the calibrator is missing or damaged.\n{remedy}")
    return Calibrator(method, record.conditions, graph, np.frombuffer(record.fitted_rows, "<i8"))


def calibrated_methods(bundle: Path) -> list[str]:
    return sorted(path.stem for path in (bundle / FOLDER).glob("*.json"))


def _graph_path(folder: Path, method: str, digest: str) -> Path:
    return folder / f"{method}-{digest[:12]}.onnx"
