"""The graphs of a language model's encoder and decoder. `spscore.engine.language.network` describes their inputs."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import CONTRIB
from spscore.engine.keys import CHUNK
from spscore.engine.language.network import cache_names
from spscore_export.architectures.language_description import (
    Attention,
    Dense,
    FeedForward,
    LanguageDescription,
    Layer,
    Norm,
    Stack,
)
from spscore_export.graphs.masks import Site
from spscore_export.language.graph import GraphWriter, Product
from spscore_export.language.masks import Places, PositionMaskBuilder

MASKED_SCORE = np.float32(-1e9)
"""T5 does not scale its scores, so they can be large."""
ENCODER_STATES = "encoder_states"


class StackGraph(GraphWriter):
    """What an encoder and a decoder share. Between blocks, the tokens lie end to end: [tokens, width]."""

    def __init__(self, parts: LanguageDescription, stack: Stack, product: Product, sites: list[Site] | None) -> None:
        """With `sites` it has dropout, and adds its own sites to that list."""
        super().__init__("encoder" if stack is parts.encoder else "decoder", product)
        self._parts, self._stack, self._width = parts, stack, stack.words.shape[1]
        self._masks = None if sites is None else PositionMaskBuilder(self.builder, sites)
        self._read: ir.Value | None = None
        """The tokens that are left, once the graph has dropped those that are not read."""
        self._token_places: dict[tuple[int, ir.Value | None], Places] = {}

    def _embedded(self) -> ir.Value:
        op, stack = self.op, self._stack
        x = op("Gather", stack.words, self.input("input_ids", 1))
        if stack.word_scale != 1:
            x = op("Mul", x, np.float32(stack.word_scale))
        if stack.positions is not None:
            x = op("Add", x, op("Gather", stack.positions, self.input("positions", 1)))
        return self._drop(self._norm(stack.embedding_norm, x), self._width, stack.embedding_dropout)

    def _final(self, x: ir.Value) -> ir.Value:
        return self._drop(self._norm(self._stack.final_norm, x), self._width, self._stack.final_dropout)

    def _block(self, layer: Layer, number: int, x: ir.Value, body: Callable[[ir.Value], ir.Value]) -> ir.Value:
        first = self._stack.norms_first
        change = self._drop(body(self._norm(layer.norms[number], x) if first else x), self._width, layer.dropout)
        x = self.op("Add", x, change)
        return x if first else self._norm(layer.norms[number], x)

    def _feed_forward(self, block: FeedForward, x: ir.Value) -> ir.Value:
        op, inner = self.op, self.dense(block.up, x)
        if block.activation == "relu":
            inner = op("Relu", inner)
        elif block.activation in ("silu", "swish"):
            inner = op("QuickGelu", inner, domain=CONTRIB, alpha=1.0)
        else:
            inner = op("Gelu" if block.activation == "gelu" else "FastGelu", inner, domain=CONTRIB)
        if block.gate:
            inner = op("Mul", inner, self.dense(block.gate, x))
        return self.dense(block.down, self._drop(inner, len(block.up.weight), block.dropout))

    def _norm(self, norm: Norm | None, x: ir.Value) -> ir.Value:
        if norm is None:
            return x
        if norm.shift is None:
            return self.op("SimplifiedLayerNormalization", x, norm.gain, epsilon=norm.epsilon, axis=-1)
        return self.op("LayerNormalization", x, norm.gain, norm.shift, epsilon=norm.epsilon)

    def _in_slots(
        self, dense: Dense, x: ir.Value, slots: str, norm: Norm | None = None, turn: bool = False
    ) -> ir.Value:
        """Project the tokens, and lay their heads out as the input `slots` says. `turn` applies rotary positions."""
        op, width = self.op, self._parts.head_width
        heads = self._norm(norm, op("Reshape", self.dense(dense, x), [-1, width]))
        if turn and self._stack.rotary:
            sequence = op("Reshape", heads, [1, -1, len(dense.weight)])
            # The tables hold one row for each token, so the tokens' positions in them count from 0.
            heads = op("Reshape", op("RotaryEmbedding", sequence, [0], *self._rotation, domain=CONTRIB), [-1, width])
        return op("Gather", heads, self.input(slots, 3))

    @cached_property
    def _rotation(self) -> list[ir.Value]:
        op, rotary = self.op, self._stack.rotary
        assert rotary is not None
        positions = op("Unsqueeze", op("Cast", self.input("positions", 1), to=ir.DataType.FLOAT), [1])
        angles = op("Mul", positions, rotary.frequencies)
        return [op("Mul", op(function, angles), np.float32(rotary.scale)) for function in ("Cos", "Sin")]

    def _queries(self, attention: Attention, x: ir.Value) -> ir.Value:
        return self._in_slots(attention.query, x, "query_slots", attention.query_norm, turn=True)

    def _keys_and_values(self, attention: Attention, x: ir.Value) -> list[ir.Value]:
        keys = self._in_slots(attention.key, x, "key_slots", attention.key_norm, turn=True)
        return [keys, self._in_slots(attention.value, x, "key_slots")]

    def _scores(self, attention: Attention, queries: ir.Value, keys: ir.Value) -> ir.Value:
        return self.op("FusedMatMul", queries, keys, domain=CONTRIB, transB=1, alpha=float(attention.scale))

    def _weights(self, scores: ir.Value, bias: ir.Value) -> ir.Value:
        """Return the attention weights: [rows, heads, slots, keys]."""
        by_head = self.op("Reshape", scores, [0, self._parts.heads, -1, 0])
        return self.op("Softmax", self.op("Add", by_head, bias), axis=-1)

    def _weighted(self, weights: ir.Value, values: ir.Value) -> ir.Value:
        return self.op("MatMul", self.op("Reshape", weights, [0, self._parts.key_heads, -1, 0]), values)

    def _mixed(self, attention: Attention, attended: ir.Value) -> ir.Value:
        op = self.op
        heads = op("Gather", op("Reshape", attended, [-1, self._parts.head_width]), self.input("token_slots", 2))
        return self.dense(attention.mix, op("Reshape", heads, [0, -1]))

    def _hidden_where(self, visible: str) -> ir.Value:
        return self.op("Where", self.input(visible, 4, ir.DataType.BOOL), np.float32(0), MASKED_SCORE)

    @cached_property
    def _own_bias(self) -> ir.Value:
        """What every layer adds to the scores of its self-attention."""
        op, bias, table = self.op, self._hidden_where("visible"), self._stack.distance_bias
        if table is None:
            return bias
        reach, keys = len(table) // 2, self.input("key_positions", 2)
        # An encoder's rows all have the same positions.
        queries = keys if self._stack is self._parts.encoder else self.input("query_positions", 2)
        distances = op("Sub", op("Unsqueeze", keys, [1]), op("Unsqueeze", queries, [2]))
        places = op("Clip", op("Add", distances, reach), 0, 2 * reach)
        return op("Add", bias, op("Transpose", op("Gather", table.T, places, axis=1), perm=[1, 0, 2, 3]))

    def _drop(self, x: ir.Value, width: int, rate: float) -> ir.Value:
        if not (self._masks and rate):
            return x
        op, read = self.op, self._read
        if (width, read) not in self._token_places:
            inputs = self.input("token_rows", 1), self.input("positions", 1)
            rows, positions = (value if read is None else op("Gather", value, read) for value in inputs)
            self._token_places[width, read] = self._masks.of_tokens(rows, positions, width)
        mask = self._masks.mask(self._token_places[width, read], rate)
        return op("Mul", x, op("Slice", mask, [0], [width], [-1]) if width % CHUNK else mask)

    def _attention_places(self, keys: ir.Value) -> Places:
        """`keys` is a tensor whose last axis has as many places as the keys have positions."""
        assert self._masks is not None
        count = self.op("Squeeze", self.op("Shape", keys, start=-1))
        return self._masks.of_attention(self.input("query_positions", 2), self._parts.heads, count)

    def _weights_on_prompt(
        self, attention: Attention, scores: ir.Value, bias: ir.Value, places: Callable[[], Places]
    ) -> ir.Value:
        """Return the weights, after dropout, on keys whose slots are their positions, as an encoder's are."""
        op, weights = self.op, self._weights(scores, bias)
        if not (self._masks and attention.dropout):
            return weights
        mask = self._masks.mask(places(), attention.dropout)
        return op("Mul", weights, op("Slice", mask, [0], op("Shape", weights, start=-1), [-1]))


