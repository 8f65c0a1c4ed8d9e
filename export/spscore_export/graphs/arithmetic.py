"""How a tuned graph multiplies by its weights: in fp32, fp16 or int8."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
import torch
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB, Builder, Operand
from spscore_export.int8.quantised import Quantised


class Fp32:
    dtype = ir.DataType.FLOAT

    def __init__(self, builder: Builder) -> None:
        self._op = builder.op

    def weights(self, array: Floats32 | ir.Value) -> Operand:
        return array

    def product(self, linears: Sequence[nn.Linear], x: ir.Value) -> tuple[ir.Value, Operand]:
        """Return `x` times the layers' weights side by side, and the bias that is still to be added."""
        weight, bias = joined(linears)
        return self._op("MatMul", x, self.weights(weight)), self.weights(bias)


class Fp16(Fp32):
    dtype = ir.DataType.FLOAT16

    def weights(self, array: Floats32 | ir.Value) -> Operand:
        # ONNX Runtime folds the cast when it loads the graph, so the bundle stores no second copy.
        return self._op("Cast", array, to=self.dtype)


class Int8(Fp32):
    """Each token has a scale of its own, so that no row's numbers depend on another's."""

    def __init__(self, builder: Builder, quantised: Mapping[nn.Linear, Quantised]) -> None:
        super().__init__(builder)
        self._quantised = quantised

    def product(self, linears: Sequence[nn.Linear], x: ir.Value) -> tuple[ir.Value, Operand]:
        layer, op = self._quantised.get(linears[0]), self._op
        if layer is None:
            return super().product(linears, x)
        rows = op("Flatten", x, axis=2)
        if layer.centre is None:
            reach = op("ReduceMax", rows, [1])
        else:
            rows = op("Mul", op("Sub", rows, layer.centre), layer.gain)
            reach = op("ReduceMax", op("Abs", rows), [1])
        step = op("Max", op("Div", reach, np.float32(255 - layer.zero)), np.float32(layer.least_step))
        steps, zero = op("Squeeze", step, [1]), np.array(layer.zero, np.uint8)
        codes = op("QuantizeLinear", rows, steps, op("Expand", zero, op("Shape", steps)), axis=0)
        product = op("MatMulIntegerToFloat", codes, layer.codes, step, layer.steps, zero, domain=CONTRIB)
        return op("Reshape", product, op("Concat", op("Shape", x, end=2), [-1], axis=0)), layer.bias


def joined(linears: Sequence[nn.Linear]) -> tuple[Floats32, Floats32]:
    """Return the layers' weights side by side as [inputs, outputs], and their biases."""
    weight = np.hstack([array_of(linear.weight).T for linear in linears])
    return weight, np.concatenate([array_of(linear.bias) for linear in linears])


def array_of(parameter: torch.Tensor) -> Floats32:
    return parameter.detach().numpy()
