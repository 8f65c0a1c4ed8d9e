"""What scores a run's chunks: threads on this machine, or a cluster."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from spscore.data.example import Example
from spscore.progress import Advance
from spscore.scoring.runner import Job, Runner
from spscore.store.journal import Place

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
