"""The backward pass of a tuned graph, from a gradient at its logits to the variance that dropout would cause.

Dropout of rate p multiplies each element of its input by a number of mean 1 and variance p / (1 − p). To first order, a
function of the logits therefore varies by the sum of (gradient × input)² × p / (1 − p) over the sites' elements.
No weight's gradient is computed, so each layer takes one product with each of its weights.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import nn

from spscore.engine.batching import GRADIENT_INPUT
from spscore.engine.builder import Builder
from spscore.engine.rewrites.order_of_sums import fix_order_of_sums
from spscore_export.architectures.description import Description, Layer, Rate
from spscore_export.graphs.arithmetic import Fp32, Product, array_of
from spscore_export.graphs.backward.attention import backward_attention
from spscore_export.graphs.backward.writer import BackwardWriter
from spscore_export.graphs.writer import Writer

FLOAT = ir.DataType.FLOAT
STEP = 1 / 1024
"""The step of the difference that gives an activation function's slope, which then errs by under 0.001."""
FP16_STEP = 1 / 4
"""fp16 needs a far longer step, and takes it both ways. The slope then errs by about 0.01."""
STRAIGHT_FROM = (-6, 6)
"""Outside this range an activation function is a straight line. Much further out, fp16 could not take a step."""


class BackwardGraph:
    """Its output is [batch, layers]: the variance from each layer's sites. The last includes the head's.

    The embeddings' dropout is not counted, which spares the lowest layer a quarter of its products.
    """

    def __init__(
        self, parts: Description, forward: Writer, arithmetic: Callable[[Builder], Fp32], activation: str
    ) -> None:
        self._parts, self._activation = parts, activation
        self._writer = writer = BackwardWriter(parts, forward)
        self._op = writer.op
        gradient = self._through_head(forward.head_inputs)
        if parts.final_norm:
            gradient = self._through_norm(parts.final_norm, gradient, FLOAT)
            writer.arithmetic = arithmetic(writer.builder)
        else:
            gradient = writer.change_to(arithmetic(writer.builder), gradient)
        if writer.score_bias is not None:
            writer.score_bias = self._converted(writer.score_bias, writer.arithmetic.dtype)
        self._attention, variances = backward_attention(writer, parts), []
        for layer in reversed(parts.layers):
            gradient = (self._norms_first if parts.final_norm else self._norms_last)(layer, gradient)
            variances.append(writer.take_variance())
        writer.output("variances", self._op("Concat", *reversed(variances), axis=1), "layers")
        self.model = writer.builder.finish()
        fix_order_of_sums(self.model.graph)
        # This removes all that lies below the lowest layer's attention weights.
        RemoveUnusedNodesPass()(self.model)
        for unused in [value for value in self.model.graph.inputs if not value.uses()]:
            self.model.graph.inputs.remove(unused)

    def _through_head(self, inputs: list[ir.Value]) -> ir.Value:
        """Return the gradient at the head's input, for the first token alone if the head reads no other."""
        op, writer, parts = self._op, self._writer, self._parts
        per_token = parts.head_reads_every_token and not parts.averages_tokens
        gradient = writer.builder.input(GRADIENT_INPUT, FLOAT, ["batch", *["tokens"] * per_token, "logits"])
        for step, x in reversed(list(zip(parts.head, map(writer.saved_value, inputs), strict=True))):
            if isinstance(step, nn.Linear):
                gradient = writer.arithmetic.backwards([step], gradient)
            elif isinstance(step, nn.Dropout):
                writer.site(op("Mul", gradient, x), step.p)
            elif isinstance(step, nn.LayerNorm):
                gradient = self._through_norm(step, gradient, FLOAT)
            else:
                rise, run = self._slope(step, (x, None), writer.activated(step, (x, None)))
                gradient = self._times(op("Mul", gradient, rise), 1 / run)
        gradient = gradient if per_token else op("Unsqueeze", gradient, [1])
        if not parts.averages_tokens:
            return gradient
        real = op("Unsqueeze", writer.cast(writer.attention_mask, FLOAT), [2])
        return op("Mul", gradient, op("Div", real, op("ReduceSum", real, [1])))

    def _norms_last(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        assert layer.mix_norm is not None
        dtype = self._writer.arithmetic.dtype
        gradient = self._through_norm(layer.down_norm, gradient, dtype)
        gradient = self._op("Add", gradient, self._through_feed_forward(layer, gradient))
        gradient = self._through_norm(layer.mix_norm, gradient, dtype)
        return self._op("Add", self._past_attention(layer, gradient, dtype), self._through_attention(layer, gradient))

    def _norms_first(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        """As in the forward graph, the sum that the blocks are added to stays in fp32."""
        dtype = self._writer.arithmetic.dtype
        inner = self._converted(self._through_feed_forward(layer, self._converted(gradient, dtype)), FLOAT)
        gradient = self._op("Add", gradient, self._through_norm(layer.down_norm, inner, FLOAT))
        inner = self._converted(self._through_attention(layer, self._converted(gradient, dtype)), FLOAT)
        inner = inner if layer.mix_norm is None else self._through_norm(layer.mix_norm, inner, FLOAT)
        return self._op("Add", self._past_attention(layer, gradient, FLOAT), inner)

    def _past_attention(self, layer: Layer, gradient: ir.Value, dtype: ir.DataType) -> ir.Value:
        """Return the gradient that takes the residual connection, for every token."""
        return gradient if self._parts.needs_every_token(layer) else self._writer.at_first_token(gradient, dtype)

    def _through_attention(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        gradient = self._through_dropped(layer.mix, layer.mix_dropout, gradient)
        if self._parts.needs_every_token(layer):
            return self._attention.to_every_token(layer, gradient)
        return self._attention.from_first_token(layer, gradient)

    def _through_feed_forward(self, layer: Layer, gradient: ir.Value) -> ir.Value:
        op, writer = self._op, self._writer
        gradient = self._through_dropped(layer.down, layer.down_dropout, gradient)
        product, *gates = writer.products_of(layer.up)
        rise, run = self._slope(self._activation, product, activated := writer.activation_of(layer))
        if not gates:
            # The narrow tensor is the cheaper one to divide.
            return self._times(writer.arithmetic.backwards([layer.up], op("Mul", gradient, rise)), 1 / run)
        gate, at_gate = writer.arithmetic.biased(gates[0]), op("Mul", gradient, activated)
        writer.site(op("Mul", at_gate, gate), layer.inner_dropout)
        at_product = op("Mul", op("Mul", gradient, gate), self._times(rise, 1 / run))
        return writer.arithmetic.backwards([layer.up], op("Concat", at_product, at_gate, axis=2), 2)

    def _through_dropped(self, linear: nn.Linear, rate: Rate, gradient: ir.Value) -> ir.Value:
        """Go back through dropout(linear(x))."""
        self._writer.site(self._op("Mul", gradient, *self._writer.output_parts(linear)), rate)
        return self._writer.arithmetic.backwards([linear], gradient)

    def _slope(self, activation: str, product: Product, output: ir.Value) -> tuple[ir.Value, float]:
        """Return the rise of an activation function whose `output` is known, and the run to divide it by.

        ONNX Runtime has no operator for GELU's slope, and its formula takes several times as long as a difference.
        """
        op, writer, dtype = self._op, self._writer, self._writer.arithmetic.dtype
        if activation == "relu":
            return writer.cast(op("Greater", output, np.zeros((), dtype.numpy())), dtype), 1
        if activation == "tanh":
            return op("Sub", np.ones((), dtype.numpy()), op("Mul", output, output)), 1
        if dtype == FLOAT:
            (x, bias), step = product, np.float32(STEP)
            ahead = (op("Add", x, step), None) if bias is None else (x, op("Add", bias, step))
            return op("Sub", writer.activated(activation, ahead), output), STEP
        x = op("Clip", writer.arithmetic.biased(product), *(np.array(bound, np.float16) for bound in STRAIGHT_FROM))
        sides = (op(sign, x, np.array(FP16_STEP, np.float16)) for sign in ("Add", "Sub"))
        return op("Sub", *(writer.activated(activation, (side, None)) for side in sides)), 2 * FP16_STEP

    def _through_norm(self, norm: nn.LayerNorm, gradient: ir.Value, dtype: ir.DataType) -> ir.Value:
        op, writer, gain = self._op, self._writer, array_of(norm.weight).astype(dtype.numpy())
        x, ones = writer.input_of(norm, dtype), np.ones_like(gain)
        normed, _, inverse_deviation = writer.builder.multi("LayerNormalization", 3, x, ones, epsilon=norm.eps)
        gradient = op("Mul", gradient, gain)
        along = op("Mul", normed, op("ReduceMean", op("Mul", gradient, normed), [-1]))
        centred = op("Sub", op("Sub", gradient, op("ReduceMean", gradient, [-1])), along)
        return op("Mul", centred, inverse_deviation if dtype == FLOAT else writer.cast(inverse_deviation, dtype))

    def _times(self, x: ir.Value, factor: float) -> ir.Value:
        return x if factor == 1 else self._op("Mul", x, np.array(factor, self._writer.arithmetic.dtype.numpy()))

    def _converted(self, x: ir.Value, to: ir.DataType) -> ir.Value:
        return x if self._writer.arithmetic.dtype == FLOAT else self._writer.cast(x, to)
