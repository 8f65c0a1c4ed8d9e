"""The hashes that `text_hash` gives, for whole columns at once, which takes a fraction of the time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.list_arrays import lists_of, text_hashes

BATCH_ROWS = 8192


def hashes_of_texts(*columns: Sequence[str] | pa.Array) -> Ints:
    """Return the hash that a dataset's row with these texts has. A column of lists gives each row several texts."""
    starts = range(0, len(columns[0]), BATCH_ROWS)
    parts = (text_hashes(*(_as_lists(column[start : start + BATCH_ROWS]) for column in columns)) for start in starts)
    return np.concatenate([np.zeros(0, np.int64), *parts])


def _as_lists(column: Sequence[str] | pa.Array) -> pa.ListArray:
    texts = column if isinstance(column, pa.Array) else pa.array(column, pa.large_string())
    return texts if pa.types.is_list(texts.type) else lists_of(texts, np.ones(len(texts), np.int64))
