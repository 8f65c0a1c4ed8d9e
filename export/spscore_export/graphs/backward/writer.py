"""A backward graph as it is being written: the values that it takes from the forward graph, and its dropout sites."""

from functools import cached_property, partial, reduce

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.engine.builder import CONTRIB, Operand, is_weight, producer_of
from spscore_export.architectures.description import Description, Layer, Rate
from spscore_export.graphs.arithmetic import Product
from spscore_export.graphs.writer import Writer

ASSUMED_RATE = 0.1


def assumed_rate(parts: Description) -> float | None:
    """Return the rate that every site is taken to have, if the model's layers have no dropout of their own."""
    return None if any(layer.has_dropout for layer in parts.layers) else ASSUMED_RATE


class BackwardWriter(Writer):
    """Each value of the forward graph that it reads becomes an input of the same name."""

    def __init__(self, parts: Description, forward: Writer) -> None:
        super().__init__(None, forward.padded, prefix="backward")
        self._forward, self._assumed_rate = forward, assumed_rate(parts)
        self._saved: dict[ir.Value, ir.Value] = {}
        self._variances: list[ir.Value] = []

    def saved(self, operand: Operand, dtype: ir.DataType | None = None) -> Operand:
        """Return an operand of the forward graph. Unless `dtype` is given, its type is the arithmetic's."""
        if not isinstance(operand, ir.Value):
            return None if operand is None else self.arithmetic.weights(np.asarray(operand))
        if is_weight(operand):
            cast = producer_of(operand, "Cast")
            assert cast is not None
            assert cast.inputs[0] is not None
            return self.arithmetic.weights(np.asarray(cast.inputs[0].const_value))
        return self.saved_value(operand, dtype)

    def saved_value(self, value: ir.Value, dtype: ir.DataType | None = None) -> ir.Value:
        if value in self._saved:
            return self._saved[value]
        reshaping = producer_of(value, "Reshape")
        if reshaping and (flat := producer_of(reshaping.inputs[0], "MatMulIntegerToFloat")):
            # The forward graph would have to copy a reshaped value to give it as an output.
            shape = self.op("Concat", self.op("Shape", self.ids), [-1], axis=0)
            self._saved[value] = self.op("Reshape", self.saved_value(flat.outputs[0]), shape)
        else:
            self._saved[value] = ir.val(value.name, dtype or self.arithmetic.dtype)
            self.builder.graph.inputs.append(self._saved[value])
        return self._saved[value]

    def activation_of(self, layer: Layer) -> ir.Value:
        return self.saved_value(self._forward.activations[layer.up])

    def attention_weights_of(self, layer: Layer) -> ir.Value | None:
        weights = self._forward.attention_weights.get(layer.projections[0])
        return weights and self.saved_value(weights)

    def input_of(self, module: nn.Module, dtype: ir.DataType | None = None) -> ir.Value:
        first, *others = (self.saved(term, dtype) for term in self._forward.inputs_of[module])
        assert isinstance(first, ir.Value)
        return reduce(partial(self.op, "Add"), others, first)

    def products_of(self, linear: nn.Linear) -> list[Product]:
        return [(self.saved_value(value), self.saved(bias)) for value, bias in self._forward.outputs_of[linear]]

    def output_parts(self, linear: nn.Linear) -> list[ir.Value]:
        return list(map(self.arithmetic.biased, self.products_of(linear)))

    def site(self, effects: ir.Value, rate: Rate) -> None:
        """Count a dropout site. `effects` is its input times the gradient there."""
        if rate is None or not (rate := self._assumed_rate or rate):
            return
        if self.arithmetic.dtype != ir.DataType.FLOAT:
            effects = self.cast(effects, ir.DataType.FLOAT)
        # This product is several times as fast as ReduceSumSquare, and rounds less.
        row = self.op("Reshape", effects, [0, 1, -1])
        squares = self.op("Flatten", self.op("FusedMatMul", row, row, domain=CONTRIB, transB=1))
        self._variances.append(self.op("Mul", squares, np.float32(rate / (1 - rate))))

    def take_variance(self) -> ir.Value:
        """Return [batch, 1]: the variance from the sites that were counted since the last call."""
        variances, self._variances = self._variances, []
        return self.op("Sum", self._nothing, *variances)

    def at_first_token(self, gradient: ir.Value, dtype: ir.DataType | None = None) -> ir.Value:
        """Widen [batch, 1, width] to every token, with zeros."""
        is_first = self.op("Equal", self.op("Range", 0, self.tokens, 1), 0)
        return self.op("Mul", gradient, self.op("Unsqueeze", self.cast(is_first, dtype or self.arithmetic.dtype), [1]))

    @cached_property
    def _nothing(self) -> ir.Value:
        return self.op("ConstantOfShape", self.op("Concat", self.op("Shape", self.ids, end=1), [1], axis=0))
