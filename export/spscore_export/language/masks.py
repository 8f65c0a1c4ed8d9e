"""The keyed masks of graphs/masks.py, for tokens that lie end to end and whose slots are not their positions.

A token takes the mask that it would have in its own unpadded sequence, so the answers to one prompt can share it.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import Builder
from spscore.engine.keys import CHUNK, COEFFICIENTS, PRIME
from spscore_export.graphs.masks import MaskBuilder, Site, scattered


@dataclass(frozen=True, eq=False)
class Places:
    """The part of a mask's computation that all sites of one shape share."""

    numbers: ir.Value
    """The number that stands for each chunk's coordinates."""
    coefficients: list[ir.Value]
    rank: int


class PositionMaskBuilder(MaskBuilder):
    def __init__(self, builder: Builder, sites: list[Site]) -> None:
        """`sites` are those of the graphs that run earlier. This graph's are added to them."""
        super().__init__(builder)
        self.sites = sites

    def of_tokens(self, rows: ir.Value, positions: ir.Value, width: int) -> Places:
        """For a tensor of [tokens, width]."""
        op = self._builder.op
        chunks = np.arange(-(-width // CHUNK)) * scattered("axis", 0)
        numbers = op("Add", op("Unsqueeze", op("Mul", positions, scattered("axis", 1)), [1]), chunks)
        return Places(numbers, self._columns(op("Gather", self._key, rows), 2), 2)

    def of_attention(self, query_positions: ir.Value, heads: int, keys: ir.Value) -> Places:
        """For a tensor of [rows, heads, slots, keys]. `keys` is a scalar."""
        op, step = self._builder.op, scattered("axis", 0)
        chunks = op("Range", 0, op("Mul", op("Div", op("Add", keys, CHUNK - 1), CHUNK), step), step)
        queries = op("Unsqueeze", op("Mul", query_positions, scattered("axis", 1)), [1, 3])
        by_head = np.arange(heads)[:, None, None] * scattered("axis", 2)
        return Places(op("Add", op("Add", queries, by_head), chunks), self._columns(self._key, 4), 4)

    def mask(self, places: Places, rate: float) -> ir.Value:
        """Return the next site's mask. Its last axis is rounded up to whole chunks."""
        op = self._builder.op
        self.sites.append(site := Site(len(self.sites), rate))
        place = op("Mod", op("Add", places.numbers, scattered("site", site.number)), PRIME)
        chunks = op("Gather", self._bank(rate, ir.DataType.FLOAT), self._polynomial(places.coefficients, place))
        return op("Reshape", chunks, [0] * (places.rank - 1) + [-1])

    def _columns(self, keys: ir.Value, rank: int) -> list[ir.Value]:
        op, shape = self._builder.op, [-1] + [1] * (rank - 1)
        return [op("Reshape", op("Gather", keys, column, axis=1), shape) for column in range(COEFFICIENTS)]
