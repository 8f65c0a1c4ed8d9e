"""Which inputs share a batch, and the indices that tell a graph how the batch is laid out."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.keys import CHUNK
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import InputError

ROWS_INPUT = "repeated_rows"
GRADIENT_INPUT = "logit_gradient"
PACKING_INPUTS = {
    "real_tokens": ["packed"],
    "real_positions": ["packed"],
    "packed_index": ["batch", "tokens"],
    "token_offset": ["batch", "slots"],
    "cumulative_lengths": ["boundaries"],
}

MOST_ELEMENTS = 2**31 - 1
"""CUDA's kernels index a tensor with 32 bits. Some read or write the wrong memory past that, and give no error."""
MOST_ROWS = 65_535
"""Some of CUDA's kernels put the rows on an axis of their grid that is no longer than this."""
MOST_TOKENS = 65_536
"""With this many tokens, a layer may be up to 32,767 wide. A larger batch is no faster."""
MOST_TOKEN_PAIRS = 2**24
"""Attention has a score for each pair of a query and a key in each head. This leaves room for 127 heads."""
MOST_SCORES_PER_PAIR = 64
"""What is assumed of a bundle that does not show its own number. ALBERT-xxlarge has this many heads."""
CUDA_LENGTH_MULTIPLE = 8
"""cuBLAS's fast fp16 kernels need each row of attention's scores to be a multiple of this."""
PACKED_SLOTS_MULTIPLE = 16
"""With a bias on its scores, packed attention takes a fused kernel only if a row's slots are a multiple of this."""


def plan_batches(lengths: Ints, kinds: Ints, budget: int, context: int = 0) -> Iterator[Ints]:
    """Yield each batch's indices, longest first. A batch holds one kind, and pads to at most `budget` tokens.

    It also stays within `MOST_ROWS` and `MOST_TOKEN_PAIRS`, when each token attends to its own sequence and to
    `context` further tokens. A sequence that is too long for any of this runs alone.
    """

    def most_rows(length: int) -> int:
        return min(budget // length, MOST_TOKEN_PAIRS // (length * (context + length)))

    return batches_by_length(lengths, kinds, most_rows)


def batches_by_length(lengths: Ints, kinds: Ints, most_rows: Callable[[int], int]) -> Iterator[Ints]:
    """Yield each batch's indices, longest first. `most_rows` takes the length of a batch's longest sequence."""
    order = np.lexsort((-lengths, kinds))
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        start = 0
        while start < len(members):
            size = max(1, min(most_rows(int(lengths[members[start]])), MOST_ROWS))
            yield members[start : start + size]
            start += size


def aligned_for_cuda(lengths: Ints, max_length: int) -> Ints:
    """Round the lengths up to `CUDA_LENGTH_MULTIPLE`, but not past `max_length`, where a model's positions may end."""
    rounded = lengths + -lengths % CUDA_LENGTH_MULTIPLE
    return np.asarray(np.maximum(lengths, np.minimum(rounded, max_length)))


def require_length_for_cuda(tokens: int, scores_per_pair: int | None, added: int = 0) -> None:
    """Refuse an input whose attention is too large even alone. It may hold `added` tokens beyond --max-length."""
    # A dropout mask is made in whole chunks, so it can be a little larger than the scores.
    longest = math.isqrt(MOST_ELEMENTS // (scores_per_pair or MOST_SCORES_PER_PAIR)) // CHUNK * CHUNK
    if tokens > longest:
        unknown = "" if scores_per_pair else " The limit may be higher once the model is exported again."
        raise InputError(
            f"an input of {tokens:,} tokens is too long for CUDA, which cannot index so many of attention's scores.\n"
            f"Use --max-length {longest - added}, or --device cpu.{unknown}"
        )


def pad(sequences: Sequence[Tokens], pad_id: int) -> dict[str, Ints]:
    return Sequences.of(sequences).padded(pad_id)


def packing_inputs(mask: Ints) -> dict[str, NDArray[np.int32]]:
    """Return the `PACKING_INPUTS` of a packed graph, for a batch that is padded on the right."""
    real, slots = np.flatnonzero(mask), np.pad(mask, [(0, 0), (0, -mask.shape[1] % PACKED_SLOTS_MULTIPLE)])
    arrays = (
        real,
        real % mask.shape[1],
        # Padding takes a copy of its row's last token, which is finite and is masked wherever it is read.
        mask.cumsum().reshape(mask.shape) - 1,
        np.append(np.flatnonzero(slots), np.flatnonzero(slots == 0)).reshape(slots.shape),
        offsets_of(mask.sum(axis=1)),
    )
    return {name: array.astype(np.int32) for name, array in zip(PACKING_INPUTS, arrays, strict=True)}
