"""The record in a fine-tuned checkpoint of what it was trained on, and how."""

from dataclasses import dataclass, fields
from pathlib import Path

from spscore.options.verbs import TrainingOptions
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
RECORD = "finetune.json"
HELDOUT = "heldout.jsonl"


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
    finished: bool = False


def read_training(folder: Path) -> Training | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    return decode_record(path.read_bytes(), Training, FORMAT_VERSION, path, "Train into another folder.")


def write_training(folder: Path, training: Training) -> None:
    write_record(folder / RECORD, training)
