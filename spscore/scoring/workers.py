"""What scores a run's chunks: threads on this machine, or a cluster."""

import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from spscore.data.example import Chunk
from spscore.progress import Advance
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
        engine = runner.engine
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
                    yield oldest, scores.result()
                yield from ((first_row, scores.result()) for first_row, scores in under_way)
            finally:
                stopped.set()
