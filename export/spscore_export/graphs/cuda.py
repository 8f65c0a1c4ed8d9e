"""The tuned graph laid out for CUDA, where time goes to launching kernels and to passes over memory.

A CPU can run it too, only more slowly, so the export can check it without a GPU.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB
from spscore_export.architectures.description import Layer, Rate
from spscore_export.graphs.arithmetic import array_of, joined
from spscore_export.graphs.attention.plain import FusedAttention
from spscore_export.graphs.attention.rotary import BandedRotaryAttention
from spscore_export.graphs.attention.tokens_first import BiasCarrier, TokensFirstAttention
from spscore_export.graphs.grouped_masks import TOKENS_FIRST, GroupedMaskBuilder
from spscore_export.graphs.masks import TOKENS, Axis, kept_scale
from spscore_export.graphs.tuned import TunedGraph

LONGEST_BANDED = 1024
"""Up to this many tokens, full attention is at most a third of the arithmetic of a layer of ModernBERT-base."""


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

    def _norms_last(self, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
        # Attention that sees to positions, and a last layer that serves one token, keep the general form.
        whole = [layer for layer in layers if layer.positions is None and self._parts.needs_every_token(layer)]
        if self.writer.masks and any(layer.attention_dropout for layer in whole):
            x = self._with_tokens_first(x, whole)
        else:
            for layer in whole:
                x = self._with_fused_attention(x, layer)
        return super()._norms_last(x, layers[len(whole) :])

    def _with_fused_attention(self, x: ir.Value, layer: Layer) -> ir.Value:
        """Write a layer without attention dropout. The values' bias goes through the next product at export."""
        assert isinstance(self._attention, FusedAttention)
        assert layer.mix_norm is not None
        context = self._attention.without_value_bias(layer, x)
        (weight, bias), value_bias = joined([layer.mix]), array_of(layer.projections[2].bias)
        # float64 keeps the bytes alike on any CPU.
        bias = (bias + value_bias.astype(np.float64) @ weight).astype(np.float32)
        self.writer.outputs_of[layer.mix] = [change := self._dropped(context, weight, bias, layer.mix_dropout, TOKENS)]
        x = self._add_and_norm(x, *change, layer.mix_norm)
        inner = self._activated(layer, x, TOKENS)
        return self._residual(x, inner, layer.down, layer.down_dropout, layer.down_norm, TOKENS)

    def _with_tokens_first(self, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
        """Write layers with attention dropout. Between the first and the last, values are [tokens, batch, width]."""
        attention, carrier = TokensFirstAttention(self.writer, self._masks, self._parts), None
        x = self._swap_first_axes(x)
        for layer in layers:
            assert layer.mix_norm is not None
            context = attention.of_every_token(layer, x, carrier)
            change, bias = self._dropped(context, *joined([layer.mix]), layer.mix_dropout, TOKENS_FIRST)
            x = self._add_and_norm(x, change, bias + carrier.shortfall if carrier else bias, layer.mix_norm)
            inner = self._activated(layer, x, TOKENS_FIRST)
            change, bias = self._dropped(inner, *joined([layer.down]), layer.down_dropout, TOKENS_FIRST)
            carrier = None if layer is layers[-1] else BiasCarrier.of(layer.down_norm)
            x = self._add_and_norm(x, change, bias, layer.down_norm, carrier.shift if carrier else None)
        return self._swap_first_axes(x)

    def _swap_first_axes(self, x: ir.Value) -> ir.Value:
        # The reshaping costs nothing, and hides the Transpose from a fusion with products that crashes ONNX Runtime.
        op, parts = self._op, self._parts
        by_head = op("Reshape", x, [0, 0, parts.heads, parts.head_width])
        return op("Reshape", op("Transpose", by_head, perm=[1, 0, 2, 3]), [0, 0, parts.width])

    def _residual(
        self, skip: ir.Value, x: ir.Value, linear: nn.Linear, rate: Rate, norm: nn.LayerNorm, queries: Axis
    ) -> ir.Value:
        self.writer.outputs_of[linear] = [change := self._dropped(x, *joined([linear]), rate, queries)]
        return self._add_and_norm(skip, *change, norm)

    def _dropped(
        self, x: ir.Value, weight: Floats32, bias: Floats32, rate: Rate, queries: Axis
    ) -> tuple[ir.Value, Floats32]:
        """Return a value and a bias whose sum is dropout(x × weight + bias). A norm adds a bias in its own pass."""
        op, constant = self._op, self.writer.arithmetic.weights
        if not (self.writer.masks and rate):
            return op("MatMul", x, constant(weight)), bias
        scale = kept_scale(rate)
        product = op("FusedMatMul", x, constant(weight), domain=CONTRIB, alpha=float(scale))
        # A dropped element takes minus the bias, so that it is 0 once the bias has been added.
        kept = self._masks.kept(product, (queries, self._parts.width), rate)
        return op("Where", kept, product, constant(-scale * bias)), scale * bias

    def _add_and_norm(
        self, skip: ir.Value, x: ir.Value, bias: Floats32, norm: nn.LayerNorm, shift: Floats32 | None = None
    ) -> ir.Value:
        """norm(skip + x + bias), with `shift` in place of the norm's own if it is given."""
        self.writer.inputs_of[norm] = (skip, x, bias)
        arrays = (array_of(norm.weight), array_of(norm.bias) if shift is None else shift, bias)
        constants = map(self.writer.arithmetic.weights, arrays)
        return self._op("SkipLayerNormalization", x, skip, *constants, domain=CONTRIB, epsilon=norm.eps)

    @property
    def _masks(self) -> GroupedMaskBuilder:
        assert isinstance(self.writer.masks, GroupedMaskBuilder)
        return self.writer.masks


class ShortCudaGraph(CudaGraph):
    rotary_attention = BandedRotaryAttention


def cuda_layout(max_length: int) -> type[CudaGraph]:
    return ShortCudaGraph if max_length <= LONGEST_BANDED else CudaGraph
