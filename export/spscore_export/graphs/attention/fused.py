"""Attention as one operator, wherever there is no dropout to apply inside it."""

import onnx_ir as ir

from spscore.engine.builder import CONTRIB
from spscore_export.architectures.description import Layer
from spscore_export.graphs.arithmetic import Product
from spscore_export.graphs.attention.plain import Attention

ATTENTION_OPSET = 23


class FusedAttention(Attention):
    def of_every_token(self, layer: Layer, x: ir.Value) -> ir.Value:
        q, k, values = self._projected(layer, x)
        return self._fused(layer, q, k, self._writer.arithmetic.biased(values))

    def without_value_bias(self, layer: Layer, x: ir.Value) -> ir.Value:
        """Without dropout a query's weights sum to 1, so this is short of `of_every_token` by just the values' bias."""
        q, k, (v, _) = self._projected(layer, x)
        return self._fused(layer, q, k, v)

    def _projected(self, layer: Layer, x: ir.Value) -> tuple[ir.Value, ir.Value, Product]:
        arithmetic = self._writer.arithmetic
        q, (k, _), values = arithmetic.parts(layer.projections, x, 3)
        # The key's bias adds the same number to each of a query's scores, which the softmax ignores.
        return arithmetic.biased(q), k, values

    def _fused(self, layer: Layer, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        """Attention, from queries, keys and values of [batch, tokens, width]."""
        if self._can_fuse(layer):
            return self._one_operator(q, k, v)
        return self._written_out(layer, *map(self._by_head, (q, k, v)))

    def _can_fuse(self, layer: Layer) -> bool:
        # No fused attention takes a keyed mask, or on CUDA heads whose width is not a multiple of 8.
        return not (self._writer.masks and layer.attention_dropout) and self._head_width % 8 == 0

    def _one_operator(self, q: ir.Value, k: ir.Value, v: ir.Value, *score_bias: ir.Value) -> ir.Value:
        inputs = (q, k, v, None, self._writer.lengths, *score_bias)
        return self._op("MultiHeadAttention", *inputs, domain=CONTRIB, num_heads=self._heads)


class InPlaceAttention(FusedAttention):
    """For a CPU, without padding. ONNX's own operator reads each head where it lies; the other copies it first."""

    def _one_operator(self, q: ir.Value, k: ir.Value, v: ir.Value, *score_bias: ir.Value) -> ir.Value:
        self._writer.builder.graph.opset_imports[""] = ATTENTION_OPSET
        return self._op("Attention", q, k, v, *score_bias, q_num_heads=self._heads, kv_num_heads=self._heads)
