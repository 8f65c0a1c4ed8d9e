"""The model as a task sees it, and the dump columns that are made from its outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats32, Ints
from spscore.data.list_arrays import lists_of, offsets_of
from spscore.engine.engine import Engine, Outputs
from spscore.engine.sequences import Sequences
from spscore.errors import InputError
from spscore.store.dump import Provenance
from spscore.tasks.encoder import Encoder


@dataclass(frozen=True)
class Model:
    """A loaded bundle under one run's settings, for scoring one chunk."""

    encoder: Encoder
    engine: Engine
    run: Provenance
    states: bool
    """Whether the run records hidden states."""
    advance: Callable[[float], None]
    """Reports that a further share of the chunk is done."""
    place: Callable[[int], str]
    """Returns the file and line of one of the chunk's rows."""
    sampled_answers: int = 0
    """The number of answers that a task that generates should sample for each row."""

    def score(self, sequences: Sequences, rows: Ints, share: float = 1) -> Outputs:
        """Run the model, with the dropout passes and the hidden states that the run needs.

        `rows` gives the row of the chunk that each sequence comes from. `share` is the part of the chunk's
        work that this call does, and moves the progress bar.
        """
        passes, seed = self.run.passes, self.run.conditions.seed or 0
        per_token = share / (len(sequences.ids) * (1 + passes))
        outputs = self.engine.score(sequences, passes, seed, self.states, lambda n: self.advance(n * per_token))
        for values in (outputs.logits, outputs.states, outputs.samples):
            if values is not None and not np.isfinite(values).all():
                owners = rows if len(values) == len(sequences) else np.repeat(rows, sequences.lengths)
                row = owners[np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin()]
                raise InputError(
                    f"{self.place(row)}: the model gave a logit that is not finite, so the row has no score."
                )
        return outputs


def model_columns(
    logits: pa.Array, samples: pa.Array | None, text_lengths: Ints, truncated: Bools, states: Floats32 | None
) -> dict[str, pa.Array]:
    """Return the columns that every task records, and that the estimators read."""
    rows, texts = text_lengths.shape
    return {
        "logits": logits,
        "text_lengths": lists_of(pa.array(text_lengths.ravel(), pa.int32()), np.full(rows, texts)),
        "truncated": pa.array(truncated),
        **({} if samples is None else {"samples": samples}),
        **({} if states is None else {"hidden": array_column(states)}),
    }


def ragged_column(values: NDArray[Any], *lengths: Ints) -> pa.Array:
    """Cut flat `values` into nested lists. `lengths` gives the lists' lengths, from the outermost level in."""
    column = pa.array(values)
    for level in reversed(lengths):
        column = pa.LargeListArray.from_arrays(offsets_of(level), column)
    return column


def array_column(values: NDArray[Any]) -> pa.Array:
    """Return an array as a column of nested lists, one for each index of its first axis."""
    counts = np.cumprod(values.shape)
    return ragged_column(values.ravel(), *map(np.full, counts, values.shape[1:]))
