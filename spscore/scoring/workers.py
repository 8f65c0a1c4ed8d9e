"""What scores a run's chunks: threads on this machine, or a cluster."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from spscore.data.example import Chunk
from spscore.progress import Advance
from spscore.scoring.precision_notes import faster_precision, suggest_precision
from spscore.scoring.runner import Job, Runner

CUDA_CHUNKS_AT_ONCE = 4

Chunks = Iterable[tuple[int, Chunk]]
"""Each chunk with the number of its first row."""
Scored = Generator[tuple[int, pa.Table], None, None]


class Workers(Protocol):
    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance, output: Path | None) -> Scored:
        """Yield each chunk's scores, in any order. Temporary files go beside `output`."""


class LocalWorkers:
    """Several chunks are under way at once, each in its own thread.

    While one chunk is in the model, others are tokenised or decoded, and the calling thread reads and saves.
    """

    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance, output: Path | None) -> Scored:
        stopped = threading.Event()

        def advance_unless_stopped(rows: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(rows)

        runner.load(job.recording)
        engine, started, done, may_advise = runner.engine, time.perf_counter(), 0, True
        at_once = 2 + engine.streams // 8 if engine.device == "cpu" else CUDA_CHUNKS_AT_ONCE
        under_way: deque[tuple[int, Future[pa.Table]]] = deque()
        with ThreadPoolExecutor(at_once) as threads:
            try:
                for first_row, chunk in chunks:
                    scores = threads.submit(runner.score_chunk, job, chunk, advance_unless_stopped)
                    under_way.append((first_row, scores))
                    if len(under_way) < at_once:
                        continue
                    oldest, scores = under_way.popleft()
                    yield oldest, (table := scores.result())
                    done, spent = done + len(table), time.perf_counter() - started
                    left = spent / done * (job.rows - oldest - len(table))
                    if may_advise and (faster := faster_precision(engine, spent, left, runner.task.name)):
                        # The trial must have the device to itself.
                        wait([future for _, future in under_way])
                        suggest_precision(engine, faster, runner.first_input(chunk), left)
                        may_advise = False
                yield from ((first_row, scores.result()) for first_row, scores in under_way)
            finally:
                stopped.set()
