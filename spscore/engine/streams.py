"""Running batches side by side, and carrying on when memory runs out."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from spscore.arrays import Ints
from spscore.engine.failures import is_out_of_memory
from spscore.errors import InputError

log = logging.getLogger(__name__)

SHARE_OF_FAILED_SIZE = 0.75
"""Later batches stay below this share of a size that did not fit."""

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    """What to do with each batch. A batch is an array of the numbers of its items."""

    run: Callable[[Ints], Result]
    lengths: Ints
    """The tokens of each item."""
    failure: Callable[[Exception, int], InputError]
    """Explains an error, given the length of the batch's longest item."""


@dataclass(frozen=True)
class _Turn:
    """How things stood when a batch began."""

    number: int
    began_alone: bool
    at_once: int


class Streams:
    """A batch that runs out of memory is tried again beside fewer others, and is halved only if it fails alone.

    Halving changes a batch's shape, and with it the last bits of its outputs. Waiting for a turn does not.
    """

    def __init__(self, threads: int | None, release_memory: Callable[[], None]) -> None:
        """Without `threads`, batches run in the caller's thread. `release_memory` is called before each retry."""
        self._pool = ThreadPoolExecutor(threads) if threads else None
        self._release_memory = release_memory
        self._changed = threading.Condition()
        self._threads, self._running, self._started = threads, 0, 0
        self._most_running = self._too_many_tokens = math.inf

    def run(self, job: Job[Result], batches: Sequence[Ints]) -> Iterator[tuple[Ints, Result]]:
        """Yield the items and the result of each batch in order, or of each of its parts if it was halved."""
        futures = [self._pool.submit(self._in_parts, job, batch) for batch in batches] if self._pool else []
        try:
            for number, batch in enumerate(batches):
                yield from futures[number].result() if futures else self._in_parts(job, batch)
        finally:
            for future in futures:
                future.cancel()

    def _in_parts(self, job: Job[Result], items: Ints) -> list[tuple[Ints, Result]]:
        longest = int(job.lengths[items].max())
        tokens, has_failed = len(items) * longest, False
        while tokens < self._too_many_tokens or len(items) == 1:
            with self._turn() as turn:
                try:
                    if has_failed:
                        self._release_memory()
                    return [(items, job.run(items))]
                except InputError:
                    raise
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    was_alone = turn.began_alone and turn.number == self._started
                    # Memory that earlier batches left in pieces may be the cause, so a first failure decides nothing.
                    is_too_large, has_failed = was_alone and has_failed, True
                    if not is_out_of_memory(error) or (is_too_large and len(items) == 1):
                        raise job.failure(error, longest) from error
                    if is_too_large:
                        self._stay_below(tokens)
                    elif not was_alone:
                        self._run_fewer(turn)
        return [part for half in np.array_split(items, 2) for part in self._in_parts(job, half)]

    @contextmanager
    def _turn(self) -> Iterator[_Turn]:
        """Wait until a further batch may run."""
        with self._changed:
            self._changed.wait_for(lambda: self._running < self._most_running)
            self._running, self._started = self._running + 1, self._started + 1
            turn = _Turn(
                self._started, self._running == 1, int(min(self._most_running, self._threads or self._running))
            )
        try:
            yield turn
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _run_fewer(self, failed: _Turn) -> None:
        with self._changed:
            if self._most_running == math.inf:
                log.warning("memory ran out, so fewer batches now run at once")
            # Batches that fail together halve the number only once.
            self._most_running = min(self._most_running, max(1, failed.at_once // 2))

    def _stay_below(self, failed_tokens: int) -> None:
        with self._changed:
            if self._too_many_tokens == math.inf:
                log.warning("a batch of %s tokens ran out of memory, so batches are now smaller", f"{failed_tokens:,}")
            self._too_many_tokens = min(self._too_many_tokens, SHARE_OF_FAILED_SIZE * failed_tokens)
