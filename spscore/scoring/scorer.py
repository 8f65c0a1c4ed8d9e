"""A whole dataset scored chunk by chunk, here or on a cluster, through a journal that lets it resume."""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from spscore.data.dataset import Dataset, Fingerprint
from spscore.data.example import Example
from spscore.errors import InputError, counted
from spscore.progress import Advance, progress
from spscore.scoring.runner import Job, Recording, Runner
from spscore.store.dump_stream import DumpStream, gathered
from spscore.store.hashes import record_hash
from spscore.store.journal import Journal, Place

log = logging.getLogger(__name__)

Chunks = Iterable[tuple[Place, list[Example]]]
Scored = Generator[tuple[Place, pa.Table], None, None]


class Workers(Protocol):
    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance, output: Path | None) -> Scored:
        """Each chunk's scores, in any order. Temporary files go beside `output`."""


class LocalWorkers:
    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance, output: Path | None) -> Scored:
        """Several chunks are under way at once, so that the model never waits for tokenising or decoding."""
        stopped = threading.Event()

        def advance_unless_stopped(rows: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(rows)

        runner.load(job.recording)
        # The first chunk is timed, to tell whether the run is long.
        started: float | None = None
        timed = False
        under_way: deque[tuple[Place, Future[pa.Table]]] = deque()
        with ThreadPoolExecutor(runner.chunks_at_once) as threads:
            try:
                for place, examples in chunks:
                    started = started or time.perf_counter()
                    under_way.append((place, threads.submit(runner.score_chunk, job, examples, advance_unless_stopped)))
                    if len(under_way) == runner.chunks_at_once:
                        oldest, scores = under_way.popleft()
                        yield oldest, scores.result()
                        if not timed:
                            chunks_left, timed = job.rows / len(scores.result()) - oldest.number - 1, True
                            runner.suggest_int8(examples[0], (time.perf_counter() - started) * chunks_left)
                yield from ((place, scores.result()) for place, scores in under_way)
            finally:
                stopped.set()


@dataclass(frozen=True)
class Scorer:
    runner: Runner
    journal: Journal
    workers: Workers

    def score(self, dataset: Dataset, recording: Recording) -> DumpStream:
        """What it returns reads from the journal."""
        job = self.runner.job(dataset, recording)
        calibrator = recording.calibrator and recording.calibrator.model_hash
        # Where the file and the bundle lie changes no score.
        settings = [replace(job.run, source="", model=""), calibrator, dataset.fingerprint, self.runner.budget]
        run = record_hash([*settings, recording.fitted] if recording.states else settings)
        held, started, count = self.journal.begin(run), time.perf_counter(), 0
        if held:
            log.info(
                "%s: resuming, with %s of %s already scored", dataset.name, f"{held:,}", counted(dataset.rows, "row")
            )

        def missing() -> Iterator[tuple[Place, list[Example]]]:
            nonlocal count
            fingerprint = Fingerprint()
            for examples in self.runner.chunks(dataset.examples(), recording):
                place, count = Place(count, fingerprint.add(*examples).digest), count + 1
                if not self.journal.holds(run, place):
                    yield place, examples
            if fingerprint.digest != dataset.fingerprint:
                raise InputError(f"{dataset.name}: changed while it was being scored.")

        with (
            progress(dataset.name, dataset.rows - held) as advance,
            closing(self.workers.score(self.runner, job, missing(), advance, self.journal.output)) as scored,
        ):
            for place, scores in scored:
                self.journal.add(run, place, scores, self.runner.operations(recording))
        stream = DumpStream(dataset.name, dataset.rows, job.run, lambda: gathered(self.journal.chunks(run, count)))
        if (scored_rows := dataset.rows - held) > 0:
            seconds = time.perf_counter() - started
            rows, rate = counted(scored_rows, "row"), scored_rows / seconds
            log.info("%s: %s in %.1f s on %s (%.1f rows/s)", dataset.name, rows, seconds, job.run.device, rate)
        self.runner.comment_on(stream, dataset)
        return stream
