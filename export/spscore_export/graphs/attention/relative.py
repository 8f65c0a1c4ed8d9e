"""DeBERTa's attention: each score has two more terms, in which the distance stands in for the key and for the query."""

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import Operand
from spscore_export.architectures.description import Description, Layer, RelativePositions
from spscore_export.graphs.arithmetic import joined
from spscore_export.graphs.attention.plain import Attention
from spscore_export.graphs.writer import Writer


class RelativeAttention(Attention):
    """A batch of T tokens has under 2T distances, so only those rows of the table are multiplied by its tokens."""

    def __init__(self, writer: Writer, parts: Description) -> None:
        super().__init__(writer, parts)
        positions, op, tokens = parts.layers[0].positions, writer.op, writer.tokens
        assert isinstance(positions, RelativePositions)
        self._positions, reach = positions, len(positions.rows) // 2
        rising = op("Range", op("Sub", 1, tokens), op("Add", tokens, 1), 1)
        places = (op(sign, reach, rising) for sign in ("Add", "Sub"))
        self._rising_rows, self._falling_rows = (
            op("Gather", positions.rows, op("Clip", place, 0, 2 * reach)) for place in places
        )

    def of_every_token(self, layer: Layer, x: ir.Value) -> ir.Value:
        arithmetic = self._writer.arithmetic
        parts = arithmetic.parts(layer.projections, x, 3)
        self._writer.outputs_of[layer.projections[0]] = parts
        return self._written_out(layer, *(self._by_head(arithmetic.biased(part)) for part in parts))

    @property
    def _scale(self) -> float:
        return float((3 * self._head_width) ** -0.5)

    def _scores(self, layer: Layer, q: ir.Value, k: ir.Value) -> ir.Value:
        op, scale = self._op, self._scale
        as_queries, as_keys = self._projected_distances(layer)
        by_query = self._by_other_token(self._dot(q, as_keys, scale))
        by_key = self._by_other_token(self._dot(k, as_queries, scale))
        return op("Add", op("Add", self._dot(q, k, scale), by_query), op("Transpose", by_key, perm=[0, 1, 3, 2]))

    def _projected_distances(self, layer: Layer) -> list[ir.Value]:
        """Return the rising distances as queries and the falling ones as keys: [1, heads, 2 × tokens, head width]."""
        op, masks, arithmetic, positions = self._op, self._writer.masks, self._writer.arithmetic, self._positions
        wanted = (self._rising_rows, self._falling_rows)
        if masks and positions.dropout:
            # PyTorch draws one mask for the whole batch.
            table = op("Identity", arithmetic.weights(positions.table))
            table = masks.drop(table, (self._width,), positions.dropout, "one_sample", arithmetic.dtype)
            projected = [
                arithmetic.biased(arithmetic.unrounded_part(layer.projections, op("Gather", table, rows), number, 3))
                for number, rows in enumerate(wanted)
            ]
        else:
            projected = [op("Gather", table, rows) for table, rows in zip(self._tables(layer), wanted, strict=True)]
        return [self._by_head(op("Unsqueeze", one, [0])) for one in projected]

    def _tables(self, layer: Layer) -> list[Operand]:
        """Without dropout, the whole table is projected once, at export. float64 keeps its bytes alike on any CPU."""
        weight, bias = joined(layer.projections[:2])
        both = (self._positions.table.astype(np.float64) @ weight + bias).astype(np.float32)
        return [self._writer.arithmetic.weights(half) for half in np.hsplit(both, 2)]

    def _by_other_token(self, scores: ir.Value) -> ir.Value:
        """From [batch, heads, T, 2T], return [batch, heads, T, T], whose entry (i, j) is entry (i, T − 1 − i + j).

        Read in rows that are one element shorter, each row starts one column further left. So no index is needed.
        """
        op, tokens = self._op, self._op("Unsqueeze", self._writer.tokens, [0])
        start, shorter = op("Sub", tokens, 1), op("Sub", op("Mul", tokens, 2), 1)
        flat = op("Slice", op("Reshape", scores, [0, 0, -1]), start, [-1], [2])
        return op("Slice", op("Reshape", flat, op("Concat", [0, 0], tokens, shorter, axis=0)), [0], tokens, [3])
