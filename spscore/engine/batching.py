"""Token sequences, and padded batches of them under a token budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Ints


@dataclass(frozen=True, slots=True)
class Tokens:
    """One model input, special tokens included, unpadded."""

    ids: Ints
    types: Ints

    def __len__(self) -> int:
        return len(self.ids)


def plan_batches(lengths: Ints, kinds: Ints, budget: int) -> Iterator[Ints]:
    """Indices, batch by batch, longest first. A batch holds one kind, and pads to at most `budget` tokens.

    A sequence longer than the budget runs alone.
    """
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        members = members[np.argsort(-lengths[members], kind="stable")]
        start = 0
        while start < len(members):
            size = max(1, budget // int(lengths[members[start]]))
            yield members[start : start + size]
            start += size


def pad(sequences: Sequence[Tokens], pad_id: int) -> dict[str, Ints]:
    """The inputs that a graph may ask for, padded on the right."""
    lengths = np.array([len(tokens) for tokens in sequences])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids, types = np.full(real.shape, pad_id, dtype=np.int64), np.zeros(real.shape, dtype=np.int64)
    ids[real] = np.concatenate([tokens.ids for tokens in sequences])
    types[real] = np.concatenate([tokens.types for tokens in sequences])
    return {"input_ids": ids, "token_type_ids": types, "attention_mask": real.astype(np.int64)}
