"""The hashes that `text_hash` gives, for whole columns at once, which takes a fraction of the time."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Ints

BATCH_ROWS = 8192
_NOTHING = pa.scalar(b"", pa.large_binary())


def hashes_of_texts(*columns: Sequence[str] | pa.Array) -> Ints:
    """Return the hash that a dataset's row with these texts has. A column of lists gives each row several texts."""
    digests = bytearray()
    for start in range(0, len(columns[0]), BATCH_ROWS):
        parts = [_with_lengths(column[start : start + BATCH_ROWS]) for column in columns]
        rows = pc.binary_join_element_wise(*parts, _NOTHING).to_pylist()
        digests += b"".join([hashlib.blake2b(row, digest_size=8).digest() for row in rows])
    return np.frombuffer(digests, "<i8").astype(np.int64)


def _with_lengths(column: Sequence[str] | pa.Array) -> pa.LargeBinaryArray:
    """Return each text's UTF-8 after the eight bytes of its length."""
    texts = column if isinstance(column, pa.Array) else pa.array(column, pa.large_string())
    if pa.types.is_list(texts.type):
        offsets = pc.subtract(texts.offsets, texts.offsets[0])
        return pc.binary_join(pa.ListArray.from_arrays(offsets, _with_lengths(texts.flatten())), _NOTHING)
    encoded = texts.cast(pa.large_binary())
    lengths = pa.py_buffer(pc.binary_length(encoded).to_numpy().astype("<i8"))
    prefixes = pa.Array.from_buffers(pa.binary(8), len(encoded), [None, lengths]).cast(pa.large_binary())
    return pc.binary_join_element_wise(prefixes, encoded, _NOTHING)
