"""Cutting a file's examples into chunks, and scoring one chunk into rows of a dump, in the same way for every task."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.dataset import Dataset, check_dataset, unchecked_examples
from spscore.data.example import Chunk
from spscore.data.kept import named_or_all
from spscore.data.list_arrays import array_column, is_blank_text, list_lengths, row_sums
from spscore.data.options import ReadOptions
from spscore.data.source import row_place
from spscore.data.table import Record, Table
from spscore.engine.devices import asked_precision, choose_device, choose_precision
from spscore.engine.engine import Engine
from spscore.engine.language.engine import LanguageEngine
from spscore.errors import InputError, counted, storable
from spscore.progress import Advance
from spscore.scoring.options import RunOptions, as_flags
from spscore.scoring.recording import Classifier, Recording, SecondModel
from spscore.scoring.short_examples import ShortExamples
from spscore.store.bundle import Bundle
from spscore.store.conditions import OWN_TASK, Conditions
from spscore.store.dump import SPREAD, TEXTS, Dump, ModelRun, Provenance, kept_name
from spscore.store.dump_stream import DumpStream
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.encoder import Encoder
from spscore.tasks.files import examples_table, likely_task
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.protocol import Model, Task
from spscore.tasks.units import split_rows
from spscore.tasks.variants import exported, resolve_variant, task_for
from spscore.version import __version__

log = logging.getLogger(__name__)

CHUNK_ROWS = 8192
CHUNK_BYTES = 4_000_000
"""Rows are sorted by length within a chunk, so it must be large enough to leave little padding, yet fit in memory."""
CPU_OPERATIONS, CUDA_OPERATIONS = 4e12, 4e14
"""The most work in a chunk. On two CPU cores it takes about 20 seconds."""
BYTES_PER_TOKEN = 4
HEAD_START_SECONDS = 0.05
INT8_SPEED = 2.5
"""Over fp32. Only rows of equal length share a batch in int8, so it gains most from a large chunk."""

TEXTS_TYPE = pa.large_list(pa.large_string())


def operations_per_token(bundle: Bundle, precision: str) -> float:
    """Estimate a pass's work as one multiplication and one addition in fp32 for each weight of four bytes."""
    if precision == "int8" and bundle.manifest.runs_in("fp32"):
        return bundle.bytes_for("fp32") / 2 / INT8_SPEED
    return bundle.bytes_for(bundle.manifest.held_precisions[0]) / 2