class EncoderGraph(StackGraph):
    """Gives the states that the decoder attends to: [rows, 1, slots, width]."""

    def build(self) -> ir.Model:
        x = self._embedded()
        for layer in self._stack.layers:
            x = self._block(layer, 0, x, partial(self._self_attention, layer.attention))
            x = self._block(layer, 1, x, partial(self._feed_forward, layer.feed_forward))
        self.output(ENCODER_STATES, self.op("Gather", self._final(x), self.input("slot_tokens", 3)), 4)
        return self.builder.finish()

    @cached_property
    def _places(self) -> Places:
        return self._attention_places(self.input("key_positions", 2))

    def _self_attention(self, attention: Attention, x: ir.Value) -> ir.Value:
        queries, (keys, values) = self._queries(attention, x), self._keys_and_values(attention, x)
        scores = self._scores(attention, queries, keys)
        weights = self._weights_on_prompt(attention, scores, self._own_bias, lambda: self._places)
        return self._mixed(attention, self._weighted(weights, values))


class DecoderGraph(StackGraph):
    """Gives the final and the middle states of the tokens that are read, and the grown tail of the cache."""

    def build(self) -> ir.Model:
        op, layers, read = self.op, self._stack.layers, self.input("read", 1)
        self._grown: list[ir.Value] = []
        middle = x = self._embedded()
        for number, layer in enumerate(layers):
            x = self._block(layer, 0, x, partial(self._self_attention, layer.attention, number))
            if layer.cross_attention:
                x = self._block(layer, 1, x, partial(self._cross_attention, layer.cross_attention))
            if number == 2 * len(layers) // 3:
                middle = op("LayerNormalization", op("Gather", x, read), np.ones(self._width, np.float32))
            if layer is layers[-1]:
                x, self._read = op("Gather", x, read), read
            x = self._block(layer, -1, x, partial(self._feed_forward, layer.feed_forward))
        self.outputs(("final_states", "middle_states"), (self._final(x), middle), 2)
        self.outputs(cache_names("grown", len(layers)), self._grown, 4)
        return self.builder.finish()

    def _cache(self, part: str, layer: int) -> list[ir.Value]:
        return [self.input(name, 4, ir.DataType.FLOAT) for name in cache_names(part, layer + 1)[-2:]]

    def _self_attention(self, attention: Attention, layer: int, x: ir.Value) -> ir.Value:
        op, queries = self.op, self._queries(attention, x)
        pairs = zip(self._cache("tail", layer), self._keys_and_values(attention, x), strict=True)
        keys, values = (op("Concat", old, new, axis=2) for old, new in pairs)
        self._grown += [keys, values]
        scores = self._scores(attention, queries, keys)
        if self._parts.encoder:
            weights = self._dropped(attention, self._weights(scores, self._own_bias))
            return self._mixed(attention, self._weighted(weights, values))
        # Joining the scores takes far less than joining the context's keys and values to the tail's would.
        context_keys, context_values = self._cache("context", layer)
        scores = op("Concat", self._scores(attention, queries, context_keys), scores, axis=-1)
        on_context, on_tail = self.builder.multi(
            "Split", 2, self._weights(scores, self._own_bias), self._sizes, axis=-1
        )
        from_tail = self._weighted(self._dropped(attention, on_tail), values)
        return self._mixed(attention, op("Add", self._weighted(on_context, context_values), from_tail))

    @cached_property
    def _sizes(self) -> ir.Value:
        op, context = self.op, self._cache("context", 0)[0]
        return op("Concat", op("Shape", context, start=2, end=3), op("Shape", self._grown[0], start=2, end=3), axis=0)

    def _dropped(self, attention: Attention, weights: ir.Value) -> ir.Value:
        """Requires that the call holds whole sequences, as a dropout pass does. No position then exceeds the slots."""
        if not (self._masks and attention.dropout):
            return weights
        places, key_positions = self._own_places
        mask = self._masks.mask(places, attention.dropout)
        return self.op("Mul", weights, self.op("GatherElements", mask, key_positions, axis=3))

    @cached_property
    def _own_places(self) -> tuple[Places, ir.Value]:
        op, positions = self.op, self.input("key_positions", 2)
        slots = op("Shape", self.input("query_positions", 2), start=1)
        shape = op("Concat", [1, self._parts.heads], slots, [1], axis=0)
        return self._attention_places(positions), op("Expand", op("Unsqueeze", positions, [1, 2]), shape)

    def _cross_attention(self, attention: Attention, x: ir.Value) -> ir.Value:
        """Attention to the encoder's states themselves, so that no layer's keys and values are made or kept.

        q·(Ws) is (Wᵀq)·s, and Σ p(Ws + b) is W(Σ ps) + b Σ p. The softmax does not see the key's bias. This is less
        work until as many tokens are decoded as a head is wide, and all the layers read the same one table.
        """
        op, states, heads = self.op, self.input(ENCODER_STATES, 4, ir.DataType.FLOAT), self._parts.heads
        width, token_slots = attention.key.weight.shape[1], self.input("token_slots", 2)
        queries = op("Reshape", self.dense(attention.query, x), [0, heads, -1])
        queries = op("Reshape", self._each_head(queries, attention.key, transposed=False), [-1, width])
        queries = op("Reshape", op("Gather", queries, self.input("query_slots", 3)), [0, 1, -1, width])
        scores = self._scores(attention, queries, states)
        weights = self._weights_on_prompt(attention, scores, self._context_bias, lambda: self._context_places)
        attended = op("Reshape", op("MatMul", op("Reshape", weights, [0, 1, -1, 0]), states), [-1, width])
        values = self._each_head(op("Gather", attended, token_slots), attention.value, transposed=True)
        if (bias := attention.value.bias) is not None:
            totals = op("Gather", op("Reshape", op("ReduceSum", weights, [3]), [-1, 1]), token_slots)
            values = op("Add", values, op("Mul", totals, bias.reshape(heads, -1)))
        return self.dense(attention.mix, op("Reshape", values, [0, -1]))

    def _each_head(self, x: ir.Value, dense: Dense, transposed: bool) -> ir.Value:
        """Multiply [tokens, heads, n] by each head's rows of a weight, or by their transpose."""
        op, weight = self.op, dense.weight.reshape(self._parts.heads, self._parts.head_width, -1)
        product = op("FusedMatMul", op("Transpose", x, perm=[1, 0, 2]), weight, domain=CONTRIB, transB=int(transposed))
        return op("Transpose", product, perm=[1, 0, 2])

    @cached_property
    def _context_bias(self) -> ir.Value:
        return self._hidden_where("context_visible")

    @cached_property
    def _context_places(self) -> Places:
        return self._attention_places(self._context_bias)
