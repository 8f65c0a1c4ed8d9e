"""The record in a fine-tuned checkpoint of what it was trained on, and how."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from spscore.arrays import Ints
from spscore.options.verbs import TrainingOptions
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
RECORD = "finetune.json"
TRAINED_ROWS = "trained_rows.json"
"""The same file is in a checkpoint and in its bundle."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The training settings that a checkpoint records."""

    label_smoothing: float = TrainingOptions.label_smoothing
    epochs: int = TrainingOptions.epochs
    learning_rate: float = TrainingOptions.learning_rate
    batch_size: int = TrainingOptions.batch_size
    seed: int = TrainingOptions.seed
    max_length: int | None = None

    @classmethod
    def of(cls, options: TrainingOptions) -> "Recipe":
        return cls(**{one.name: getattr(options, one.name) for one in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Training:
    format_version: int = FORMAT_VERSION
    base: str
    base_hash: str
    """The hash of the base's files if it is a folder. It is empty for a hub id."""
    task: str
    classes: tuple[str, ...]
    recipe: Recipe
    rows: int
    heldout_rows: int
    data_hash: str
    """The hash of the rows that are trained on."""
    out_of_scope: tuple[str, ...] = ()
    """The held-out labels that are not among the classes."""
    empty_answer: bool = False
    """Whether some of its questions had no answer."""
    heldout_sha256: str | None = None
    """The hash of the file that the held-out rows were written to."""
    finished: bool = False


def read_training(folder: Path) -> Training | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    return decode_record(path.read_bytes(), Training, FORMAT_VERSION, path, "Train into another folder.")


def write_training(folder: Path, training: Training) -> None:
    write_record(folder / RECORD, training)


def heldout_path(folder: Path) -> Path:
    """The held-out texts lie beside the checkpoint, because people upload its folder whole."""
    named = folder if folder.name not in ("", "..") else folder.resolve()
    return named.with_name(f"{named.name}-heldout.jsonl")


@dataclass(frozen=True)
class _TrainedRows:
    format_version: int
    hashes: bytes
    """Each row's content hash, group hash and loose hash, as little-endian 64-bit integers."""

    def __post_init__(self) -> None:
        if len(self.hashes) % 8:
            raise ValueError("its hashes are incomplete")


def write_trained_rows(folder: Path, hashes: Ints) -> None:
    write_record(folder / TRAINED_ROWS, _TrainedRows(FORMAT_VERSION, np.unique(hashes).astype("<i8").tobytes()))


def read_trained_rows(folder: Path) -> Ints:
    """Return the hashes of the rows that a checkpoint or a bundle was trained on, as far as they are known."""
    path = folder / TRAINED_ROWS
    if not path.is_file():
        return np.empty(0, np.int64)
    remedy = "Run the same `spscore finetune` again, which writes it without training, and then export the model."
    return np.frombuffer(decode_record(path.read_bytes(), _TrainedRows, FORMAT_VERSION, path, remedy).hashes, "<i8")