def chunks(batches: Iterable[Chunk], passes: int, operations: float, device: str) -> Iterator[Chunk]:
    """Cut the rows of `batches` anew.

    `passes` counts the runs of a row's text after the first. `operations` is the cost of one token, over all passes
    and models.

    The cuts depend on the examples, the model and the kind of device, and never on a clock. A resumed run therefore
    makes the same batches as an unbroken one, and the same numbers to the last bit.
    """
    # Dropout passes multiply the size of a chunk's outputs, and fill a batch from fewer rows.
    shrink = max(1, passes // (4 if device == "cpu" else 10))
    most_operations = CPU_OPERATIONS if device == "cpu" else CUDA_OPERATIONS
    most_rows = -(-CHUNK_ROWS // shrink)
    most_bytes = min(CHUNK_BYTES / shrink, BYTES_PER_TOKEN * most_operations / operations)
    waiting: list[Chunk] = []
    rows = size = 0
    for batch in batches:
        texts = batch["texts"]
        ends = row_sums(pc.binary_length(texts.flatten()).to_numpy() + BYTES_PER_TOKEN, list_lengths(texts)).cumsum()
        # `size` and `rows` are negative where a chunk starts inside this batch.
        start = 0
        while (end := min(most_rows - rows, int(ends.searchsorted(most_bytes - size)) + 1)) <= len(batch):
            yield _joined([*waiting, batch[start:end]])
            waiting, start, rows, size = [], end, -end, -ends[end - 1]
        waiting.append(batch[start:])
        rows, size = rows + len(batch), size + ends[-1]
    if rows:
        yield _joined(waiting)


def _joined(parts: list[Chunk]) -> Chunk:
    return pa.Table.from_batches(parts).combine_chunks().to_batches()[0]


@dataclass(frozen=True)
class Job:
    """Everything besides the model that is needed to score any chunk of one file."""

    name: str
    unit: str
    rows: int
    run: Provenance
    recording: Recording


class Runner:
    def __init__(
        self, bundle: Bundle, options: RunOptions, single_examples: bool = False, device: str | None = None
    ) -> None:
        """`device` is the device of the remote workers. It is not checked here."""
        variant = resolve_variant(exported(bundle), options.variant)
        self.bundle, self.task = bundle, task_for(exported(bundle), variant)
        asked = asked_precision(bundle, options.device, options.precision)
        if options.predict == "ensemble" and not self.task.output.can_ensemble:
            raise InputError(f"--predict ensemble does not apply to {self.task.name}: each pass has its own answers.")
        self._asked_length = options.max_length
        device = device or choose_device(options.device, asked)
        precision = choose_precision(bundle, device, asked)
        lower = bundle.manifest.precisions.get(precision)
        if lower and (reason := lower.unfit_for.get(self.task.name)):
            if asked != "fast":
                raise InputError(f"{bundle.path}: has no {precision} for {self.task.name}.\n{reason}")
            precision = "fp32"
        if options.precision not in (None, precision):
            log.info("--precision %s is %s on %s", options.precision, precision, device)
        elif options.precision is None and precision != "fp32":
            log.info("%s: has no fp32, so it runs in %s", bundle.path, precision)
        warn_of_precision(bundle, precision, device)
        self.options = options = replace(options, precision=precision, **vars(variant))
        engine_class = LanguageEngine if bundle.manifest.language_model else Engine
        self.engine = engine_class(bundle, device, precision, options.threads, options.batch_tokens, single_examples)
        self._operations = operations_per_token(bundle, precision)
        self._open_engine = partial(Engine, device=device, threads=options.threads, single_examples=single_examples)
        self._classifiers: dict[tuple[str, str], Classifier] = {}
        self.conditions = Conditions(
            model_hash=bundle.hash_for(precision),
            labels=variant.labels or bundle.manifest.labels,
            precision=precision,
            max_length=bundle.manifest.max_length if options.max_length is None else self._encoder.max_length,
            predict=options.predict,
            samples=options.samples,
            seed=options.seed,
            empty_answer=bundle.manifest.empty_answer,
            task=variant.task,
            model_labels=bundle.manifest.labels if variant.labels else None,
            prompt=variant.prompt,
            unit=variant.unit,
            chat=variant.chat,
            stop=variant.stop or None,
            max_new_tokens=variant.max_new_tokens,
            word_tokens=options.word_tokens if self.task.runner.tags_words and self._encoder.marks_spaces else None,
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder.of(self.bundle, self._asked_length)

    def load(self, recording: Recording) -> None:
        """Open the sessions and the tokenizer now, side by side, and not at the first example."""
        with ThreadPoolExecutor(1) as thread:
            sessions = thread.submit(self.engine.load, recording.passes > 0, recording.states, recording.spread)
            # The tokenizer holds the interpreter's lock as it loads, so it waits until ONNX Runtime has let go of it.
            wait([sessions], timeout=HEAD_START_SECONDS)
            _ = self._encoder
            sessions.result()
        for model in recording.second_models:
            self.classifier(model)

    def classifier(self, model: SecondModel) -> Classifier:
        key = model.bundle.model_hash, model.precision
        if key not in self._classifiers:
            encoder, engine = Encoder.of(model.bundle), self._open_engine(model.bundle, precision=model.precision)
            engine.load(dropout=False)
            self._classifiers[key] = lambda rows: array_column(engine.score(encoder.encode_rows(rows).sequences).logits)
        return self._classifiers[key]

    def operations(self, recording: Recording) -> float:
        """Estimate the work for one token, over all passes and models."""
        second = sum(operations_per_token(model.bundle, model.precision) for model in recording.second_models)
        passes = 1 + recording.passes + recording.spread + recording.sampled_answers / 4
        return self._operations * self.task.inputs_per_row * passes + second

    def chunks(self, batches: Iterable[Chunk], recording: Recording) -> Iterator[Chunk]:
        repeats = (1 + recording.passes) * self.task.inputs_per_row - 1
        return chunks(batches, repeats, self.operations(recording), self.engine.device)

    def run_examples(self, records: Sequence[Record], options: ReadOptions, recording: Recording) -> Dump:
        """Score unlabelled examples that have the same keys, without logging. They are not split into a unit."""
        given = examples_table(records, options)
        table, layout = self.task.layout(given, replace(options, ignore_gold=True), self.conditions.labels)
        job = Job(table.name, table.unit, len(records), self._provenance(table.name, recording.passes), recording)
        if len(records) == 1:
            parts = list(unchecked_examples(table, layout, limit=1))
        else:
            parts = list(self.chunks(unchecked_examples(table, layout, limit=None), recording))
        if sum(map(len, parts)) != len(records):
            raise InputError(f"{table.name}: some hold several questions, or none.\nPass one question in each.")
        return Dump(job.name, pa.concat_tables(self.score_chunk(job, part, lambda _: None) for part in parts), job.run)

    def short_examples(self, options: ReadOptions, recording: Recording) -> ShortExamples | None:
        """Return the quick route for single examples, if the run needs only a classifier's logits."""
        is_plain = self.task.runner is CLASSIFICATION_TASK.runner and replace(recording, temporary=()) == Recording()
        return ShortExamples(self._encoder, self.engine, replace(options, ignore_gold=True)) if is_plain else None

    def job(self, dataset: Dataset, recording: Recording) -> Job:
        own = (*self.task.columns, SPREAD) if recording.spread else self.task.columns
        run = replace(
            self._provenance(dataset.name, recording.passes, as_flags(dataset.options, self.options)),
            data_hash=dataset.data_hash,
            merged_classes=dataset.labels.merged_classes,
            kept=tuple(kept_name(name, own) for name in dataset.kept),
            kept_types={kept_name(name, own): kind for name, kind in dataset.kept_types.items()},
            skipped=dataset.skipped,
        )
        return Job(dataset.name, dataset.unit, dataset.rows, run, recording)

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> str | None:
        """Return any doubt about the order of the file's labels."""
        if truncated := sum(int(block.array("truncated").sum()) for block in dump.blocks()):
            rows, limit = counted(dump.rows, "row"), self.conditions.max_length
            log.warning("%s: %s of %s truncated to fit %d tokens", dump.name, f"{truncated:,}", rows, limit)
        return self.task.comment_on(dump, dataset)

    def _provenance(self, source: str, passes: int, flags: tuple[str, ...] = ()) -> Provenance:
        return Provenance(
            spscore_version=__version__,
            task=self.task.name,
            source=storable(source),
            scored_by=ModelRun(storable(str(self.bundle.path)), self.engine.device, flags),
            conditions=self.conditions,
            passes=passes,
        )

    def score_chunk(self, job: Job, chunk: Chunk, advance: Advance) -> pa.Table:
        run, recording = job.run, job.recording
        model = Model(
            self._encoder,
            self.engine,
            run,
            recording.states,
            advance=lambda share: advance(share * len(chunk)),
            place=lambda row: row_place(job.name, job.unit, chunk["line"][row].as_py()),
            sampled_answers=recording.sampled_answers,
            spread=recording.spread,
        )
        table = pa.table(
            {
                "id": chunk["id"],
                **self._with_empty_texts(self.task.score(chunk, model), chunk),
                **copied_columns(run, chunk),
                **({TEXTS: chunk["texts"].cast(TEXTS_TYPE)} if recording.texts else {}),
            }
        )
        return table if run.conditions.unit else self._stepped(Dump(job.name, table, run), recording).table

    def _with_empty_texts(self, columns: Arrays, chunk: Chunk) -> Arrays:
        """Record a length of 0 for a blank text, whatever tokens its spaces or a prompt made. No rule answers it."""
        texts, fields = chunk["texts"], len(self.task.runner.fields)
        if not is_blank_text(texts.flatten()).any():
            return columns
        # Some of a prompt's fields may be optional, so it is empty only if they all are.
        is_prompted = bool(isinstance(self.engine, LanguageEngine) and fields)
        texts = pc.list_slice(texts, 0, fields) if is_prompted else texts
        blanks = row_sums(is_blank_text(texts.flatten()), list_lengths(texts))
        lengths = np.array(columns["text_lengths"].flatten()).reshape(len(chunk), -1)
        lengths[(blanks >= (fields if is_prompted else 1)) & lengths.all(axis=1)] = 0
        return columns | {"text_lengths": array_column(lengths).cast(columns["text_lengths"].type)}

    def in_unit(self, examples: DumpStream, recording: Recording) -> DumpStream:
        """Split the examples into the run's unit, if it has one. The recording's step waits for the parts."""
        return split_rows(examples, partial(self._stepped, recording=recording)) if self.conditions.unit else examples

    def _stepped(self, dump: Dump, recording: Recording) -> Dump:
        step = recording.step
        return dump if step is None else step.apply(dump, list(map(self.classifier, step.models)))


def copied_columns(run: Provenance, chunk: Chunk) -> Arrays:
    """Return the dump's columns that come straight from the file."""
    kept = {name: pc.list_element(chunk["kept"], i) for i, name in enumerate(run.kept)}
    return {name: chunk[name] for name in ("id", "content_hash", "group_hash")} | kept


def check_for_model(table: Table, options: ReadOptions, task: Task, labels: tuple[str, ...], model: str) -> Dataset:
    likely = None if options.columns.keys() - {"id", "label", "answers"} else likely_task(table)
    if likely not in (None, task.name, *task.reader.reads_files_of):
        raise InputError(
            f"{table.name}: looks like a {likely} file, and {model} is a {task.name} model.\n"
            + (
                f"Add --task {likely}"
                if task.runner.task_meant(likely, OWN_TASK) != likely
                else "Use a model for the file's task"
            )
            + ", or name the columns to read with --columns."
        )
    spelled_out = replace(options, keep=named_or_all(table, options.keep))
    return check_dataset(*task.layout(table, spelled_out, labels), options)


def warn_of_precision(bundle: Bundle, precision: str, device: str) -> None:
    lower = bundle.manifest.precisions.get(precision)
    if lower and lower.agreement.is_poor:
        moved, rows, same = lower.agreement.mean_change, lower.agreement.rows, lower.agreement.same_predictions
        log.warning(
            "%s\nCompare it with fp32 on rows of your own before you rely on it. export --sample FILE does that.",
            f"{bundle.path}: at export, {precision} moved {moved:.1%} of a row's probability on average, "
            f"and changed {rows - same} of {rows} predictions.",
        )
    if (precision, device) == ("fp16", "cpu"):
        log.warning("fp16 is for CUDA. A CPU gains nothing from it.")
