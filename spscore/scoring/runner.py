"""The one path from examples to a dump's rows, for every task."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats32
from spscore.data.dataset import Dataset, check_dataset, only_example
from spscore.data.example import Example
from spscore.data.options import ReadOptions
from spscore.data.table import Record, Table
from spscore.engine.devices import choose_device
from spscore.engine.engine import Engine
from spscore.errors import InputError, counted, storable
from spscore.progress import Advance
from spscore.scoring.chunks import chunks, operations_a_token
from spscore.scoring.options import RunOptions, as_flags
from spscore.scoring.precision_notes import suggest_int8, warn_of_precision
from spscore.scoring.recording import Classifier, Recording, SecondModel
from spscore.store.bundle import Bundle
from spscore.store.conditions import Conditions
from spscore.store.dump import TEXTS, Dump, Provenance, kept_name, list_column
from spscore.store.dump_stream import DumpStream
from spscore.tasks.catalog import task_named
from spscore.tasks.encoder import Encoder
from spscore.tasks.guess import likely_task
from spscore.tasks.protocol import Outputs, Task
from spscore.version import __version__

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """All that scoring any chunk of one file takes, beside the model."""

    name: str
    unit: str
    rows: int
    run: Provenance
    recording: Recording


class Runner:
    def __init__(
        self, bundle: Bundle, options: RunOptions, single_examples: bool = False, device: str | None = None
    ) -> None:
        """`device` is that of other machines which are to do the scoring, and is taken on trust."""
        self.bundle, self._options = bundle, options
        self.task = task_named(bundle.manifest.task)
        bundle.graph(options.precision)
        if options.predict == "ensemble" and not self.task.can_ensemble:
            raise InputError(f"--predict ensemble does not apply to {self.task.name}: each pass has its own answers.")
        self._encoder = Encoder.of(bundle, options.max_length)
        device = device or choose_device(options.wanted_device)
        warn_of_precision(bundle, options.precision, device)
        self._engine = Engine(bundle, device, options.precision, options.threads, options.batch_tokens, single_examples)
        self.budget, self.chunks_at_once = self._engine.budget, 2 + self._engine.streams // 8
        self._operations = operations_a_token(bundle)
        self._open_engine = partial(Engine, device=device, threads=options.threads, single_examples=single_examples)
        self._classifiers: dict[tuple[str, str], Classifier] = {}
        self.conditions = Conditions(
            model_hash=bundle.hash_for(options.precision),
            labels=bundle.manifest.labels,
            precision=options.precision,
            max_length=self._encoder.max_length,
            predict=options.predict,
            samples=options.samples,
            seed=options.seed,
            empty_answer=bundle.manifest.empty_answer,
        )

    def load(self, recording: Recording) -> None:
        """Opens the sessions now, and not at the first example."""
        self._engine.load(recording.passes > 0, recording.states)
        for model in recording.second_models:
            self.classifier(model)

    def classifier(self, model: SecondModel) -> Classifier:
        key = model.bundle.model_hash, model.precision
        if key not in self._classifiers:
            encoder, engine = Encoder.of(model.bundle), self._open_engine(model.bundle, precision=model.precision)
            engine.load(dropout=False)
            self._classifiers[key] = lambda rows: list_column(engine.run([row.tokens for row in encoder.encode(rows)]))
        return self._classifiers[key]

    def operations(self, recording: Recording) -> float:
        """Roughly, for one token."""
        second = sum(operations_a_token(model.bundle) for model in recording.second_models)
        return self._operations * (1 + recording.passes) + second

    def chunks(self, examples: Iterable[Example], recording: Recording) -> Iterator[list[Example]]:
        return chunks(examples, recording.passes, self.operations(recording), self._engine.device)

    def suggest_int8(self, example: Example, seconds_left: float) -> None:
        if (self._options.precision, self._engine.device) == ("fp32", "cpu"):
            suggest_int8(self.bundle, self.task.encode(self._encoder, [example]).sequences[0][0], seconds_left)

    def run_one(self, row: Mapping[str, object], options: ReadOptions, recording: Recording) -> Dump:
        """One example, with no label and nothing said."""
        only = Table("example", tuple(row), lambda _: iter([Record(1, row)]), "row")
        table, layout = self.task.layout(only, replace(options, ignore_gold=True), self.conditions.labels)
        job = Job(table.name, table.unit, 1, self._provenance(table.name, recording.passes), recording)
        return Dump(job.name, self.score_chunk(job, [only_example(table, layout)], lambda _: None), job.run)

    def job(self, dataset: Dataset, recording: Recording) -> Job:
        run = replace(
            self._provenance(dataset.name, recording.passes),
            flags=as_flags(dataset.options, self._options),
            data_hash=dataset.data_hash,
            folded=dataset.labels.folded,
            kept=tuple(map(kept_name, dataset.kept)),
            skipped=dataset.skipped,
        )
        return Job(dataset.name, dataset.table.unit, dataset.rows, run, recording)

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        if truncated := sum(int(block.array("truncated").sum()) for block in dump.blocks()):
            rows, limit = counted(dump.rows, "row"), self.conditions.max_length
            log.warning("%s: %s of %s truncated to fit %d tokens", dump.name, f"{truncated:,}", rows, limit)
        self.task.comment_on(dump, dataset)

    def _provenance(self, source: str, passes: int) -> Provenance:
        return Provenance(
            spscore_version=__version__,
            task=self.task.name,
            source=storable(source),
            model=storable(str(self.bundle.path)),
            device=self._engine.device,
            conditions=self.conditions,
            passes=passes,
        )

    def score_chunk(self, job: Job, examples: Sequence[Example], advance: Advance) -> pa.Table:
        run, recording = job.run, job.recording
        chunk = self.task.encode(self._encoder, examples)
        by_example = chunk.sequences
        sequences = [tokens for own in by_example for tokens in own]
        rows_a_token = len(examples) / (sum(map(len, sequences)) * (1 + run.passes))

        def on_tokens(tokens: int) -> None:
            advance(tokens * rows_a_token)

        def grouped(outputs: Sequence[Floats32]) -> list[list[Floats32]]:
            remaining = iter(outputs)
            groups = [list(islice(remaining, len(own))) for own in by_example]
            for example, group in zip(examples, groups, strict=True):
                if not all(np.isfinite(output).all() for output in group):
                    problem = "the model gave a logit that is not finite, so the row has no score."
                    raise InputError(f"{job.name}, {job.unit} {example.line}: {problem}")
            return groups

        logits, states = (
            grouped(own) if own else [] for own in self._engine.run_plain(sequences, on_tokens, recording.states)
        )
        samples = (
            grouped(self._engine.sample(sequences, run.passes, self._options.seed, on_tokens)) if run.passes else []
        )
        kept = {name: pa.array([e.kept[i] for e in examples], pa.string()) for i, name in enumerate(run.kept)}
        table = pa.table(
            {
                "id": pa.array([e.id for e in examples], pa.string()),
                **chunk.decode(Outputs(logits, samples, states), run),
                "content_hash": pa.array([e.content_hash for e in examples], pa.int64()),
                "group_hash": pa.array([e.group_hash for e in examples], pa.int64()),
                **kept,
                **({TEXTS: texts_column(examples)} if recording.texts else {}),
            }
        )
        if recording.step is None:
            return table
        return recording.step.apply(Dump(job.name, table, run), list(map(self.classifier, recording.step.models))).table


def texts_column(examples: Iterable[Example]) -> pa.Array:
    return pa.array([example.texts for example in examples], pa.large_list(pa.large_string()))


def check_for_model(table: Table, options: ReadOptions, task: Task, labels: tuple[str, ...], model: str) -> Dataset:
    likely = None if options.columns.keys() - {"id", "label", "answers"} else likely_task(table)
    if likely not in (None, task.name):
        raise InputError(
            f"{table.name}: looks like a {likely} file, and {model} is a {task.name} model.\n"
            "Use a model for the file's task, or name the columns to read with --columns."
        )
    return check_dataset(*task.layout(table, options, labels), options)
