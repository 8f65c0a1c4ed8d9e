"""ModernBERT's attention: rotary positions, and in most layers a window around each token."""

import math

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import CONTRIB, Operand
from spscore.engine.keys import CHUNK
from spscore_export.architectures.description import Description, Layer, RotaryPositions
from spscore_export.graphs.attention.plain import FusedAttention
from spscore_export.graphs.writer import MASKED_SCORE, Writer


class Windows:
    """Which tokens each block of a batch holds. Scores are [batch, heads, blocks, queries, keys].

    Local attention in time and memory that are linear in the length.

    The queries are cut into blocks, and each block meets only the keys that lie within reach of it. Blocks start where
    a dropout mask's chunks do, so that a block's mask is a part of the mask of the whole. A short input is one block.
    """

    def __init__(self, writer: Writer, heads: int, reach: int) -> None:
        op, tokens = writer.op, writer.tokens
        margin = math.ceil(reach / CHUNK) * CHUNK
        key_count, last = op("Min", tokens, CHUNK + 2 * margin), op("Sub", tokens, 1)
        query_count = op("Where", op("Equal", key_count, tokens), tokens, CHUNK)
        starts = op("Unsqueeze", op("Range", 0, tokens, query_count), [1])
        key_starts = op("Max", op("Sub", starts, margin), 0)
        keys = op("Add", key_starts, op("Range", 0, key_count, 1))

        self.queries = op("Min", op("Add", starts, op("Range", 0, query_count, 1)), last)
        """[blocks, queries]. The last block is filled up with the last token."""
        self.keys = op("Min", keys, last)
        """[blocks, keys], filled up in the same way."""
        down, across = op("Unsqueeze", self.queries, [2]), op("Unsqueeze", keys, [1])
        unseen = op("Or", op("Greater", op("Abs", op("Sub", down, across)), reach), op("Greater", across, last))
        dtype = writer.arithmetic.dtype
        self.score_bias = op("Mul", writer.cast(unseen, dtype), np.array(MASKED_SCORE, dtype.numpy()))
        if writer.score_bias is not None:
            padding = op("Gather", op("Squeeze", writer.score_bias, [2]), op("Unsqueeze", self.keys, [1]), axis=2)
            self.score_bias = op("Add", self.score_bias, padding)

        chunks = op("Div", op("Add", key_starts, op("Range", 0, key_count, CHUNK)), CHUNK)
        every_head = writer.builder.constant(np.arange(heads).reshape(-1, 1, 1, 1))
        self.coordinates = (every_head, down, op("Unsqueeze", chunks, [1]))
        """The head, the query and the chunk of keys that each chunk of the scores has in full attention."""


class RotaryAttention(FusedAttention):
    def __init__(self, writer: Writer, parts: Description) -> None:
        super().__init__(writer, parts)
        reaches = dict.fromkeys(layer.window for layer in parts.layers)
        self._windows = {reach: Windows(writer, parts.heads, reach) for reach in reaches if reach is not None}
        self._angles: dict[bytes, tuple[Operand, Operand]] = {}

    def of_every_token(self, layer: Layer, x: ir.Value) -> ir.Value:
        arithmetic = self._writer.arithmetic
        q, k, v = map(arithmetic.biased, arithmetic.parts(layer.projections, x, 3))
        q, k = self._rotated(layer, q), self._rotated(layer, k)
        self._writer.outputs_of[layer.projections[0]] = [(q, None), (k, None), (v, None)]
        if layer.window is None:
            return self._fused(layer, q, k, v)
        return self._in_windows(layer, self._windows[layer.window], q, k, v)

    def _rotated(self, layer: Layer, x: ir.Value, backwards: bool = False) -> ir.Value:
        positions, constant = layer.positions, self._writer.arithmetic.weights
        assert isinstance(positions, RotaryPositions)
        if (key := positions.frequencies.tobytes()) not in self._angles:
            # PyTorch rounds the angles to float32 too, which shows at far positions.
            angles = np.outer(np.arange(positions.length, dtype=np.float32), positions.frequencies).astype(np.float64)
            self._angles[key] = constant(np.cos(angles).astype(np.float32)), constant(np.sin(angles).astype(np.float32))
        cosines, sines = self._angles[key]
        sines = self._op("Neg", sines) if backwards else sines
        return self._op("RotaryEmbedding", x, [0], cosines, sines, domain=CONTRIB, num_heads=self._heads)

    def _in_windows(self, layer: Layer, windows: Windows, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        op, masks = self._op, self._writer.masks
        q = op("Gather", self._by_head(q), windows.queries, axis=2)
        k, v = (op("Gather", self._by_head(one), windows.keys, axis=2) for one in (k, v))
        weights = op("Softmax", op("Add", self._scores(layer, q, k), windows.score_bias), axis=-1)
        if masks:
            dtype = self._writer.arithmetic.dtype
            weights = masks.drop_part(weights, windows.coordinates, layer.attention_dropout, dtype)
        context = op("Transpose", op("MatMul", weights, v), perm=[0, 2, 3, 1, 4])
        tokens = op("Unsqueeze", self._writer.tokens, [0])
        return op("Slice", op("Reshape", context, [0, -1, self._width]), [0], tokens, [1])


class BandedRotaryAttention(RotaryAttention):
    """For CUDA, on short inputs. A window is a bias on the scores of full attention, which is one fused kernel.

    That takes time by the square of the length, where blocks take about ten times as many passes over memory.
    """

    def __init__(self, writer: Writer, parts: Description) -> None:
        super().__init__(writer, parts)
        op, dtype = writer.op, writer.arithmetic.dtype
        places = writer.cast(op("Range", 0, writer.tokens, 1), ir.DataType.FLOAT)
        distances = op("Abs", op("Sub", op("Reshape", places, [1, 1, -1, 1]), places))
        masked, seen = (np.array(score, dtype.numpy()) for score in (MASKED_SCORE, 0))
        self._bands = {
            reach: op("Where", op("Greater", distances, np.float32(reach)), masked, seen) for reach in self._windows
        }

    def _in_windows(self, layer: Layer, windows: Windows, q: ir.Value, k: ir.Value, v: ir.Value) -> ir.Value:
        if layer.window is None or not self._can_fuse(layer):
            return super()._in_windows(layer, windows, q, k, v)
        return self._one_operator(q, k, v, self._bands[layer.window])
