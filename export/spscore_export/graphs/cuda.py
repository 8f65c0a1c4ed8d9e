"""The tuned graph laid out for CUDA, where time goes to launching kernels and to passes over memory.

A CPU can run it too, only more slowly, so the export can check it without a GPU.
"""

import onnx_ir as ir
from torch import nn

from spscore.engine.builder import CONTRIB, Operand
from spscore_export.graphs.arithmetic import array_of
from spscore_export.graphs.attention.fused import FusedAttention
from spscore_export.graphs.grouped_masks import GroupedMaskBuilder
from spscore_export.graphs.masks import Axis
from spscore_export.graphs.tuned import TunedGraph


class CudaGraph(TunedGraph):
    mask_builder = GroupedMaskBuilder
    plain_attention = FusedAttention

    def _is_padded(self) -> bool:
        return True

    def _look_up(self) -> ir.Value:
        embeddings, norm = self._parts.embeddings, self._parts.embeddings.norm
        if embeddings.positions is None:
            return super()._look_up()
        types = type_table = positions = None
        ids = self._int32(self.writer.ids)
        if embeddings.types is not None:
            type_table, several = array_of(embeddings.types.weight), embeddings.types.num_embeddings > 1
            types = self._int32(self.writer.input("token_type_ids")) if several else self._op("Sub", ids, ids)
        if embeddings.position_pad is not None:
            positions = self._int32(self._positions())
        tables = array_of(embeddings.words.weight), array_of(embeddings.positions.weight), type_table
        inputs = (ids, types, *tables, array_of(norm.weight), array_of(norm.bias), None, positions)
        return self.writer.builder.multi("EmbedLayerNormalization", 2, *inputs, domain=CONTRIB, epsilon=norm.eps)[0]

    def _int32(self, value: ir.Value) -> ir.Value:
        return self.writer.cast(value, ir.DataType.INT32)

    def _residual(
        self, skip: ir.Value, x: ir.Value, linear: nn.Linear, rate: float, norm: nn.LayerNorm, queries: Axis
    ) -> ir.Value:
        writer = self.writer
        bias: Operand = None
        if writer.masks and rate:
            x = writer.drop(writer.linear(linear, x), (queries, self._parts.width), rate)
        else:
            x, bias = writer.arithmetic.product([linear], x)
        gain, shift = (writer.arithmetic.weights(array_of(parameter)) for parameter in (norm.weight, norm.bias))
        return self._op("SkipLayerNormalization", x, skip, gain, shift, bias, domain=CONTRIB, epsilon=norm.eps)
