"""Running a file's repeated rows once, and giving each repeat the scores of its first occurrence.

Which rows are run depends on the file alone, so a resumed run makes the same chunks as an unbroken one.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Ints
from spscore.data.dataset import Dataset
from spscore.data.example import TEXTS, Chunk
from spscore.data.list_arrays import text_hashes
from spscore.scoring.recording import Recording
from spscore.store.dump_stream import RowCursor

MOST_ORIGINALS = 65_536
"""The scores of this many repeated rows wait in memory. Where a file has more, those with the most repeats do."""
STATES_SIZE = 32
"""A row with hidden states counts as this many without."""

Tables = Callable[[], Iterable[pa.Table]]


@dataclass(frozen=True)
class Repeats:
    """A repeat has the texts, the options and the gold of an earlier row, which is its original."""

    dataset: Dataset
    is_repeat: Bools
    originals: Ints
    """The originals' places among the rows that are run, in order."""
    sources: Ints
    """For each repeat, which of `originals` it repeats."""

    @classmethod
    def of(cls, dataset: Dataset, recording: Recording) -> "Repeats":
        size = 1 + recording.passes + recording.sampled_answers + STATES_SIZE * recording.states
        rows, keys = _candidates(dataset, max(1, MOST_ORIGINALS // size))
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        first_rows = rows[firsts[numbers]]
        repeats, first_rows = rows[rows != first_rows], first_rows[rows != first_rows]
        originals, sources = np.unique(first_rows, return_inverse=True)
        is_repeat = np.zeros(dataset.rows, bool)
        is_repeat[repeats] = True
        return cls(dataset, is_repeat, originals - repeats.searchsorted(originals), sources)

    @property
    def distinct_rows(self) -> int:
        return self.dataset.rows - len(self.sources)

    def distinct_batches(self) -> Iterator[Chunk]:
        """Yield the rows that must be run."""
        for batch, is_repeat in self._marked_batches():
            if not is_repeat.all():
                yield batch.filter(~is_repeat) if is_repeat.any() else batch

    def filled_in(self, scored: Tables, own_columns: Callable[[Chunk], dict[str, pa.Array]]) -> Tables:
        """Return the scores of all the rows, from those of the distinct ones.

        `own_columns` gives the columns, such as the id, that a repeat does not share with its original.
        """
        if not len(self.sources):
            return scored

        @cache
        def originals() -> pa.Table:
            parts, start = [], 0
            for table in scored():
                first, last = self.originals.searchsorted([start, start + len(table)])
                parts.append(table.take(self.originals[first:last] - start))
                start += len(table)
            return pa.concat_tables(parts).combine_chunks()

        def tables() -> Iterator[pa.Table]:
            distinct, done = RowCursor(scored()), 0
            for batch, is_repeat in self._marked_batches():
                copies = originals().take(self.sources[done : (done := done + int(is_repeat.sum()))])
                own = distinct.next_rows(len(batch) - len(copies))
                table = copies if own is None else pa.concat_tables([own, copies])
                table = table.take(np.argsort(np.argsort(is_repeat, kind="stable")))
                for name, column in own_columns(batch).items():
                    table = table.set_column(table.column_names.index(name), name, column)
                yield table

        return tables

    def _marked_batches(self) -> Iterator[tuple[Chunk, Bools]]:
        start = 0
        for batch in self.dataset.batches():
            yield batch, self.is_repeat[start : (start := start + len(batch))]


def _candidates(dataset: Dataset, most: int) -> tuple[Ints, Ints]:
    """Return the rows that have one of the `most` commonest repeated texts, and a hash of all that scoring reads."""
    hashes = (batch["content_hash"].to_numpy().copy() for batch in dataset.batches())
    contents = np.concatenate([np.zeros(0, np.int64), *hashes])
    ordered = np.sort(contents)
    repeated, counts = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    if not len(repeated):
        return repeated, repeated
    is_candidate = np.isin(contents, repeated[np.argsort(-counts, kind="stable")[:most]])
    keys, start = [], 0
    for batch in dataset.batches():
        if len(chosen := batch.filter(is_candidate[start : (start := start + len(batch))])):
            keys.append(_key(chosen))
    return np.flatnonzero(is_candidate), np.concatenate(keys)


def _key(rows: Chunk) -> Ints:
    # In a cascade, the content hash is of the small model's texts, which need not be the large one's.
    key = np.asarray(rows["gold"].is_null(), np.int64)
    for name in ("texts", "gold", "options", "ignored_words"):
        key = 31 * key + text_hashes(rows[name].cast(TEXTS))
    return key
