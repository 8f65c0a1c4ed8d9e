"""The keyed masks of masks.py in few kernel launches: all sites of one shape choose their rows of the bank together."""

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import Builder
from spscore.engine.keys import COEFFICIENTS, PRIME
from spscore_export.graphs.masks import CHUNK, Axis, MaskBuilder, Site, scattered


class GroupedMaskBuilder(MaskBuilder):
    """Requires that each axis after the batch is a number or `TOKENS`."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._groups: dict[tuple[Axis, ...], tuple[ir.Value, ir.Value]] = {}
        """For each shape, the sites' own numbers, and the rows that they choose: [sites, batch, ..., chunks]."""
        self._coefficients = builder.multi("Split", 2 * COEFFICIENTS, self._key, axis=1, num_outputs=2 * COEFFICIENTS)
        self._tokens = builder.op("Shape", builder.graph.inputs[0], start=1)

    def _mask(self, x: ir.Value, axes: tuple[Axis, ...], site: Site, dtype: ir.DataType) -> ir.Value:
        op = self._builder.op
        if site.batching != "any":
            return super()._mask(x, axes, site, dtype)
        if axes not in self._groups:
            numbers = self._builder.constant(np.empty(0, np.int64))
            self._groups[axes] = numbers, self._all_rows(numbers, axes)
        numbers, rows = self._groups[axes]
        # The group's nodes are made before its later sites are known, so each site adds itself to their constant.
        assert numbers.const_value is not None
        grown = ir.tensor(np.append(numbers.const_value.numpy(), scattered("site", site.number)), name=numbers.name)
        numbers.const_value, numbers.shape = grown, ir.Shape([grown.size])
        chunks = op("Gather", self._bank(site.rate, dtype), op("Gather", rows, grown.size - 1))
        mask, last = op("Reshape", chunks, [0] * len(axes) + [-1]), axes[-1]
        if isinstance(last, str):
            return op("Slice", mask, [0], self._tokens, [-1])
        return op("Slice", mask, [0], [last], [-1]) if last % CHUNK else mask

    def _all_rows(self, numbers: ir.Value, axes: tuple[Axis, ...]) -> ir.Value:
        op = self._builder.op
        place = op("Reshape", numbers, [-1] + [1] * (len(axes) + 1))
        for depth, axis in enumerate(reversed(axes)):
            size = op("Squeeze", self._tokens) if isinstance(axis, str) else axis
            size = op("Div", op("Add", size, CHUNK - 1), CHUNK) if depth == 0 else size
            step = scattered("axis", depth)
            place = op("Add", place, op("Reshape", op("Range", 0, op("Mul", size, step), step), [-1] + [1] * depth))
        coefficients = [op("Reshape", column, [-1] + [1] * len(axes)) for column in self._coefficients[:COEFFICIENTS]]
        return self._polynomial(coefficients, op("Mod", place, PRIME))
