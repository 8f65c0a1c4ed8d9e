"""Arrow arrays that hold a list in each row, built, measured and hashed without a Python loop."""

import hashlib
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


def single_items(values: pa.Array) -> pa.ListArray:
    """Return each value as a list of one. A null has no list."""
    null = np.asarray(values.is_null())
    return lists_of(values.drop_null(), ~null, null)


def is_blank_text(texts: pa.StringArray) -> Bools:
    return np.asarray(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")))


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


def text_hashes(*columns: pa.ListArray) -> Ints:
    """Return the `text_hash` of each row's texts, taken from each of `columns` in turn. A null list has no texts."""
    nothing = pa.scalar(b"", pa.large_binary())
    parts = [_messages(lists, nothing) for lists in columns]
    messages = pc.binary_join_element_wise(*parts, nothing).dictionary_encode()
    empty, digests = hashlib.blake2b(digest_size=8), []
    for message in messages.dictionary.to_pylist():
        digest = empty.copy()
        digest.update(message)
        digests.append(digest.digest())
    return np.asarray(np.frombuffer(b"".join(digests), "<i8")[messages.indices.to_numpy()])


def _messages(lists: pa.ListArray, separator: pa.Scalar) -> pa.LargeBinaryArray:
    """Join each row's texts, each after its length in eight bytes."""
    texts = lists.flatten().cast(pa.large_binary())
    lengths = pc.binary_length(texts).view(pa.binary(8)).cast(pa.large_binary())
    prefixed = pc.binary_join_element_wise(lengths, texts, separator)
    return pc.binary_join(lists_of(prefixed, list_lengths(lists)), separator)
