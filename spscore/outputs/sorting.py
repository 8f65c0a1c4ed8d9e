"""Sorting a dump's rows without holding them all in memory."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.data.spool import Spool
from spscore.store.dump_stream import BLOCK_BYTES, DumpStream

MOST_PARTS = 1024
"""Every block is cut into this many pieces at most. A dump of over 8 GB therefore has larger parts."""
_RANK = "spscore:rank"


def sorted_by(dump: DumpStream, column: str) -> DumpStream:
    """Put the rows with the lowest values first. Rows that tie keep their order.

    Only the column is sorted in memory. The rows wait on disk, in parts that each hold a range of ranks.
    """
    keys, sizes = zip(*((block.array(column).copy(), block.table.nbytes) for block in dump.blocks()), strict=True)
    ranks = np.empty(dump.rows, np.int64)
    ranks[np.concatenate(keys).argsort(kind="stable")] = np.arange(dump.rows)
    part_rows = math.ceil(dump.rows / min(math.ceil(sum(sizes) / BLOCK_BYTES), MOST_PARTS))

    spool, pieces, start = Spool(), defaultdict[int, list[int]](list), 0
    for table in dump.tables():
        block_ranks, start = ranks[start : start + len(table)], start + len(table)
        order = block_ranks.argsort()
        ranked = table.append_column(_RANK, pa.array(block_ranks)).combine_chunks()
        parts, firsts = np.unique(block_ranks[order] // part_rows, return_index=True)
        for part, rows in zip(parts.tolist(), np.split(order, firsts[1:]), strict=True):
            pieces[part].append(len(spool))
            spool.add(ranked.take(rows))

    def tables() -> Iterator[pa.Table]:
        for part in sorted(pieces):
            yield pa.concat_tables(spool[number] for number in pieces[part]).sort_by(_RANK).drop_columns(_RANK)

    return replace(dump, tables=tables)
