"""Token sequences: one by itself, or many in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spscore.arrays import Bools, Floats32, Ints
from spscore.data.list_arrays import offsets_of

TOKEN_INPUTS = ("input_ids", "token_type_ids", "attention_mask")


@dataclass(frozen=True, slots=True)
class Tokens:
    """One model input, with its special tokens and without padding."""

    ids: Ints
    types: Ints

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Sequences:
    """Many model inputs, end to end. Input `i` is at `offsets[i]:offsets[i + 1]`."""

    ids: Ints
    types: Ints
    offsets: Ints

    @classmethod
    def of(cls, inputs: Sequence[Tokens]) -> "Sequences":
        ids, types = np.concatenate([one.ids for one in inputs]), np.concatenate([one.types for one in inputs])
        return cls(ids, types, offsets_of(np.array([len(one) for one in inputs])))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Tokens:
        start, stop = self.offsets[index], self.offsets[index + 1]
        return Tokens(self.ids[start:stop], self.types[start:stop])

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, indices: Ints) -> "Sequences":
        tokens = self.tokens_of(indices)
        return Sequences(self.ids[tokens], self.types[tokens], offsets_of(self.lengths[indices]))

    def tokens_of(self, indices: Ints) -> Ints:
        """Return where some inputs' tokens are in the flat arrays."""
        return spans(self.offsets[indices], self.lengths[indices])

    def split(self, outputs: Floats32) -> list[Floats32]:
        """Return each input's part of an array that has an entry per input, or an entry per token."""
        return list(outputs) if len(outputs) == len(self) else np.split(outputs, self.offsets[1:-1])

    def padded(self, pad_id: int, length: int | None = None) -> dict[str, Ints]:
        """The inputs that a graph may ask for, padded on the right to `length`, or to the longest."""
        real = real_places(self.lengths, length)
        ids, types = np.full(real.shape, pad_id, np.int64), np.zeros(real.shape, np.int64)
        ids[real], types[real] = self.ids, self.types
        return dict(zip(TOKEN_INPUTS, (ids, types, real.astype(np.int64)), strict=True))


def real_places(lengths: Ints, padded_length: int | None = None) -> Bools:
    """Return [inputs, tokens], which is true where a batch that is padded on the right holds a real token."""
    return np.asarray(np.arange(padded_length or lengths.max()) < lengths[:, None])


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The indices of many ranges, one range after another."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - offsets_of(lengths)[:-1], lengths))
