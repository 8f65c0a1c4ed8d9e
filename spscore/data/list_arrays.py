"""Arrow arrays that hold a list in each row, built and measured without a Python loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spscore.arrays import Bools, Ints


def offsets_of(lengths: NDArray[Any]) -> Ints:
    """Return where each of consecutive runs starts, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def list_lengths(lists: pa.ListArray) -> Ints:
    return np.asarray(np.diff(lists.offsets.to_numpy()), np.int64)


def row_sums(values: NDArray[Any], lengths: Ints) -> Ints:
    """Add up consecutive runs of `values` that have the given lengths."""
    return np.diff(offsets_of(values)[offsets_of(lengths)])


def lists_of(values: pa.Array, lengths: NDArray[Any], null: Bools | None = None) -> pa.ListArray:
    """Cut `values` into consecutive lists of the given lengths. The rows marked in `null` have no list."""
    return pa.ListArray.from_arrays(offsets_of(lengths), values, mask=None if null is None else pa.array(null))


def zip_columns(columns: Sequence[pa.StringArray], rows: int) -> pa.ListArray:
    """Return, for each row, a list of its cells in `columns`."""
    order = np.arange(len(columns) * rows).reshape(-1, rows).T.ravel()
    return lists_of(pa.concat_arrays([*columns, pa.nulls(0, pa.string())]).take(order), np.full(rows, len(columns)))


def first_items(lists: pa.ListArray) -> pa.Array:
    """Return each list's first item, or null if it has none."""
    return lists.values.take(pa.array(lists.offsets.to_numpy()[:-1], mask=list_lengths(lists) == 0))


def is_blank_text(texts: pa.StringArray) -> Bools:
    return np.asarray(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")))
