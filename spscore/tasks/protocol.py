"""The base class of every task. It holds all that differs between tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats, Ints
from spscore.data.columns import Columns
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example
from spscore.data.layout import Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.store.bundle import Manifest
from spscore.store.dump import Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.model import Model
from spscore.tasks.probabilities import class_probabilities, predicted


class Task(ABC):
    """A task reads a file's rows, runs the model on them, and says what the dump's columns mean.

    The defaults suit a task whose `logits` are one softmax over a row's candidates.
    """

    name: ClassVar[str]
    """The name that manifests and dumps hold."""
    header_roles: ClassVar[Sequence[Sequence[str]]]
    """For each role, the usual names of its column. They tell a header from the titles above it."""
    losses: ClassVar[Sequence[str]] = ("error",)
    """The values that --loss may take."""
    can_ensemble: ClassVar[bool] = False
    """Whether every dropout pass scores the same candidates, so that their mean can make the prediction."""
    has_classes: ClassVar[bool] = False
    """Whether all rows choose from the same classes."""
    reads_plain_text: ClassVar[bool] = False
    """Whether a text file without a header is read as running text."""
    columns: ClassVar[Sequence[str]] = ()
    """The dump's columns that only this task writes. A kept column of the same name gets a prefix."""
    unit: ClassVar[str | None] = None
    """What --unit calls the parts of a prediction, if `split` can give each a row."""
    empty_abstains: ClassVar[bool] = False
    """Whether an empty prediction means that the model gives no answer."""
    predicts_labels: ClassVar[bool] = True
    """Whether predictions are names from a short list, as opposed to free text."""
    has_runners_up: ClassVar[bool] = True
    """Whether the prediction's rivals can be listed."""
    training_roles: ClassVar[Sequence[str]] = ()
    """The roles in --columns that mark a file to train on as this task's. Empty if the task cannot be trained."""
    reads_files_of: ClassVar[Sequence[str]] = ()
    """The other tasks whose files look just like its own."""

    @abstractmethod
    def recognises(self, columns: Columns) -> bool:
        """Return whether a file looks made for this task."""

    @abstractmethod
    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        """Return the table with one row per example, and the layout that reads it."""

    @abstractmethod
    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        """Call `model` as often as needed, and return the dump's columns from `prediction` on."""

    @abstractmethod
    def features(self, dump: Dump) -> Floats:
        """Return the forests' input, one row per example."""

    @abstractmethod
    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        """Name each row's first `probabilities`, as another model would name the same candidates."""

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        """Name each row's first `probabilities` for a person. Needs `has_runners_up`."""
        return self.candidates(dump)

    def probabilities(self, dump: Dump) -> Floats:
        """Return the dropout-free probabilities of the prediction and its rivals: [rows, candidates]."""
        return class_probabilities(dump.padded("logits", -np.inf), dump.provenance.merged_classes)

    def sampled_probabilities(self, dump: Dump, passes: int) -> Floats:
        """Return the same for each of the first dropout passes: [rows, passes, candidates]."""
        return class_probabilities(dump.padded("samples", -np.inf)[:, :passes], dump.provenance.merged_classes)

    def predicted(self, dump: Dump) -> Ints:
        """Return the prediction's column in `probabilities`."""
        return predicted(dump.padded("logits", -np.inf), dump.ensemble, dump.provenance.merged_classes)

    def extra_features(self, dump: Dump) -> Floats:
        """Return what `auto` is given besides MaxProb and the probes. Each column should vary by about 1."""
        return np.empty((len(dump), 0))

    def classes(self, dump: Dump) -> Ints | None:
        """Return each row's true class among the model's, or -1 if it is none of them. None without classes."""
        return None

    def clusters(self, dump: Dump) -> Ints | None:
        """Return the cluster that each row's hidden states belong to, or -1 for none. None if there is only one."""
        return self.classes(dump)

    def split(self, dump: Dump) -> tuple[Ints, Mapping[str, pa.Array | None]]:
        """Return the row of each part of the predictions, and the parts' own columns. Needs `unit`.

        They are `part`, which names a part within its row, `prediction`, `label`, `correct`, and whatever this task's
        other methods read. `units.py` repeats the rest from the row, except for a column that is given as None.
        """
        raise NotImplementedError

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        """Return the dump that `--predict ensemble` would have given with `passes` samples. Needs `has_classes`."""
        raise NotImplementedError

    def related_hashes(self, example: Example) -> set[int]:
        """Return hashes that an example shares with its near copies, besides those of its content and group."""
        return set()

    def is_unanswerable(self, example: Example) -> bool:
        return False

    def training_row(self, example: Example) -> dict[str, object]:
        """Return a labelled example as a row that needs no flags to read. Needs `training_roles`."""
        raise NotImplementedError

    def out_of_scope(self, example: Example, classes: Sequence[str]) -> set[str]:
        """Return the labels of a training example that are not among `classes`."""
        return set(example.gold or ()).difference(classes)

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        """Return further lines for the summary of an export, by their headings."""
        return {}

    def concluded(self, dump: DumpStream) -> Provenance:
        """Return the record of a finished run, with whatever can be known only from all its rows."""
        return dump.provenance

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:  # noqa: B027
        """Warn of what a finished run shows about the fit between the file and the model."""
