"""All that differs between tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.dataset import Dataset
from spscore.data.example import Example, Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.batching import Tokens
from spscore.store.dump import Dump, Provenance, list_column
from spscore.store.dump_stream import DumpStream
from spscore.tasks.encoder import Encoder


@dataclass(frozen=True)
class Outputs:
    """For each example of a chunk, what the engine gave for each of its sequences."""

    logits: Sequence[Sequence[Floats32]]
    samples: Sequence[Sequence[Floats32]]
    """Empty where no dropout passes were run."""
    states: Sequence[Sequence[Floats32]] = ()
    """Empty where no hidden states were asked for."""


class Chunk(Protocol):
    """Some examples, encoded."""

    @property
    def sequences(self) -> Sequence[Sequence[Tokens]]:
        """Each example's model inputs: one, or one a window, or one an option."""

    def decode(self, outputs: Outputs, run: Provenance) -> dict[str, pa.Array]:
        """The dump's columns from `prediction` on, one row an example."""


class Task(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def can_ensemble(self) -> bool:
        """Whether every pass scores the same candidates, so that their mean can predict."""

    @property
    def losses(self) -> Sequence[str]:
        """What --loss may be."""

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        """The table with one record an example, and how to read a record."""

    def encode(self, encoder: Encoder, examples: Sequence[Example]) -> Chunk: ...

    def features(self, dump: Dump) -> Floats:
        """What the forests are given, one row an example."""

    def cues(self, dump: Dump) -> Floats:
        """What `auto` is given beside MaxProb and the probes, one row an example. Each varies by about 1."""

    def classes(self, dump: Dump) -> Ints | None:
        """Each row's true class among the model's, and -1 where it is none. None where rows share no classes."""

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        """For each row, names for its first logits, which another model would give the same candidates."""

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        """Warns of what a finished run shows about the fit between file and model."""


def model_columns(
    logits: Sequence[Floats32],
    samples: Sequence[Floats32],
    text_lengths: Sequence[Sequence[int]],
    truncated: Sequence[bool],
    states: Sequence[Floats32],
) -> dict[str, pa.Array]:
    """The columns that every task records, and that the estimators read."""
    return {
        "logits": list_column(logits),
        "text_lengths": pa.array(text_lengths, pa.list_(pa.int32())),
        "truncated": pa.array(truncated, pa.bool_()),
        **({"samples": list_column(samples)} if samples else {}),
        **({"hidden": list_column(states)} if states else {}),
    }
