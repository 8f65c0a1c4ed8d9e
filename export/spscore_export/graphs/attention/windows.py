"""Local attention in time and memory that are linear in the length.

The queries are cut into blocks, and each block meets only the keys that lie within reach of it. Blocks start where a
dropout mask's chunks do, so that a block's mask is a part of the mask of the whole. A short input is a single block.
"""

import math

import numpy as np

from spscore.engine.keys import CHUNK
from spscore_export.graphs.writer import MASKED_SCORE, Writer


class Windows:
    """Which tokens each block of a batch holds. Scores are [batch, heads, blocks, queries, keys]."""

    def __init__(self, writer: Writer, heads: int, reach: int) -> None:
        op, tokens = writer.op, writer.tokens
        margin = math.ceil(reach / CHUNK) * CHUNK
        key_count, last = op("Min", tokens, CHUNK + 2 * margin), op("Sub", tokens, 1)
        query_count = op("Where", op("Equal", key_count, tokens), tokens, CHUNK)
        starts = op("Unsqueeze", op("Range", 0, tokens, query_count), [1])
        key_starts = op("Max", op("Sub", starts, margin), 0)
        keys = op("Add", key_starts, op("Range", 0, key_count, 1))

        self.queries = op("Min", op("Add", starts, op("Range", 0, query_count, 1)), last)
        """[blocks, queries]. The last block is filled up with the last token."""
        self.keys = op("Min", keys, last)
        """[blocks, keys], filled up in the same way."""
        down, across = op("Unsqueeze", self.queries, [2]), op("Unsqueeze", keys, [1])
        unseen = op("Or", op("Greater", op("Abs", op("Sub", down, across)), reach), op("Greater", across, last))
        dtype = writer.arithmetic.dtype
        self.score_bias = op("Mul", writer.cast(unseen, dtype), np.array(MASKED_SCORE, dtype.numpy()))
        if writer.score_bias is not None:
            padding = op("Gather", op("Squeeze", writer.score_bias, [2]), op("Unsqueeze", self.keys, [1]), axis=2)
            self.score_bias = op("Add", self.score_bias, padding)

        chunks = op("Div", op("Add", key_starts, op("Range", 0, key_count, CHUNK)), CHUNK)
        every_head = writer.builder.constant(np.arange(heads).reshape(-1, 1, 1, 1))
        self.coordinates = (every_head, down, op("Unsqueeze", chunks, [1]))
        """The head, the query and the chunk of keys that each chunk of the scores has in full attention."""
