"""One model's dumps for a study. Only rows that no earlier run has scored go through the model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from spscore.data.example import Example
from spscore.errors import counted
from spscore.estimators.calib_t import CALIBRATOR_LOGITS
from spscore.progress import Advance, progress
from spscore.scoring.runner import Recording, Runner
from spscore.store.bundle import Bundle
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import add_to_data_hash, record_hash, text_hash
from spscore.store.row_cache import RowCache
from spscore.studies.rows import StudyRows

log = logging.getLogger(__name__)

_ScoreChunk = Callable[[Sequence[Example], Advance], pa.Table]


class CachedScorer:
    def __init__(self, name: str, runner: Runner, folder: Path) -> None:
        self.runner, self._name, self._folder = runner, name, folder
        self._commented: set[str] = set()

    def dump(self, rows: StudyRows, passes: int, calibrator: Bundle | None = None, states: bool = False) -> Dump:
        """Of the dropout rows where `passes` is above zero."""
        examples, recording = rows.chosen(dropout=passes > 0), Recording(passes, states=states and not passes)
        job = self.runner.job(rows.dataset, recording)
        run, score = job.run, partial(self.runner.score_chunk, job)
        settings: list[object] = [run.conditions.for_method(passes > 0), passes, run.folded]
        table = self._cached(f"{rows.name}{', with dropout' * bool(passes)}", settings, examples, recording, score)
        table = table.set_column(0, "id", pa.array([example.id for example in examples], pa.string()))
        if states and passes:
            # The states are the plain pass's, and asking for them must not cost the dropout passes again.
            plain = self.dump(replace(rows, examples=examples), 0, states=True)
            table = table.append_column("hidden", plain.column("hidden"))
        if calibrator:
            table = table.append_column(CALIBRATOR_LOGITS, self._calibrator_logits(rows.name, examples, calibrator))
        data_hash = add_to_data_hash("0", (example.row_hash for example in examples))
        dump = Dump(rows.name, table, replace(run, data_hash=data_hash))
        if rows.name not in self._commented:
            self._commented.add(rows.name)
            self.runner.comment_on(DumpStream.of(dump), rows.dataset)
        return dump

    def _calibrator_logits(self, name: str, examples: Sequence[Example], calibrator: Bundle) -> pa.ChunkedArray:
        def score(chunk: Sequence[Example], advance: Advance) -> pa.Table:
            logits = self.runner.text_calibrator(calibrator).logits(chunk)
            advance(len(chunk))
            return pa.table({CALIBRATOR_LOGITS: logits})

        recording = Recording(calibrator=calibrator)
        return self._cached(f"{name}, calib_t", [calibrator.model_hash], examples, recording, score)[CALIBRATOR_LOGITS]

    def _cached(
        self, name: str, settings: list[object], examples: Sequence[Example], recording: Recording, score: _ScoreChunk
    ) -> pa.Table:
        bare, with_states = (self._folder / record_hash(own) for own in (settings, [*settings, "states"]))
        cache = RowCache(with_states) if recording.states else RowCache(bare, with_states)
        keys, held = list(map(_key, examples)), cache.held()
        if missing := {key: example for key, example in zip(keys, examples, strict=True) if key not in held}:
            log.info("%s on %s: scoring %s", self._name, name, counted(len(missing), "row"))
            with progress(name, len(missing)) as advance:
                for chunk in self.runner.chunks(missing.values(), recording):
                    cache.add(list(map(_key, chunk)), score(chunk, advance))
        return cache.take(keys)


def _key(example: Example) -> int:
    return text_hash([str(example.row_hash), *example.options])
