"""The record in a fine-tuned checkpoint of what it was trained on, and how."""

from dataclasses import dataclass
from pathlib import Path

from spscore.errors import InputError, require_at_least
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
RECORD = "finetune.json"
HELDOUT = "heldout.jsonl"
HELDOUT_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The training settings. The defaults are the paper's batch size and the middle of its learning rates."""

    label_smoothing: float = 0.0
    epochs: int = 3
    learning_rate: float = 3e-5
    batch_size: int = 32
    seed: int = 0
    max_length: int | None = None

    def __post_init__(self) -> None:
        require_at_least("--epochs", self.epochs, 1)
        require_at_least("--batch-size", self.batch_size, 1)
        require_at_least("--max-length", self.max_length, 8)
        require_at_least("--seed", self.seed, 0)
        if not 0 <= self.label_smoothing < 1:
            raise InputError(f"--label-smoothing is a share from 0 to below 1, not {self.label_smoothing}.")
        if not 0 < self.learning_rate < 1:
            raise InputError(f"--learning-rate is a small positive number such as 3e-5, not {self.learning_rate}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to 2**32 - 1, not {self.seed}.")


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
