"""The backward pass of each kind of attention.

Where the forward graph's operator cannot give its weights, they are computed again from the queries and keys.
"""

from collections.abc import Sequence

import onnx_ir as ir

from spscore.engine.builder import CONTRIB
from spscore_export.architectures.description import Description, Layer, RelativePositions, RotaryPositions
from spscore_export.graphs.arithmetic import array_of
from spscore_export.graphs.attention.plain import Attention
from spscore_export.graphs.attention.relative import RelativeAttention
from spscore_export.graphs.attention.rotary import BandedRotaryAttention
from spscore_export.graphs.backward.writer import BackwardWriter
from spscore_export.graphs.masks import TOKENS


class BackwardAttention(Attention):
    """Each method takes the gradient at the heads' outputs, and returns that at the attention's input."""

    _writer: BackwardWriter

    def to_every_token(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        op, writer, gradient = self._op, self._writer, self._by_head(gradient)
        parts = writer.output_parts(layer.projections[0])
        q, k, v = self._split_by_head(parts[0]) if len(parts) == 1 else map(self._by_head, parts)
        weights = writer.attention_weights_of(layer) or self._weights(layer, self._scores(layer, q, k), TOKENS)
        at_scores = self._through_softmax(layer, weights, self._dot(gradient, v, 1.0))
        at_values = self._side_by_side(self._weighted(weights, gradient, 1.0, transposed=True))
        all_three = op("Concat", *self._through_scores(layer, at_scores, q, k), at_values, axis=2)
        return writer.arithmetic.backwards(layer.projections, all_three, len(parts))

    def from_first_token(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        """The reverse of `of_first_token`, which likewise never projects the other tokens."""
        op, writer = self._op, self._writer
        if layer.positions is not None:
            return self.to_every_token(layer, writer.at_first_token(gradient))
        to_query, to_key, to_value = layer.projections
        x, gradient = writer.input_of(to_key), op("Reshape", gradient, [0, self._heads, self._head_width])
        query, weights = self._first_weights(layer, x, *writer.output_parts(to_query))
        at_means = self._each_head(gradient, self._weight_by_head(to_value).swapaxes(1, 2), backwards=True)
        bias = writer.arithmetic.weights(array_of(to_value.bias).reshape(self._heads, -1))
        at_weights = op("Add", self._dot(at_means, x, 1.0), op("ReduceSum", op("Mul", gradient, bias), [2]))
        at_scores = self._through_softmax(layer, weights, at_weights)

        at_query = self._each_head(
            self._weighted(at_scores, x, self._scale), self._weight_by_head(to_key), backwards=True
        )
        as_query = writer.arithmetic.backwards([to_query], op("Reshape", at_query, [0, 1, self._width]))
        as_key = self._weighted(at_scores, query, self._scale, transposed=True)
        as_value = self._weighted(weights, at_means, 1.0, transposed=True)
        return op("Sum", writer.at_first_token(as_query), as_key, as_value)

    def _through_softmax(self, layer: Layer, weights: ir.Value, at_weights: ir.Value) -> ir.Value:
        op = self._op
        effects = op("Mul", weights, at_weights)
        self._writer.site(effects, layer.attention_dropout)
        return op("Sub", effects, op("Mul", weights, op("ReduceSum", effects, [-1])))

    def _through_scores(self, layer: Layer, at_scores: ir.Value, q: ir.Value, k: ir.Value) -> Sequence[ir.Value]:
        """Return the gradients at the queries and at the keys, as [batch, tokens, width]."""
        return list(map(self._side_by_side, self._through_dot(at_scores, q, k)))

    def _through_dot(self, at_scores: ir.Value, q: ir.Value, k: ir.Value) -> tuple[ir.Value, ir.Value]:
        return self._weighted(at_scores, k, self._scale), self._weighted(at_scores, q, self._scale, transposed=True)

    def _weighted(self, weights: ir.Value, vectors: ir.Value, scale: float, transposed: bool = False) -> ir.Value:
        """Return a sum of `vectors` for each row of `weights`, or for each column if `transposed`, times `scale`."""
        return self._op("FusedMatMul", weights, vectors, domain=CONTRIB, transA=int(transposed), alpha=scale)


class BackwardRelativeAttention(BackwardAttention, RelativeAttention):
    def _through_scores(self, layer: Layer, at_scores: ir.Value, q: ir.Value, k: ir.Value) -> Sequence[ir.Value]:
        op, (as_queries, as_keys) = self._op, self._projected_distances(layer)
        by_query, by_key = map(self._by_distance, (at_scores, op("Transpose", at_scores, perm=[0, 1, 3, 2])))
        further = self._weighted(by_query, as_keys, self._scale), self._weighted(by_key, as_queries, self._scale)
        pairs = zip(self._through_dot(at_scores, q, k), further, strict=True)
        return [self._side_by_side(op("Add", *pair)) for pair in pairs]

    def _by_distance(self, gradient: ir.Value) -> ir.Value:
        """Undo `_by_other_token`, with zeros for the entries that it left out."""
        op, tokens = self._op, self._op("Unsqueeze", self._writer.tokens, [0])
        start = op("Sub", tokens, 1)
        wider = op("Pad", gradient, op("Concat", [0] * 7, start, axis=0))
        flat = op("Pad", op("Reshape", wider, [0, 0, -1]), op("Concat", [0, 0], start, [0, 0, 1], axis=0))
        return op("Reshape", flat, op("Concat", [0, 0], tokens, [-1], axis=0))


class BackwardRotaryAttention(BackwardAttention, BandedRotaryAttention):
    """A window is a bias on the scores of full attention, so time and memory grow with the square of the length."""

    def _scores(self, layer: Layer, q: ir.Value, k: ir.Value) -> ir.Value:
        scores = super()._scores(layer, q, k)
        return scores if layer.window is None else self._op("Add", scores, self._bands[layer.window])

    def _through_scores(self, layer: Layer, at_scores: ir.Value, q: ir.Value, k: ir.Value) -> Sequence[ir.Value]:
        return [self._rotated(layer, one, backwards=True) for one in super()._through_scores(layer, at_scores, q, k)]


def backward_attention(writer: BackwardWriter, parts: Description) -> BackwardAttention:
    by_positions = {RelativePositions: BackwardRelativeAttention, RotaryPositions: BackwardRotaryAttention}
    kind: type = type(parts.layers[0].positions)
    return by_positions.get(kind, BackwardAttention)(writer, parts)
