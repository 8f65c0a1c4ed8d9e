"""All that differs between tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from spscore.arrays import Floats, Floats32
from spscore.data.example import Example, Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.batching import Tokens
from spscore.store.dump import Dump, Provenance
from spscore.tasks.encoder import Encoder


@dataclass(frozen=True)
class Outputs:
    """What the engine gave for each of a window's sequences."""

    logits: Sequence[Floats32]
    samples: Sequence[Floats32] | None


class Window(Protocol):
    """Some examples, encoded. An example may take several sequences."""

    @property
    def sequences(self) -> Sequence[Tokens]: ...

    @property
    def owners(self) -> Sequence[int]:
        """For each sequence, its example's place in the window."""

    def decode(self, outputs: Outputs, run: Provenance) -> dict[str, pa.Array]:
        """The dump's columns from `prediction` on, one row an example."""


class Task(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def header_roles(self) -> Sequence[Sequence[str]]:
        """For each role, the column names that mark a row as the header."""

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> Layout: ...

    def encode(self, encoder: Encoder, examples: Sequence[Example]) -> Window: ...

    def features(self, dump: Dump) -> Floats:
        """What the forests are given, one row an example."""
