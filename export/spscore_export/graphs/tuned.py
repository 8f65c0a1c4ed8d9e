"""The tuned route: a graph written directly from a description of a model's weights.

It computes the same function as PyTorch with less work: fused activations and attention, and a last layer that
computes only what the head reads.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.engine.builder import Builder
from spscore.engine.rewrites.order_of_sums import fix_order_of_sums
from spscore.engine.rewrites.states import LAYER_OUTPUT
from spscore_export.architectures.description import Description, Layer, Rate, RelativePositions, RotaryPositions
from spscore_export.graphs.arithmetic import Fp32, array_of
from spscore_export.graphs.attention.plain import Attention, InPlaceAttention
from spscore_export.graphs.attention.relative import RelativeAttention
from spscore_export.graphs.attention.rotary import RotaryAttention
from spscore_export.graphs.backward.graph import BackwardGraph
from spscore_export.graphs.masks import TOKENS, Axis, MaskBuilder
from spscore_export.graphs.pair import GraphPair
from spscore_export.graphs.writer import STANDARD_GELU, Writer


class TunedGraph:
    """The fp32 layout for a CPU. Stored calibrators are bound to the bytes of its files, so it must keep them."""

    mask_builder = MaskBuilder
    plain_attention = Attention
    rotary_attention = RotaryAttention

    def __init__(self, parts: Description, arithmetic: Callable[[Builder], Fp32], dropout: bool) -> None:
        self._parts = parts
        self.writer = writer = Writer(self.mask_builder if dropout else None, self._is_padded())
        self._op = writer.op
        # The embeddings and the head are always in fp32: logits of 16 bits would tie thousands of rows.
        embedded = self._embed()
        x = writer.change_to(arithmetic(writer.builder), embedded)
        if writer.score_bias is not None and writer.arithmetic.dtype != ir.DataType.FLOAT:
            writer.score_bias = writer.cast(writer.score_bias, writer.arithmetic.dtype)
        by_positions = {RelativePositions: RelativeAttention, RotaryPositions: self.rotary_attention}
        kind: type = type(parts.layers[0].positions)
        self._attention = by_positions.get(kind, self.plain_attention)(writer, parts)
        self._write_head(self._norms_first(embedded) if parts.final_norm else self._norms_last(x, parts.layers))
        self.model = writer.builder.finish()

    def _is_padded(self) -> bool:
        # Only without padding does a CPU's fused attention take memory that is linear in the length.
        return not isinstance(self._parts.layers[0].positions, RotaryPositions)

    @property
    def activation(self) -> str:
        return self._parts.activation

    def _embed(self) -> ir.Value:
        embeddings, x = self._parts.embeddings, self._look_up()
        x = self.writer.drop(x, (TOKENS, embeddings.words.embedding_dim), embeddings.dropout)
        return x if embeddings.projection is None else self.writer.linear(embeddings.projection, x)

    def _look_up(self) -> ir.Value:
        """norm(words + types + positions)"""
        op, embeddings = self._op, self._parts.embeddings
        x = op("Gather", array_of(embeddings.words.weight), self.writer.ids)
        if embeddings.types is not None:
            table = array_of(embeddings.types.weight)
            x = op("Add", x, op("Gather", table, self.writer.input("token_type_ids")) if len(table) > 1 else table)
        if embeddings.positions is not None:
            x = op("Add", x, op("Gather", array_of(embeddings.positions.weight), self._positions()))
        return self.writer.norm(embeddings.norm, x)

    def _positions(self) -> ir.Value:
        op, pad = self._op, self._parts.embeddings.position_pad
        if pad is None:
            return op("Range", 0, self.writer.tokens, 1)
        real = self.writer.cast(op("Not", op("Equal", self.writer.ids, pad)), ir.DataType.INT64)
        return op("Add", op("Mul", op("CumSum", real, 1), real), pad)

    def _norms_last(self, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
        """Write layers in which a norm follows each residual. Return the last one's output in fp32."""
        for layer in layers:
            assert layer.mix_norm is not None
            x, context, queries = self._attend(layer, x, x)
            x = self._residual(x, context, layer.mix, layer.mix_dropout, layer.mix_norm, queries)
            inner = self._activated(layer, x, queries)
            x = self._residual(x, inner, layer.down, layer.down_dropout, layer.down_norm, queries)
        return self.writer.change_to(Fp32(self.writer.builder), x)

    def _norms_first(self, x: ir.Value) -> ir.Value:
        """Write layers in which a norm precedes each block. Their sum grows past 16 bits, so it stays in fp32."""
        writer, dtype = self.writer, self.writer.arithmetic.dtype

        def converted(value: ir.Value, to: ir.DataType) -> ir.Value:
            return value if dtype == ir.DataType.FLOAT else writer.cast(value, to)

        def output(value: ir.Value, linear: nn.Linear, rate: Rate, queries: Axis) -> ir.Value:
            dropped = writer.drop(writer.linear(linear, value), (queries, self._parts.width), rate)
            return converted(dropped, ir.DataType.FLOAT)

        for number, layer in enumerate(self._parts.layers):
            normed = x if layer.mix_norm is None else writer.norm(layer.mix_norm, x)
            if number:
                normed.name = f"{LAYER_OUTPUT}{number}"
            x, context, queries = self._attend(layer, converted(normed, dtype), x)
            x = self._op("Add", output(context, layer.mix, layer.mix_dropout, queries), x)
            inner = self._activated(layer, converted(writer.norm(layer.down_norm, x), dtype), queries)
            block = output(inner, layer.down, layer.down_dropout, queries)
            x = self._op("Add", self._times(block, layer.shrinkage, ir.DataType.FLOAT), x)
        writer.arithmetic = Fp32(writer.builder)
        assert self._parts.final_norm is not None
        x = writer.norm(self._parts.final_norm, x)
        x = self._mean_of_tokens(x) if self._parts.averages_tokens else x
        x.name = f"{LAYER_OUTPUT}{len(self._parts.layers)}"
        return x

    def _attend(self, layer: Layer, x: ir.Value, skip: ir.Value) -> tuple[ir.Value, ir.Value, Axis]:
        """Return `skip` and the attention over `x` for the tokens that are still needed, and the size of that axis."""
        if self._parts.needs_every_token(layer):
            return skip, self._attention.of_every_token(layer, x), TOKENS
        first = self._op("Slice", skip, [0], [1], [1])
        return first, self._attention.of_first_token(layer, x, first), 1

    def _activated(self, layer: Layer, x: ir.Value, queries: Axis) -> ir.Value:
        op, arithmetic = self._op, self.writer.arithmetic
        product, *gates = arithmetic.parts([layer.up], x, 2) if layer.gated else [arithmetic.product([layer.up], x)]
        self.writer.outputs_of[layer.up] = [product, *gates]
        self.writer.activations[layer.up] = inner = self.writer.activated(self.activation, product)
        for gate in gates:
            inner = op("Mul", inner, self._times(arithmetic.biased(gate), 1 / layer.shrinkage, arithmetic.dtype))
        return self.writer.drop(inner, (queries, layer.down.in_features), layer.inner_dropout)

    def _times(self, x: ir.Value, factor: float, dtype: ir.DataType) -> ir.Value:
        return x if factor == 1 else self._op("Mul", x, np.array(factor, dtype.numpy()))

    def _residual(
        self, skip: ir.Value, x: ir.Value, linear: nn.Linear, rate: Rate, norm: nn.LayerNorm, queries: Axis
    ) -> ir.Value:
        """norm(skip + dropout(linear(x)))"""
        dropped = self.writer.drop(self.writer.linear(linear, x), (queries, self._parts.width), rate)
        return self.writer.norm(norm, self._op("Add", dropped, skip))

    def _mean_of_tokens(self, x: ir.Value) -> ir.Value:
        op = self._op
        real = op("Unsqueeze", self.writer.cast(self.writer.attention_mask, ir.DataType.FLOAT), [1])
        return op("MatMul", op("Div", real, op("ReduceSum", real, [2])), x)

    def _write_head(self, x: ir.Value) -> None:
        parts, output = self._parts, self.writer.output
        if not parts.head_reads_every_token or parts.averages_tokens:
            output("logits", self._head(self._op("Squeeze", x, [1]), ()), "classes")
        elif parts.tags_tokens:
            output("logits", self._head(x, (TOKENS,)), "tokens", "classes")
        else:
            logits = self._head(x, (TOKENS,))
            for index, name in enumerate(("start_logits", "end_logits")):
                output(name, self._op("Gather", logits, index, axis=2), "tokens")

    def _head(self, x: ir.Value, axes: tuple[Axis, ...]) -> ir.Value:
        width = self._parts.width
        for step in self._parts.head:
            self.writer.head_inputs.append(x)
            if isinstance(step, nn.Linear):
                x, width = self.writer.linear(step, x), step.out_features
            elif isinstance(step, nn.Dropout):
                x = self.writer.drop(x, (*axes, width), step.p)
            elif isinstance(step, nn.LayerNorm):
                x = self.writer.norm(step, x)
            else:
                x = self.writer.activated(step, (x, None))
        return x


class UnpaddedGraph(TunedGraph):
    """The layout for int8. Padding moves an fp32 sum by its last bit, which may round an activation the other way."""

    plain_attention = InPlaceAttention

    def _is_padded(self) -> bool:
        return False

    @property
    def activation(self) -> str:
        # The tanh form is faster, and errs by at most 0.0005, which is far less than rounding to 8 bits does.
        return self._parts.activation if self._parts.activation in ("relu", "tanh") else STANDARD_GELU


def tuned_graphs(
    parts: Description,
    precision: str = "fp32",
    arithmetic: Callable[[Builder], Fp32] = Fp32,
    layout: type[TunedGraph] = TunedGraph,
) -> GraphPair:
    plain, dropout = layout(parts, arithmetic, dropout=False), layout(parts, arithmetic, dropout=True)
    sites = tuple(dropout.writer.masks.sites) if dropout.writer.masks else ()
    backward, padded = BackwardGraph(parts, plain.writer, arithmetic, plain.activation).model, plain.writer.padded
    for graph in (plain, dropout):
        fix_order_of_sums(graph.model.graph)
    return GraphPair("tuned", plain.model, dropout.model if sites else None, sites, precision, padded, backward)
