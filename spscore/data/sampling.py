"""Seeded choices of examples, which do not depend on the order of a file's rows."""

from collections import Counter
from collections.abc import Sequence

from spscore.data.example import Example
from spscore.store.hashes import text_hash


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
