"""Attention with dropout for CUDA, on [tokens, batch, width], in few passes over memory.

In this layout each head's queries, keys and values are evenly spaced, so the products read them where they lie.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB
from spscore_export.architectures.description import Description, Layer
from spscore_export.graphs.arithmetic import array_of, joined
from spscore_export.graphs.grouped_masks import GroupedMaskBuilder
from spscore_export.graphs.masks import TOKENS, kept_scale
from spscore_export.graphs.writer import Writer

CARRIED_MEAN = 0.25
"""Large enough to stand out from rounding, and small beside a normalised value. A power of two is exact in fp16."""
SMALLEST_GAIN = 1e-3
"""Times a smaller gain, a normalised value would lose its digits in fp16."""


@dataclass(frozen=True)
class BiasCarrier:
    """A norm whose output lets the next products add their biases, which would otherwise each take two passes.

    A normalised vector has a mean of 0. With `shift` in place of the norm's own, the mean of the output over the gains
    is therefore `CARRIED_MEAN` for every token. A bias is a multiple of that mean, so it can be a part of the weights.
    """

    norm: nn.LayerNorm

    @classmethod
    def of(cls, norm: nn.LayerNorm) -> "BiasCarrier | None":
        return cls(norm) if np.abs(array_of(norm.weight)).min() >= SMALLEST_GAIN else None

    @property
    def shift(self) -> Floats32:
        return np.float32(CARRIED_MEAN) * array_of(self.norm.weight)

    @property
    def shortfall(self) -> Floats32:
        """What must be added to the output with `shift`, to give the norm's own."""
        return array_of(self.norm.bias) - self.shift

    def factors(self, weight: Floats32, bias: Floats32) -> tuple[Floats32, Floats32]:
        """Return a column and a row. Their product, added to `weight`, stands for the bias and the shortfall."""
        gain = array_of(self.norm.weight)
        # float64 keeps the bytes alike on any CPU.
        row = (bias + self.shortfall.astype(np.float64) @ weight) / (CARRIED_MEAN * len(gain))
        return np.reciprocal(gain)[:, None], row[None].astype(np.float32)


class TokensFirstAttention:
    def __init__(self, writer: Writer, masks: GroupedMaskBuilder, parts: Description) -> None:
        self._writer, self._op, self._masks = writer, writer.op, masks
        self._heads, self._head_width, self._width = parts.heads, parts.head_width, parts.width

    def of_every_token(self, layer: Layer, x: ir.Value, carrier: BiasCarrier | None) -> ir.Value:
        """Return the heads' outputs side by side. `carrier` is the norm that gave `x`, if it was one."""
        op, arithmetic, rate = self._op, self._writer.arithmetic, layer.attention_dropout
        # The key's bias adds the same number to each of a query's scores, which the softmax ignores.
        k, _ = arithmetic.unrounded_part(layer.projections, x, 1, 3)
        q, v = (self._projected(layer, x, number, carrier) for number in (0, 2))
        q, k, v = (op("Reshape", one, [0, 0, self._heads, self._head_width]) for one in (q, k, v))
        product = partial(op, "FusedMatMul", domain=CONTRIB, transBatchB=1)
        scores = product(q, k, transBatchA=1, transB=1, alpha=self._head_width**-0.5)
        weights = op("Softmax", op("Add", scores, self._writer.score_bias), axis=-1)
        kept = self._masks.kept(weights, (self._heads, TOKENS, TOKENS), rate)
        weights = op("Where", kept, weights, np.zeros((), arithmetic.dtype.numpy()))
        context = product(weights, v, alpha=float(kept_scale(rate)))
        return op("Reshape", op("Transpose", context, perm=[2, 0, 1, 3]), [0, 0, self._width])

    def _projected(self, layer: Layer, x: ir.Value, number: int, carrier: BiasCarrier | None) -> ir.Value:
        op, arithmetic = self._op, self._writer.arithmetic
        if carrier is None:
            return arithmetic.biased(arithmetic.unrounded_part(layer.projections, x, number, 3))
        weight, bias = joined(layer.projections)
        column, row = carrier.factors(np.hsplit(weight, 3)[number], np.split(bias, 3)[number])
        # This sum is computed as the graph loads, so the bundle stores no second copy of the weights.
        with_bias = op("Add", arithmetic.part_of(weight, number, 3), op("Mul", column, row))
        return op("MatMul", x, arithmetic.weights(with_bias))
