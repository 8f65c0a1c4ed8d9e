"""The keyed masks of masks.py for CUDA, in few kernel launches and few passes over memory.

All sites of one shape choose their rows of the bank together.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import Builder
from spscore.engine.keys import CHUNK, COEFFICIENTS, PRIME
from spscore_export.graphs.masks import TOKENS, Axis, MaskBuilder, Site, scattered

TOKENS_FIRST = "tokens first"
"""Stands for `TOKENS` among the axes of a tensor that is laid out as [tokens, batch, width]."""


@dataclass(frozen=True)
class _Pieces:
    """How a mask's last axis is cut, where it is as long as the batch's rows."""

    bank_shape: ir.Value
    """[-1, the width of a piece]"""
    per_chunk: ir.Value
    chunks: ir.Value
    """The chunk that each piece is a part of."""
    places: ir.Value
    """Which of that chunk's pieces it is."""


class GroupedMaskBuilder(MaskBuilder):
    """Requires that each axis besides the batch is a number, `TOKENS` or `TOKENS_FIRST`."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._groups: dict[tuple[Axis, ...], tuple[ir.Value, ir.Value]] = {}
        """For each shape, the sites' own numbers, and the rows that they choose: [sites, batch, ..., chunks]."""
        self._coefficients = builder.multi("Split", 2 * COEFFICIENTS, self._key, axis=1, num_outputs=2 * COEFFICIENTS)
        self._tokens = builder.op("Shape", builder.graph.inputs[0], start=1)

    def kept(self, x: ir.Value, axes: tuple[Axis, ...], rate: float) -> ir.Value:
        """Add a site, and return which elements of `x` it keeps. The caller multiplies those by `kept_scale(rate)`.

        Such a mask takes one byte for each element, where a mask of scales takes two or four.
        """
        self.sites.append(site := Site(len(self.sites), rate))
        return self._grouped_mask(x, axes, site, ir.DataType.BOOL)

    def _mask(self, x: ir.Value, axes: tuple[Axis, ...], site: Site, dtype: ir.DataType) -> ir.Value:
        if site.batching != "any":
            return super()._mask(x, axes, site, dtype)
        return self._grouped_mask(x, axes, site, dtype)

    def _grouped_mask(self, x: ir.Value, axes: tuple[Axis, ...], site: Site, dtype: ir.DataType) -> ir.Value:
        op, bank, rows, last = self._builder.op, self._bank(site.rate, dtype), self._rows_of(axes, site), axes[-1]
        # This changes no shape, but the mask now waits for `x`. ONNX Runtime would make some masks many layers early.
        rows = op("Reshape", rows, op("Concat", op("Shape", x, end=-1), [-1], axis=0))
        if last == TOKENS:
            bank, rows = self._in_pieces(bank, rows)
        mask = op("Reshape", op("Gather", bank, rows), [0] * len(axes) + [-1])
        return op("Slice", mask, [0], [last], [-1]) if isinstance(last, int) and last % CHUNK else mask

    def _in_pieces(self, bank: ir.Value, rows: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Cut the bank's rows into pieces that the length is a multiple of, so that the mask needs no cutting after."""
        op, pieces = self._builder.op, self._pieces
        firsts = op("Gather", op("Mul", rows, pieces.per_chunk), pieces.chunks, axis=-1)
        return op("Reshape", bank, pieces.bank_shape), op("Add", firsts, pieces.places)

    @cached_property
    def _pieces(self) -> _Pieces:
        op, widths = self._builder.op, [math.gcd(remainder, CHUNK) for remainder in range(CHUNK)]
        # ONNX Runtime computes these on the host, where they are read. It would send a Mod to the GPU.
        remainder = op("Sub", self._tokens, op("Mul", op("Div", self._tokens, CHUNK), CHUNK))
        width = op("Gather", widths, remainder)
        per_chunk = op("Div", CHUNK, width)
        numbers = op("Range", 0, op("Squeeze", op("Div", self._tokens, width)), 1)
        # On the GPU, dividing by anything but a constant makes the host wait for a check of the divisor.
        chunks = op("Div", op("Mul", numbers, width), CHUNK)
        return _Pieces(
            bank_shape=op("Concat", [-1], width, axis=0),
            per_chunk=op("Cast", per_chunk, to=ir.DataType.INT32),
            chunks=chunks,
            places=op("Cast", op("Sub", numbers, op("Mul", chunks, per_chunk)), to=ir.DataType.INT32),
        )

    def _rows_of(self, axes: tuple[Axis, ...], site: Site) -> ir.Value:
        """Return the bank's row for each chunk of the site's mask."""
        if axes not in self._groups:
            numbers = self._builder.constant(np.empty(0, np.int64))
            self._groups[axes] = numbers, self._all_rows(numbers, axes)
        numbers, rows = self._groups[axes]
        # The group's nodes are made before its later sites are known, so each site adds itself to their constant.
        assert numbers.const_value is not None
        grown = ir.tensor(np.append(numbers.const_value.numpy(), scattered("site", site.number)), name=numbers.name)
        numbers.const_value, numbers.shape = grown, ir.Shape([grown.size])
        return self._builder.op("Gather", rows, grown.size - 1)

    def _all_rows(self, numbers: ir.Value, axes: tuple[Axis, ...]) -> ir.Value:
        op, tokens_first = self._builder.op, axes[0] == TOKENS_FIRST
        place = op("Reshape", numbers, [-1] + [1] * (len(axes) + 1))
        for depth, axis in enumerate(reversed(axes)):
            size = op("Squeeze", self._tokens) if isinstance(axis, str) else axis
            size = op("Div", op("Add", size, CHUNK - 1), CHUNK) if depth == 0 else size
            step, later_axes = scattered("axis", depth), depth + 1 if axis == TOKENS_FIRST else depth
            steps = op("Range", 0, op("Mul", size, step), step)
            place = op("Add", place, op("Reshape", steps, [-1] + [1] * later_axes))
        along_batch = [-1] + [1] * (len(axes) - 1 if tokens_first else len(axes))
        coefficients = [op("Reshape", column, along_batch) for column in self._coefficients[:COEFFICIENTS]]
        return op("Cast", self._polynomial(coefficients, op("Mod", place, PRIME)), to=ir.DataType.INT32)
