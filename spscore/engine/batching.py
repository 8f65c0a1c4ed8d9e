"""Which inputs share a batch, and the indices that tell a graph how the batch is laid out."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.sequences import Sequences, Tokens

ROWS_INPUT = "repeated_rows"
PACKING_INPUTS = {
    "real_tokens": ["packed"],
    "packed_index": ["batch", "tokens"],
    "token_offset": ["batch", "tokens"],
    "cumulative_lengths": ["boundaries"],
}


def plan_batches(lengths: Ints, kinds: Ints, budget: int) -> Iterator[Ints]:
    """Yield each batch's indices, longest first. A batch holds one kind, and pads to at most `budget` tokens.

    A sequence that is longer than the budget runs alone.
    """
    order = np.lexsort((-lengths, kinds))
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        start = 0
        while start < len(members):
            size = max(1, budget // int(lengths[members[start]]))
            yield members[start : start + size]
            start += size


def pad(sequences: Sequence[Tokens], pad_id: int) -> dict[str, Ints]:
    return Sequences.of(sequences).padded(pad_id)


def packing_inputs(mask: Ints) -> dict[str, NDArray[np.int32]]:
    """Return the `PACKING_INPUTS` of a packed graph, for a batch that is padded on the right."""
    real = np.flatnonzero(mask)
    arrays = (
        real,
        # Padding takes a copy of its row's last token, which is finite and is masked wherever it is read.
        mask.cumsum().reshape(mask.shape) - 1,
        np.append(real, np.flatnonzero(mask == 0)).reshape(mask.shape),
        offsets_of(mask.sum(axis=1)),
    )
    return {name: array.astype(np.int32) for name, array in zip(PACKING_INPUTS, arrays, strict=True)}
