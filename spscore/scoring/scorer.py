"""The entry to a run. Other packages use `Scorer`, and nothing of the runner or the workers behind it."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from spscore.adapters.gold_sheet import require_no_drawn_labels
from spscore.arrays import Ints
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example, chunk_of
from spscore.data.options import ReadOptions
from spscore.data.table import Record, Table
from spscore.engine.devices import asked_precision
from spscore.errors import InputError, counted
from spscore.estimators.estimate import require_whole_rows
from spscore.estimators.protocol import Estimator
from spscore.extras import extra
from spscore.progress import progress
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Classifier, Recording, SecondModel
from spscore.scoring.repeats import Repeats
from spscore.scoring.runner import TEXTS_TYPE, Job, Runner, check_for_model, copied_columns
from spscore.scoring.short_examples import ShortExamples
from spscore.scoring.workers import Chunks, LocalWorkers, Scored, Workers
from spscore.store.bundle import Bundle
from spscore.store.dump import SPREAD, TEXTS, Dump, Provenance
from spscore.store.dump_stream import DumpStream, gathered
from spscore.store.hashes import add_to_data_hash, record_hash, text_hash
from spscore.store.journal import Journal
from spscore.store.row_cache import RowCache
from spscore.tasks.files import open_any_table

log = logging.getLogger(__name__)

NO_STATES = "They need a checkpoint with layer norms, not an optimum export. If the model is one, export it again."


class Scorer:
    """A bundle that is ready to score files, parts of files or single examples under fixed settings."""

    def __init__(
        self,
        bundle: Bundle,
        options: RunOptions,
        *,
        single_examples: bool = False,
        workers: Workers | None = None,
        device: str | None = None,
    ) -> None:
        """`device` is the device of the remote `workers`. It is not checked here."""
        self._runner, self._workers = Runner(bundle, options, single_examples, device), workers or LocalWorkers()
        self.bundle, self.options = bundle, self._runner.options
        self.task, self.conditions = self._runner.task, self._runner.conditions
        self._commented_on: set[str] = set()
        self._seconds, self._rows_scored = 0.0, 0

    @property
    def seconds_per_row(self) -> float | None:
        """The time that the rows which were scored so far took. It includes loading, unless `load` was called."""
        return self._seconds / self._rows_scored if self._rows_scored else None

    def read(self, data: object, options: ReadOptions, resources: ExitStack) -> Dataset:
        """Open and check a file, or rows in memory."""
        return self.check(open_any_table(data, options, resources, self.task), options)

    def check(self, table: Table, options: ReadOptions) -> Dataset:
        if options.columns.get("label") != "":
            require_no_drawn_labels(table)
        return check_for_model(table, options, self.task, self.conditions.labels, str(self.bundle.path))

    def load(self, recording: Recording) -> None:
        """Open the sessions now, and not at the first example."""
        self._runner.load(recording)

    def classifier(self, model: SecondModel) -> Classifier:
        """Load a second model on this run's device, for rows that are already scored."""
        return self._runner.classifier(model)

    def score_examples(
        self, records: Sequence[Record], options: ReadOptions, recording: Recording
    ) -> tuple[Dump, Dump, Ints]:
        """Score unlabelled examples that have the same keys, without logging.

        Return the examples, the rows of the run's unit, and each such row's example.
        """
        examples = self._runner.run_examples(records, options, recording)
        if not self.conditions.unit:
            return examples, examples, np.arange(len(examples))
        rows = self._in_unit(examples.with_column("id", np.arange(len(examples))), recording)
        return examples, rows, rows.array("id")

    def short_examples(self, options: ReadOptions, recording: Recording) -> ShortExamples | None:
        return self._runner.short_examples(options, recording)

    def _in_unit(self, examples: Dump, recording: Recording) -> Dump:
        return self._runner.in_unit(DumpStream.of(examples), recording).whole()

    def recording_for(self, estimators: Sequence[Estimator], store: Collection[str] = ()) -> Recording:
        """Return what a run must record for the estimators and for `--store`. Refuse what the bundle cannot give."""
        bundle, samples = self.bundle, self.options.samples
        needed = max((estimator.passes(samples) for estimator in estimators), default=0)
        passes = samples if "samples" in store or self.options.predict == "ensemble" else needed
        if passes:
            bundle.graph(self._runner.engine.precision, dropout=True)
        needing = ["--store hidden"] if "hidden" in store else [one.name for one in estimators if one.needs_states]
        if needing and not bundle.manifest.gives_states:
            raise InputError(f"{bundle.path}: its graphs give no hidden states, which {needing[0]} needs.\n{NO_STATES}")
        if spreading := [one.name for one in estimators if one.needs_spread]:
            self.require_spread(spreading[0])
        return Recording(
            passes,
            states=bundle.manifest.gives_states and (bool(needing) or any(one.reads_states for one in estimators)),
            texts=any(one.reads_texts for one in estimators),
            sampled_answers=max(
                (one.sampled_answers(samples) for one in estimators if self.task.runner.generates), default=0
            ),
            spread=bool(spreading),
            temporary=(TEXTS,) if "hidden" in store else (TEXTS, "hidden"),
        )

    def require_spread(self, method: str) -> None:
        self._runner.engine.backward_graph()
        require_whole_rows(method, self.conditions.unit)

    def score(self, dataset: Dataset, recording: Recording, journal: Journal, is_whole: bool = True) -> DumpStream:
        """Score the chunks that `journal` lacks. The stream that is returned reads from the journal.

        Unless the dataset `is_whole`, its rows say nothing of the fit between the file and the model.
        """
        job = self._runner.job(dataset, recording)
        recorded = recording.states, recording.texts, recording.step and recording.step.key, recording.sampled_answers
        # The paths of the file and the bundle are left out of the key, so that a run resumes after either is moved.
        engine, flags = self._runner.engine, job.run.scored_by and job.run.scored_by.flags
        settings = replace(job.run, source="", scored_by=None), flags, engine.device, engine.budget
        repeats = Repeats.of(dataset, recording)
        rows, noun = repeats.distinct_rows, "row" if repeats.distinct_rows == dataset.rows else "distinct row"
        run = record_hash([settings, recorded, recording.spread, dataset.fingerprint, rows])
        rows_done, first_rows = journal.begin(run), []
        if rows_done:
            log.info("%s: resuming, with %s of %s already scored", dataset.name, f"{rows_done:,}", counted(rows, noun))

        def missing() -> Chunks:
            for first_row, chunk in _numbered(self._runner.chunks(repeats.distinct_batches(), recording)):
                first_rows.append(first_row)
                if not journal.holds(run, first_row, len(chunk)):
                    yield first_row, chunk

        with closing(self._run(job, missing(), rows - rows_done, journal.output, noun)) as scored:
            for first_row, scores in scored:
                journal.add(run, first_row, scores, self._runner.operations(recording))
        tables = repeats.filled_in(partial(journal.chunks, run, first_rows), partial(copied_columns, job.run))
        stream = DumpStream(dataset.name, dataset.rows, job.run, lambda: gathered(tables()))
        if not is_whole:
            return stream
        stream = replace(stream, provenance=self.task.output.summarised(stream))
        doubt = self._runner.comment_on(stream, dataset)
        stream = replace(stream, provenance=replace(stream.provenance, label_order=doubt))
        return self._runner.in_unit(stream, recording)

    def score_part(
        self, dataset: Dataset, examples: Sequence[Example], recording: Recording, cache: Path, name: str
    ) -> Dump:
        """Score some of a dataset's rows, leaving out those that the folder `cache` holds from any earlier run.

        The dump and the messages are given `name`. The recording's step is not applied.
        """
        # States and spreads come from the dropout-free pass, and asking for them must not cost the other passes again.
        plain = Recording(states=recording.states, spread=recording.spread)
        first = Recording(recording.passes) if recording.passes else plain
        job = self._runner.job(dataset, replace(first, sampled_answers=recording.sampled_answers))
        table = self._cached(replace(job, name=name), examples, cache)
        table = table.set_column(0, "id", pa.array([example.id for example in examples], pa.string()))
        if recording.passes and plain.further_columns:
            further = self._cached(replace(self._runner.job(dataset, plain), name=name), examples, cache)
            for column in plain.further_columns:
                table = table.append_column(column, further[column])
        if recording.texts:
            table = table.append_column(TEXTS, pa.array([example.texts for example in examples], TEXTS_TYPE))
        data_hash = add_to_data_hash("0", (example.row_hash for example in examples))
        dump = Dump(name, table, replace(job.run, data_hash=data_hash))
        dump = replace(dump, provenance=self.task.output.summarised(DumpStream.of(dump)))
        if name not in self._commented_on:
            self._commented_on.add(name)
            self._runner.comment_on(DumpStream.of(dump), dataset)
        return self._in_unit(dump, Recording())

    def _cached(self, job: Job, examples: Sequence[Example], folder: Path) -> pa.Table:
        # The unit changes only the hidden states of an example.
        conditions, unit = (
            replace(job.run.conditions.for_method(job.recording.is_random), unit=None),
            self.conditions.unit,
        )
        settings = [*cache_origin(job.run), conditions, job.run.passes, job.run.merged_classes]
        settings += [job.recording.sampled_answers] if job.recording.sampled_answers else []
        folders = {
            (): folder / record_hash(settings),
            ("hidden",): folder / record_hash([*settings, "states", unit]),
            (SPREAD,): folder / record_hash([*settings, SPREAD]),
            ("hidden", SPREAD): folder / record_hash([*settings, "states", SPREAD]),
        }
        wanted = job.recording.further_columns
        richer = {path: set(columns) - set(wanted) for columns, path in folders.items() if set(columns) > set(wanted)}
        cache = RowCache(folders[wanted], richer)
        keys, held = list(map(_row_key, examples)), cache.held()
        if missing := {key: example for key, example in zip(keys, examples, strict=True) if key not in held}:
            log.info(
                "%s: scoring %s%s", job.name, counted(len(missing), "row"), " with dropout" if job.run.passes else ""
            )
            new_keys, new_examples = list(missing), list(missing.values())
            batches = (chunk_of(new_examples[start : start + 1024]) for start in range(0, len(missing), 1024))
            chunks = _numbered(self._runner.chunks(batches, job.recording))
            with closing(self._run(replace(job, rows=len(missing)), chunks, len(missing), None)) as scored:
                for first_row, scores in scored:
                    cache.add(new_keys[first_row : first_row + len(scores)], scores)
        return cache.take(keys)

    def _run(self, job: Job, chunks: Chunks, rows: int, output: Path | None, noun: str = "row") -> Scored:
        started = time.perf_counter()
        with progress(job.name, rows) as advance:
            yield from self._workers.score(self._runner, job, chunks, advance, output)
        if rows > 0:
            seconds, device = time.perf_counter() - started, self._runner.engine.device
            self._seconds, self._rows_scored = self._seconds + seconds, self._rows_scored + rows
            log.info(
                "%s: %s in %.1f s on %s (%.1f rows/s)", job.name, counted(rows, noun), seconds, device, rows / seconds
            )


def open_scorer(bundle: Bundle, options: RunOptions, ray: str | None, resources: ExitStack) -> Scorer:
    """Return a scorer on this machine, or on the Ray cluster at the address `ray` until `resources` close."""
    if ray is None:
        return Scorer(bundle, options)
    with extra("ray", "--ray"):
        from spscore.scoring.cluster import connected
    # The precision decides whether the workers take GPUs.
    precision = asked_precision(bundle, options.device, options.precision)
    cluster = resources.enter_context(connected(ray, replace(options, precision=precision)))
    return Scorer(bundle, options, workers=cluster, device=cluster.running.device)


def cache_origin(run: Provenance) -> tuple[str, str | None]:
    """Return the release and the kind of device, across which cached rows are not reused."""
    return run.spscore_version, run.scored_by.device.partition(":")[0] if run.scored_by else None


def _numbered(chunks: Iterable[Chunk]) -> Chunks:
    first_row = 0
    for chunk in chunks:
        yield first_row, chunk
        first_row += len(chunk)


def _row_key(example: Example) -> int:
    return text_hash([str(example.row_hash), *example.options, *map(str, example.ignored_words)])
