"""Examples: as a chunk of Arrow columns for scoring, and as Python objects to be sampled for training and studies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from spscore.store.hashes import text_hash

TEXTS = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "line": pa.int64(),
        "texts": TEXTS,
        "gold": TEXTS,
        "options": TEXTS,
        "content_hash": pa.int64(),
        "group_hash": pa.int64(),
        "kept": TEXTS,
        "answer_starts": pa.list_(pa.int64()),
        "ignored_words": pa.list_(pa.int64()),
    }
)

Chunk: TypeAlias = pa.RecordBatch
"""Examples as columns, one for each field of `Example`."""


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    line: int
    texts: tuple[str, ...]
    """One text or two; or a question, followed by its passages or its options."""
    gold: tuple[str, ...] | None
    """The predictions that count as correct, or None if the example is unlabelled."""
    options: tuple[str, ...]
    """The name of each of a question's options, or the words of a text that came already split."""
    content_hash: int
    group_hash: int
    """A hash of the texts that related examples share, such as the premise."""
    kept: tuple[str | None, ...]
    """The cells of the --keep columns."""
    answer_starts: tuple[int, ...] = ()
    """Where the file says that the gold answers begin in the passage. Only training uses it."""
    ignored_words: tuple[int, ...] = ()
    """The positions of the words that are tagged -100. The model reads them, and nothing judges or trains on them."""

    @property
    def loose_hash(self) -> int:
        """A hash of the texts that is the same whatever their letter case and spacing."""
        return text_hash(" ".join(text.casefold().split()) for text in self.texts)

    @property
    def row_hash(self) -> int:
        """A hash of the texts and the label."""
        return text_hash([str(self.content_hash), *(self.gold or ())])


def chunk_of(examples: Sequence[Example]) -> Chunk:
    return pa.record_batch({name: [getattr(example, name) for example in examples] for name in SCHEMA.names}, SCHEMA)


def examples_of(chunk: Chunk) -> list[Example]:
    # Questions about one passage share one copy of it.
    shared: dict[object, object] = {}
    columns = (
        [tuple(map(shared.setdefault, cell, cell)) if isinstance(cell, list) else cell for cell in column.to_pylist()]
        for column in chunk.columns
    )
    return list(map(Example, *columns))


def heldout_groups(examples: Sequence[Example], share: float, seed: int) -> set[int]:
    """Choose whole groups that together hold about `share` of the examples, and at most 1.5 times that."""
    sizes = Counter(example.group_hash for example in examples)
    chosen: set[int] = set()
    wanted = room = max(1, round(share * len(examples))) if share else 0
    for group in sorted(sizes, key=lambda group: _draw(group, seed))[:-1]:
        if room <= 0:
            break
        if sizes[group] <= room + wanted / 2:
            chosen.add(group)
            room -= sizes[group]
    return chosen


def subsample(examples: Sequence[Example], size: int | None, seed: int) -> list[Example]:
    """Choose `size` examples and keep their order. A larger sample holds every row of a smaller one."""
    draws = [_draw(example.row_hash, seed) for example in examples]
    return [examples[i] for i in sorted(sorted(range(len(draws)), key=draws.__getitem__)[:size])]


def _draw(key: int, seed: int) -> int:
    return text_hash([str(seed), str(key)])
