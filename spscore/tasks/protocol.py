"""The base class of every task. It holds all that differs between tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from spscore.errors import InputError
from spscore.store.bundle import NO_PROMPTING, Manifest, Prompting
from spscore.store.conditions import OWN_TASK, Variant
from spscore.store.dump import Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.model import Model
from spscore.tasks.probabilities import class_probabilities, predicted


@dataclass(frozen=True)
class Exported:
    """What a model was exported as. A study knows this before it has the bundle."""

    name: str
    task: str
    labels: tuple[str, ...]
    prompt: str | None = None
    prompting: Prompting = NO_PROMPTING
    has_chat_template: bool = False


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
    parts_vary: ClassVar[bool] = False
    """Whether the model decides which parts there are. If so, it can miss some, and two models' rows do not pair."""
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
    runs_on: ClassVar[Sequence[str]] = ()
    """The other tasks whose bundles can do it, with no export of its own."""
    model_kind: ClassVar[str] = "an NLI model"
    """What an error calls those bundles."""
    generates: ClassVar[bool] = False
    """Whether it generates its answers, so that further ones can be sampled."""
    takes_prompt: ClassVar[bool] = False
    """Whether it has a use for --prompt and --labels. If so, it overrides `checked_prompt`, `variant` and `bound`."""
    imitable_features: ClassVar[int] = 0
    """How many of the last `extra_features` a distractor can imitate. If any, `auto` weakens its probes too."""
    inputs_per_row = 1
    """How many times each row's text is run, as far as that is known before the file is read."""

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

    def label_probabilities(self, dump: Dump) -> list[dict[str, float]]:
        """Return what a task without `has_runners_up` can show in their place, the likeliest first."""
        return [{} for _ in range(len(dump))]

    def checked_prompt(self, model: Exported, prompt: str | None) -> str:
        """Return the prompt as it is stored, or the default one for None. Refuse one that cannot be used."""
        raise InputError(f"--prompt does not apply to {self.name}.\nLeave it out.")

    def variant(self, model: Exported, labels: tuple[str, ...], prompt: str | None) -> Variant:
        """Check --labels and --prompt, and return what thresholds and calibrators are then bound to."""
        if prompt is not None:
            self.checked_prompt(model, prompt)
        if labels:
            raise InputError(
                f"--labels does not apply to {self.name}: it is for zero-shot classification with an NLI model.\n"
                "Leave it out. A model's own classes are named by `spscore export --labels`."
            )
        return OWN_TASK

    def with_prompting(self, model: Exported, variant: Variant, asked: Variant) -> Variant:
        """Check --chat, --stop and --max-new-tokens, and return `variant` with those that hold."""
        if asked.chat:
            raise InputError(f"--chat is for a language model, and does not apply to {self.name}.\nLeave it out.")
        if asked.stop or asked.max_new_tokens is not None:
            flag = "--stop" if asked.stop else "--max-new-tokens"
            raise InputError(f"{flag} is for text-generation, and does not apply to {self.name}.\nLeave it out.")
        return variant

    def task_meant(self, name: str | None, asked: Variant) -> str | None:
        """Return the task that a bundle of this task does when --task gives `name`. None leaves that to the flags."""
        return name

    def bound(self, variant: Variant) -> "Task":
        """Return the task that reads and scores under a variant. What a dump means must not depend on this."""
        return self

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
        return set(example.gold or ()).difference(classes, [""])

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        """Return further lines for the summary of an export, by their headings."""
        return {}

    def concluded(self, dump: DumpStream) -> Provenance:
        """Return the record of a finished run, with whatever can be known only from all its rows."""
        return dump.provenance

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:  # noqa: B027
        """Warn of what a finished run shows about the fit between the file and the model."""
