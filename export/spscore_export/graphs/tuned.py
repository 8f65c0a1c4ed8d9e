"""The tuned route: a graph written directly from a description of a model's weights.

It computes the same function as PyTorch with less work: one GEMM for Q, K and V, fused activations, and
a last layer that computes only what the head reads.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB, IR_VERSION, OPSET, Builder, token_input
from spscore_export.architectures.description import Description, Layer
from spscore_export.graphs.arithmetic import Fp32, array_of
from spscore_export.graphs.masks import TOKENS, Axis, MaskBuilder
from spscore_export.graphs.pair import GraphPair

MASKED_SCORE = -10000.0
"""Far enough down to vanish in a softmax, and finite in 16 bits."""


class TunedGraph:
    """The layout for a CPU. Stored calibrators are bound to the bytes of its files, so it must keep them."""

    mask_builder = MaskBuilder

    def __init__(self, parts: Description, arithmetic: Callable[[Builder], Fp32], dropout: bool) -> None:
        self._parts = parts
        self._width = parts.layers[0].query.out_features
        self._head_width = self._width // parts.heads
        graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET, CONTRIB: 1}, name="tuned")
        self._builder = Builder(graph)
        self._op = self._builder.op
        self._ids, self._attention_mask = self._input("input_ids"), self._input("attention_mask")
        self.masks = self.mask_builder(self._builder) if dropout else None
        # The embeddings and the head are always in fp32: logits of 16 bits would tie thousands of rows.
        self._arithmetic, inner = Fp32(self._builder), arithmetic(self._builder)

        padding = self._op("Sub", np.array(1, np.float32), self._cast(self._attention_mask, ir.DataType.FLOAT))
        self._score_bias = self._op("Unsqueeze", self._op("Mul", padding, np.array(MASKED_SCORE, np.float32)), [1, 2])
        x = self._embed()
        x, self._score_bias = self._change_to(inner, x, self._score_bias)
        for layer in parts.layers[:-1]:
            x = self._layer(layer, x)
        last = parts.layers[-1]
        if parts.head_reads_every_token:
            (x,) = self._change_to(Fp32(self._builder), self._layer(last, x))
            logits = self._head(x, (TOKENS,))
            if parts.tags_tokens:
                self._output("logits", logits, "tokens", "classes")
            else:
                for index, name in enumerate(("start_logits", "end_logits")):
                    self._output(name, self._op("Gather", logits, index, axis=2), "tokens")
        else:
            # One token per row is not worth rounding to 8 bits, but casting every token from 16 would cost time.
            self._arithmetic = inner if inner.dtype == ir.DataType.FLOAT16 else Fp32(self._builder)
            first = self._op("Slice", x, [0], [1], [1])
            first = self._after_attention(last, first, self._attend_from_first(last, x, first), queries=1)
            (first,) = self._change_to(Fp32(self._builder), first)
            self._output("logits", self._head(self._op("Squeeze", first, [1]), ()), "classes")
        graph.extend(self._builder.take_nodes())
        self.model = ir.Model(graph, ir_version=IR_VERSION, producer_name="spscore")

    def _change_to(self, arithmetic: Fp32, *values: ir.Value) -> list[ir.Value]:
        """Use `arithmetic` for the nodes that follow, and return `values` in its type."""
        same = arithmetic.dtype == self._arithmetic.dtype
        self._arithmetic = arithmetic
        return [value if same else self._cast(value, arithmetic.dtype) for value in values]

    def _embed(self) -> ir.Value:
        embeddings, x = self._parts.embeddings, self._look_up()
        x = self._drop(x, (TOKENS, embeddings.words.embedding_dim), embeddings.dropout)
        return x if embeddings.projection is None else self._linear(embeddings.projection, x)

    def _look_up(self) -> ir.Value:
        """norm(words + types + positions)"""
        op, embeddings = self._op, self._parts.embeddings
        x = op("Gather", array_of(embeddings.words.weight), self._ids)
        if embeddings.types is not None:
            table = array_of(embeddings.types.weight)
            x = op("Add", x, op("Gather", table, self._input("token_type_ids")) if len(table) > 1 else table)
        x = op("Add", x, op("Gather", array_of(embeddings.positions.weight), self._positions()))
        return self._norm(embeddings.norm, x)

    def _positions(self) -> ir.Value:
        op, pad = self._op, self._parts.embeddings.position_pad
        if pad is None:
            return op("Range", 0, op("Gather", op("Shape", self._ids), 1), 1)
        real = self._cast(op("Not", op("Equal", self._ids, pad)), ir.DataType.INT64)
        return op("Add", op("Mul", op("CumSum", real, 1), real), pad)

    def _layer(self, layer: Layer, x: ir.Value) -> ir.Value:
        return self._after_attention(layer, x, self._attend(layer, x), TOKENS)

    def _attend(self, layer: Layer, x: ir.Value) -> ir.Value:
        op, (qkv, bias) = self._op, self._arithmetic.product((layer.query, layer.key, layer.value), x)
        # Written out, attention is as fast on a CPU as MultiHeadAttention, which has no dropout.
        by_head = op("Reshape", op("Add", qkv, bias), [0, 0, 3 * self._parts.heads, self._head_width])
        q, k, v = self._builder.multi("Split", 3, op("Transpose", by_head, perm=[0, 2, 1, 3]), axis=1, num_outputs=3)
        return self._written_out(layer, q, k, v)

    def _written_out(self, layer: Layer, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        """Attention, from queries, keys and values of [batch, heads, tokens, head width]."""
        op = self._op
        scores = op("FusedMatMul", q, k, domain=CONTRIB, transB=1, alpha=self._head_width**-0.5)
        context = op("MatMul", self._attention_weights(layer, scores, TOKENS), v)
        return op("Reshape", op("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, self._width])

    def _attend_from_first(self, layer: Layer, x: ir.Value, first: ir.Value) -> ir.Value:
        """Attention from the first token alone, without projecting the other tokens to keys and values.

        With one query, q·(Wx) is (Wᵀq)·x and Σ p(Wx + b) is W(Σ px) + b Σ p. The key's bias adds the same
        number to every score, so the softmax does not see it.
        """
        op, heads = self._op, self._parts.heads
        by_head = (heads, self._head_width, self._width)

        def each_head(rows: ir.Value, weights: Floats32) -> ir.Value:
            product = op("MatMul", op("Transpose", rows, perm=[1, 0, 2]), self._arithmetic.weights(weights))
            return op("Transpose", product, perm=[1, 0, 2])

        query = op("Reshape", self._linear(layer.query, first), [0, heads, self._head_width])
        query = each_head(query, array_of(layer.key.weight).reshape(by_head))
        scores = op("FusedMatMul", query, x, domain=CONTRIB, transB=1, alpha=self._head_width**-0.5)
        weights = op("Squeeze", self._attention_weights(layer, op("Unsqueeze", scores, [2]), 1), [2])
        values = each_head(op("MatMul", weights, x), array_of(layer.value.weight).reshape(by_head).swapaxes(1, 2))
        bias = op(
            "Mul",
            op("ReduceSum", weights, [2]),
            self._arithmetic.weights(array_of(layer.value.bias).reshape(by_head[:2])),
        )
        return op("Reshape", op("Add", values, bias), [0, 1, self._width])

    def _attention_weights(self, layer: Layer, scores: ir.Value, queries: Axis) -> ir.Value:
        weights = self._op("Softmax", self._op("Add", scores, self._score_bias), axis=-1)
        return self._drop(weights, (self._parts.heads, queries, TOKENS), layer.attention_dropout)

    def _after_attention(self, layer: Layer, x: ir.Value, context: ir.Value, queries: Axis) -> ir.Value:
        x = self._residual(x, context, layer.mix, layer.mix_dropout, layer.mix_norm, queries)
        if self._parts.activation == "relu":
            inner = self._op("Relu", self._linear(layer.up, x))
        else:
            fused = "BiasGelu" if self._parts.activation == "gelu" else "FastGelu"
            inner = self._op(fused, *self._arithmetic.product([layer.up], x), domain=CONTRIB)
        return self._residual(x, inner, layer.down, layer.down_dropout, layer.down_norm, queries)

    def _residual(
        self, skip: ir.Value, x: ir.Value, linear: nn.Linear, rate: float, norm: nn.LayerNorm, queries: Axis
    ) -> ir.Value:
        """norm(skip + dropout(linear(x)))"""
        dropped = self._drop(self._linear(linear, x), (queries, self._width), rate)
        return self._norm(norm, self._op("Add", dropped, skip))

    def _norm(self, norm: nn.LayerNorm, x: ir.Value) -> ir.Value:
        return self._op("LayerNormalization", x, array_of(norm.weight), array_of(norm.bias), epsilon=norm.eps)

    def _head(self, x: ir.Value, axes: tuple[Axis, ...]) -> ir.Value:
        width = self._width
        for step in self._parts.head:
            if isinstance(step, nn.Linear):
                x, width = self._linear(step, x), step.out_features
            elif isinstance(step, nn.Dropout):
                x = self._drop(x, (*axes, width), step.p)
            else:
                x = self._op(step.capitalize(), x)
        return x

    def _drop(self, x: ir.Value, axes: tuple[Axis, ...], rate: float) -> ir.Value:
        return self.masks.drop(x, axes, rate, dtype=self._arithmetic.dtype) if self.masks else x

    def _linear(self, linear: nn.Linear, x: ir.Value) -> ir.Value:
        return self._op("Add", *self._arithmetic.product([linear], x))

    def _cast(self, x: ir.Value, to: ir.DataType) -> ir.Value:
        return self._op("Cast", x, to=to)

    def _input(self, name: str) -> ir.Value:
        value = token_input(name)
        self._builder.graph.inputs.append(value)
        return value

    def _output(self, name: str, value: ir.Value, *axes: str) -> None:
        value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape(["batch", *axes])
        self._builder.graph.outputs.append(value)


def tuned_graphs(
    parts: Description,
    precision: str = "fp32",
    arithmetic: Callable[[Builder], Fp32] = Fp32,
    layout: type[TunedGraph] = TunedGraph,
) -> GraphPair:
    plain, dropout = layout(parts, arithmetic, dropout=False), layout(parts, arithmetic, dropout=True)
    sites = tuple(dropout.masks.sites) if dropout.masks else ()
    return GraphPair("tuned", plain.model, dropout.model if sites else None, sites, precision)
