"""The tuned graph laid out for CUDA, where time goes to launching kernels and to passes over memory.

A CPU can run it too, only more slowly, so the export can check it without a GPU.
"""

from functools import cached_property

import onnx_ir as ir
from torch import nn

from spscore.engine.builder import CONTRIB, Operand
from spscore_export.architectures.description import Layer
from spscore_export.graphs.arithmetic import array_of, joined
from spscore_export.graphs.grouped_masks import GroupedMaskBuilder
from spscore_export.graphs.masks import Axis
from spscore_export.graphs.tuned import TunedGraph


class CudaGraph(TunedGraph):
    mask_builder = GroupedMaskBuilder

    def _look_up(self) -> ir.Value:
        embeddings, norm = self._parts.embeddings, self._parts.embeddings.norm
        types = type_table = positions = None
        ids = self._int32(self._ids)
        if embeddings.types is not None:
            type_table = array_of(embeddings.types.weight)
            types = self._int32(self._input("token_type_ids")) if len(type_table) > 1 else self._op("Sub", ids, ids)
        if embeddings.position_pad is not None:
            positions = self._int32(self._positions())
        tables = array_of(embeddings.words.weight), array_of(embeddings.positions.weight), type_table
        inputs = (ids, types, *tables, array_of(norm.weight), array_of(norm.bias), None, positions)
        return self._builder.multi("EmbedLayerNormalization", 2, *inputs, domain=CONTRIB, epsilon=norm.eps)[0]

    def _int32(self, value: ir.Value) -> ir.Value:
        return self._cast(value, ir.DataType.INT32)

    @cached_property
    def _lengths(self) -> ir.Value:
        return self._int32(self._op("ReduceSum", self._attention_mask, [1], keepdims=0))

    def _attend(self, layer: Layer, x: ir.Value) -> ir.Value:
        op, heads, (q, k, v) = self._op, self._parts.heads, self._project(layer, x)
        # No fused attention takes a keyed mask, or heads whose width is not a multiple of 8.
        if not (self.masks and layer.attention_dropout) and self._head_width % 8 == 0:
            return op("MultiHeadAttention", q, k, v, None, self._lengths, domain=CONTRIB, num_heads=heads)
        by_head = (op("Reshape", one, [0, 0, heads, self._head_width]) for one in (q, k, v))
        return self._written_out(layer, *(op("Transpose", one, perm=[0, 2, 1, 3]) for one in by_head))

    def _project(self, layer: Layer, x: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
        """Return the queries, keys and values, each from a matrix product of its own.

        A single product would give all three, but splitting its output would cost one more pass over memory.
        The key's bias is left out. It adds the same number to each of a query's scores, which the softmax ignores.
        """
        op, weights = self._op, self._arithmetic.weights
        # Taken from the joined weights as the graph loads, so that the bundle stores no second copy.
        all_three = joined((layer.query, layer.key, layer.value))[0].reshape(-1, 3, self._width)
        q, k, v = (op("MatMul", x, weights(op("Gather", all_three, number, axis=1))) for number in range(3))
        return op("Add", q, weights(array_of(layer.query.bias))), k, op("Add", v, weights(array_of(layer.value.bias)))

    def _residual(
        self, skip: ir.Value, x: ir.Value, linear: nn.Linear, rate: float, norm: nn.LayerNorm, queries: Axis
    ) -> ir.Value:
        bias: Operand = None
        if self.masks and rate:
            x = self._drop(self._linear(linear, x), (queries, self._width), rate)
        else:
            x, bias = self._arithmetic.product([linear], x)
        gain, shift = (self._arithmetic.weights(array_of(parameter)) for parameter in (norm.weight, norm.bias))
        return self._op("SkipLayerNormalization", x, skip, gain, shift, bias, domain=CONTRIB, epsilon=norm.eps)
