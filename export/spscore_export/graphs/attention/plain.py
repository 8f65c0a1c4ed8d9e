"""Attention that knows nothing of positions: written out, or as one operator where it has no dropout."""

from collections.abc import Sequence

import onnx_ir as ir
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB, Operand
from spscore.engine.rewrites.saved_values import WEIGHTS_OF
from spscore_export.architectures.description import Description, Layer
from spscore_export.graphs.arithmetic import Product, array_of
from spscore_export.graphs.masks import TOKENS, Axis
from spscore_export.graphs.writer import Writer

ATTENTION_OPSET = 23


class Attention:
    def __init__(self, writer: Writer, parts: Description) -> None:
        self._writer, self._op = writer, writer.op
        self._heads, self._head_width, self._width = parts.heads, parts.head_width, parts.width

    def of_every_token(self, layer: Layer, x: ir.Value) -> ir.Value:
        """Return [batch, tokens, width]: the heads' outputs side by side."""
        return self._written_out(layer, *self._split_by_head(self._writer.linears(layer.projections, x)))

    def of_first_token(self, layer: Layer, x: ir.Value, first: ir.Value) -> ir.Value:
        """Attention from the first token alone, without projecting the other tokens to keys and values.

        With one query, q·(Wx) is (Wᵀq)·x and Σ p(Wx + b) is W(Σ px) + b Σ p. The key's bias adds the same
        number to every score, so the softmax does not see it. Neither holds if the attention sees to positions.
        """
        if layer.positions is not None:
            return self._op("Slice", self.of_every_token(layer, x), [0], [1], [1])
        op, constant, (to_query, to_key, to_value) = self._op, self._writer.arithmetic.weights, layer.projections
        self._writer.inputs_of[to_key] = (x,)
        _, weights = self._first_weights(layer, x, self._writer.linear(to_query, first))
        values = self._each_head(op("MatMul", weights, x), self._weight_by_head(to_value).swapaxes(1, 2))
        bias = op("Mul", op("ReduceSum", weights, [2]), constant(array_of(to_value.bias).reshape(self._heads, -1)))
        return op("Reshape", op("Add", values, bias), [0, 1, self._width])

    def _first_weights(self, layer: Layer, x: ir.Value, query: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Return the first token's Wᵀq as [batch, heads, width], and its weights as [batch, heads, tokens]."""
        op = self._op
        query = op("Reshape", query, [0, self._heads, self._head_width])
        query = self._each_head(query, self._weight_by_head(layer.projections[1]))
        scores = self._dot(query, x, self._scale)
        return query, op("Squeeze", self._weights(layer, op("Unsqueeze", scores, [2]), 1), [2])

    def _weight_by_head(self, linear: nn.Linear) -> Floats32:
        return array_of(linear.weight).reshape(self._heads, self._head_width, self._width)

    def _each_head(self, rows: ir.Value, weights: Floats32, backwards: bool = False) -> ir.Value:
        """Multiply [batch, heads, inputs] by [heads, inputs, outputs], or with `backwards` by its transpose."""
        op, rows = self._op, self._op("Transpose", rows, perm=[1, 0, 2])
        constant = self._writer.arithmetic.weights(weights)
        product = self._dot(rows, constant, 1.0) if backwards else op("MatMul", rows, constant)
        return op("Transpose", product, perm=[1, 0, 2])

    def _written_out(self, layer: Layer, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        """Attention, from queries, keys and values of [batch, heads, tokens, head width]."""
        weights = self._weights(layer, self._scores(layer, q, k), TOKENS)
        self._writer.attention_weights[layer.projections[0]] = weights
        return self._side_by_side(self._op("MatMul", weights, v))

    @property
    def _scale(self) -> float:
        return float(self._head_width**-0.5)

    def _scores(self, layer: Layer, q: ir.Value, k: ir.Value) -> ir.Value:
        return self._dot(q, k, self._scale)

    def _weights(self, layer: Layer, scores: ir.Value, queries: Axis) -> ir.Value:
        bias = self._writer.score_bias
        weights = self._op("Softmax", scores if bias is None else self._op("Add", scores, bias), axis=-1)
        return self._writer.drop(weights, (self._heads, queries, TOKENS), layer.attention_dropout)

    def _dot(self, left: ir.Value, right: Operand, scale: float) -> ir.Value:
        """Return the dot product of each vector of `left` with each of `right`, times `scale`."""
        return self._op("FusedMatMul", left, right, domain=CONTRIB, transB=1, alpha=scale)

    def _by_head(self, x: ir.Value) -> ir.Value:
        """Turn [batch, tokens, width] into [batch, heads, tokens, head width]."""
        return self._op("Transpose", self._op("Reshape", x, [0, 0, self._heads, self._head_width]), perm=[0, 2, 1, 3])

    def _split_by_head(self, all_three: ir.Value) -> Sequence[ir.Value]:
        """Turn [batch, tokens, 3 × width] into queries, keys and values of [batch, heads, tokens, head width]."""
        by_head = self._op("Reshape", all_three, [0, 0, 3 * self._heads, self._head_width])
        by_head = self._op("Transpose", by_head, perm=[0, 2, 1, 3])
        return self._writer.builder.multi("Split", 3, by_head, axis=1, num_outputs=3)

    def _side_by_side(self, by_head: ir.Value) -> ir.Value:
        """Undo `_by_head`."""
        return self._op("Reshape", self._op("Transpose", by_head, perm=[0, 2, 1, 3]), [0, 0, self._width])


class FusedAttention(Attention):
    def of_every_token(self, layer: Layer, x: ir.Value) -> ir.Value:
        q, k, values = self._projected(layer, x)
        v = self._writer.arithmetic.biased(values)
        self._writer.outputs_of[layer.projections[0]] = [(q, None), (k, None), (v, None)]
        return self._fused(layer, q, k, v)

    def without_value_bias(self, layer: Layer, x: ir.Value) -> ir.Value:
        """Without dropout a query's weights sum to 1, so this is short of `of_every_token` by just the values' bias."""
        q, k, values = self._projected(layer, x)
        self._writer.outputs_of[layer.projections[0]] = [(q, None), (k, None), values]
        return self._fused(layer, q, k, values[0])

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

    def _fused(self, layer: Layer, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        context = super()._fused(layer, q, k, v)
        self._writer.attention_weights.setdefault(layer.projections[0], ir.Value(name=f"{WEIGHTS_OF}{context.name}"))
        return context

    def _one_operator(self, q: ir.Value, k: ir.Value, v: ir.Value, *score_bias: ir.Value) -> ir.Value:
        self._writer.builder.graph.opset_imports[""] = ATTENTION_OPSET
        return self._op("Attention", q, k, v, *score_bias, q_num_heads=self._heads, kv_num_heads=self._heads)
