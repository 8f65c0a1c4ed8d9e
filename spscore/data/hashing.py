"""`text_hash` for whole columns. Arrow builds the messages, so that only the digest takes Python per row."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Ints
from spscore.data.list_arrays import list_lengths, lists_of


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
