"""A task is a reader, a runner and a kind of output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.columns import Columns
from spscore.data.dataset import Dataset, Layout
from spscore.data.example import Chunk, Example
from spscore.data.list_arrays import array_column, lists_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.engine import Engine, Gradient, Outputs
from spscore.engine.sequences import Sequences
from spscore.errors import InputError
from spscore.store.bundle import NO_PROMPTING, Manifest, Prompting
from spscore.store.conditions import OWN_TASK, Variant
from spscore.store.dump import SPREAD, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.checks import check_verdicts
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.base import Arrays, OutputKind


@dataclass(frozen=True)
class Model:
    """A loaded bundle under one run's settings, for scoring one chunk."""

    encoder: Encoder
    engine: Engine
    run: Provenance
    states: bool
    """Whether the run records hidden states."""
    advance: Callable[[float], None]
    """Reports that a further share of the chunk is done."""
    place: Callable[[int], str]
    """Returns the file and line of one of the chunk's rows."""
    sampled_answers: int = 0
    """The number of answers that a task that generates should sample for each row."""
    spread: bool = False
    """Whether the run records each row's spread."""

    def score(self, sequences: Sequences, rows: Ints, share: float = 1, gradient: Gradient | None = None) -> Outputs:
        """Run the model, with the dropout passes and the hidden states that the run needs.

        `rows` gives the row of the chunk that each sequence comes from. `share` is the part of the chunk's
        work that this call does, and moves the progress bar. `gradient` is used if the run records the spread.
        """
        passes, seed = self.run.passes, self.run.conditions.seed or 0
        per_token = share / (len(sequences.ids) * (1 + passes))
        outputs = self.engine.score(
            sequences,
            passes,
            seed,
            self.states,
            lambda n: self.advance(n * per_token),
            gradient if self.spread else None,
        )
        for values in (outputs.logits, outputs.states, outputs.samples, outputs.variances):
            if values is not None and not np.isfinite(values).all():
                owners = rows if len(values) == len(sequences) else np.repeat(rows, sequences.lengths)
                row = owners[np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin()]
                what = "gradient" if values is outputs.variances else "logit"
                raise InputError(
                    f"{self.place(row)}: the model gave a {what} that is not finite, so the row has no score."
                )
        return outputs

    def plain(self, spread: bool = False) -> "Model":
        """Return the model for a further look at some inputs, without samples, states or progress."""
        return replace(self, run=replace(self.run, passes=0), states=False, advance=lambda _: None, spread=spread)


def model_columns(
    logits: pa.Array,
    samples: pa.Array | None,
    text_lengths: Ints,
    truncated: Bools,
    states: Floats32 | None,
    spread: Floats | None = None,
) -> dict[str, pa.Array]:
    """Return the columns that every task records, and that the estimators read."""
    rows, texts = text_lengths.shape
    return {
        "logits": logits,
        "text_lengths": lists_of(pa.array(text_lengths.ravel(), pa.int32()), np.full(rows, texts)),
        "truncated": pa.array(truncated),
        **({} if samples is None else {"samples": samples}),
        **({} if states is None else {"hidden": array_column(states)}),
        **({} if spread is None else {SPREAD: pa.array(spread.astype(np.float32))}),
    }


@dataclass(frozen=True)
class Exported:
    """What a model was exported as. A study knows this before it has the bundle."""

    name: str
    task: str
    labels: tuple[str, ...]
    prompt: str | None = None
    prompting: Prompting = NO_PROMPTING
    has_chat_template: bool = False


class Reader(ABC):
    """Finds a task's texts and gold among a file's columns."""

    header_roles: ClassVar[Sequence[Sequence[str]]]
    """For each role, the usual names of its column. They tell a header from the titles above it."""
    reads_plain_text: ClassVar[bool] = False
    """Whether a text file without a header is read as running text."""
    training_roles: ClassVar[Sequence[str]] = ()
    """The roles in --columns that mark a file to train on as this task's. Empty if the task cannot be trained."""
    reads_files_of: ClassVar[Sequence[str]] = ()
    """The other tasks whose files look just like its own."""

    def recognises(self, columns: Columns) -> bool:
        """Return whether a file looks made for this task."""
        return False

    @abstractmethod
    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        """Return the table with one row per example, and the layout that reads it. `fields` are the prompt's."""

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


class Runner(ABC):
    """Runs the model on a task's examples. It never sees a verdict."""

    name: ClassVar[str]
    """The task's name, which manifests and dumps hold."""
    runs_on: ClassVar[Sequence[str]] = ()
    """The other tasks whose bundles can do it, with no export of its own."""
    model_kind: ClassVar[str] = "an NLI model"
    """What an error calls those bundles."""
    generates: ClassVar[bool] = False
    """Whether it generates its answers, so that further ones can be sampled."""
    tags_words: ClassVar[bool] = False
    """Whether it reads a text word by word, so that --word-tokens bears on it."""
    takes_prompt: ClassVar[bool] = False
    """Whether it has a use for --prompt and --labels. If so, it overrides `checked_prompt`, `variant` and `bound`."""
    inputs_per_row = 1
    """How many times each row's text is run, as far as that is known before the file is read."""
    columns: ClassVar[Sequence[str]] = ()
    """The dump's columns that only this runner writes."""

    @abstractmethod
    def run(self, chunk: Chunk, model: Model) -> Arrays:
        """Call `model` as often as needed, and return the outputs that the kind of output judges."""

    @property
    def fields(self) -> Sequence[str]:
        """The prompt's fields that are read from the file."""
        return ()

    def bound(self, variant: Variant) -> "Runner":
        """Return the runner that scores under a variant."""
        return self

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

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        """Return further lines for the summary of an export, by their headings."""
        return {}


@dataclass(frozen=True)
class Task:
    reader: Reader
    runner: Runner
    output: OutputKind

    @property
    def inputs_per_row(self) -> int:
        return self.runner.inputs_per_row

    @property
    def name(self) -> str:
        return self.runner.name

    @property
    def columns(self) -> tuple[str, ...]:
        """The dump's columns that only this task has. A kept column of the same name gets a prefix."""
        return (*self.output.columns, *self.runner.columns)

    def bound(self, variant: Variant) -> "Task":
        """Return the task that reads and scores under a variant. What a dump means does not depend on this."""
        return replace(self, runner=self.runner.bound(variant))

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        return self.reader.layout(table, options, classes, self.runner.fields)

    def score(self, chunk: Chunk, model: Model) -> Arrays:
        """Run the model on a chunk and judge its outputs. Return the dump's columns from `prediction` on."""
        return self.output.judge(self.runner.run(chunk, model), chunk["gold"], model.run)

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> str | None:
        """Warn of what a finished run shows about the fit between the file and the model."""
        return check_verdicts(dump, self.output, dataset.labels)
