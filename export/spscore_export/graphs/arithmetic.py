"""How a tuned graph multiplies by its weights: in fp32, fp16 or int8."""

from collections.abc import Collection, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import onnx_ir as ir
import torch
from torch import nn

from spscore.arrays import Floats32
from spscore.engine.builder import CONTRIB, Builder, Operand
from spscore.tasks.probabilities import one_hot
from spscore_export.int8.quantised import Quantised

Product = tuple[ir.Value, Operand]
"""An input times a layer's weights, and the bias that is still to be added, if there is one."""

GRADIENT_ZERO = 64
"""A gradient takes 7 bits. The weights keep to `PAIR_LIMIT` only along their inputs, so 8 could saturate."""
LEAST_GRADIENT_STEP = 1e-20
_JOINED: WeakKeyDictionary[nn.Module, dict[tuple[nn.Module, ...], tuple[Floats32, Floats32]]] = WeakKeyDictionary()
BLOCK = 64
"""In a product by blocks, so many inputs share a scale. A few channels can be thousands of times the rest."""
IN_8_BITS = 4
"""The accuracy level at which MatMulNBits rounds each block of each token's inputs too."""


class Fp32:
    dtype = ir.DataType.FLOAT

    def __init__(self, builder: Builder) -> None:
        self._op = builder.op

    def weights(self, array: Floats32 | ir.Value) -> Operand:
        return array

    def product(self, linears: Sequence[nn.Linear], x: ir.Value) -> Product:
        """Multiply `x` by the layers' weights side by side."""
        weight, bias = joined(linears)
        return self._op("MatMul", x, self.weights(weight)), self._bias(linears, bias)

    def parts(self, linears: Sequence[nn.Linear], x: ir.Value, count: int) -> list[Product]:
        """Return `product` in equal parts. Splitting its output would cost one more pass over memory."""
        return [self.unrounded_part(linears, x, number, count) for number in range(count)]

    def unrounded_part(self, linears: Sequence[nn.Linear], x: ir.Value, number: int, count: int) -> Product:
        """Return one of `parts`, but never in 8 bits."""
        weight, bias = joined(linears)
        product = self._op("MatMul", x, self.weights(self.part_of(weight, number, count)))
        return product, self._bias(linears, bias.reshape(count, -1)[number])

    def part_of(self, weight: Floats32, number: int, count: int) -> ir.Value:
        """A part is taken from the joined weights as the graph loads, so that the bundle stores no second copy."""
        return self._op("Gather", weight.reshape(len(weight), count, -1), number, axis=1)

    def backwards(self, linears: Sequence[nn.Linear], gradient: ir.Value, count: int = 1) -> ir.Value:
        """Return the gradient at the input of `product`, or of its `count` `parts`, from that at their outputs."""
        return self._op("FusedMatMul", gradient, self.weights(joined(linears)[0]), domain=CONTRIB, transB=1)

    def biased(self, product: Product) -> ir.Value:
        return product[0] if product[1] is None else self._op("Add", *product)

    def _bias(self, linears: Sequence[nn.Linear], bias: Floats32) -> Operand:
        return None if linears[0].bias is None else self.weights(bias)


class Fp16(Fp32):
    dtype = ir.DataType.FLOAT16

    def weights(self, array: Floats32 | ir.Value) -> Operand:
        # ONNX Runtime folds the cast when it loads the graph, so the bundle stores no second copy.
        return self._op("Cast", array, to=self.dtype)


class Int8(Fp32):
    """Each token has a scale of its own, so that no row's numbers depend on another's."""

    def __init__(
        self, builder: Builder, quantised: Mapping[nn.Linear, Quantised], by_blocks: Collection[nn.Linear] = ()
    ) -> None:
        """`by_blocks` are the layers that see one token of each row. Their time goes to reading their weights."""
        super().__init__(builder)
        self._builder, self._quantised, self._by_blocks = builder, quantised, by_blocks

    def product(self, linears: Sequence[nn.Linear], x: ir.Value) -> Product:
        if linears[0] in self._by_blocks:
            weight, bias = joined(linears)
            return product_by_blocks(self._builder, weight.T, x), self._bias(linears, bias)
        return self.parts(linears, x, 1)[0] if linears[0] in self._quantised else super().product(linears, x)

    def parts(self, linears: Sequence[nn.Linear], x: ir.Value, count: int) -> list[Product]:
        layer, op = self._quantised.get(linears[0]), self._op
        if layer is None:
            return super().parts(linears, x, count)
        zero, shape = np.array(layer.zero, np.uint8), op("Concat", op("Shape", x, end=2), [-1], axis=0)
        codes, step = self._rounded(layer, op("Flatten", x, axis=2))
        outliers = op("Gather", x, layer.outliers, axis=2)
        products: list[Product] = []
        for columns in np.split(np.arange(len(layer.bias)), count):
            weight, steps = layer.codes[:, columns], layer.steps[columns]
            product = op("Reshape", op("MatMulIntegerToFloat", codes, weight, step, steps, zero, domain=CONTRIB), shape)
            if len(layer.outliers):
                product = op("Add", product, op("MatMul", outliers, layer.outlier_weight[:, columns]))
            products.append((product, layer.bias[columns]))
        return products

    def backwards(self, linears: Sequence[nn.Linear], gradient: ir.Value, count: int = 1) -> ir.Value:
        layer, op = self._quantised.get(linears[0]), self._op
        if layer is None:
            return super().backwards(linears, gradient)
        # The codes are turned as the graph loads, so the bundle stores no second copy.
        weight = op("Transpose", op("Concat", *np.hsplit(layer.codes, count), axis=1))
        rows, zero = op("Mul", op("Flatten", gradient, axis=2), layer.steps), np.array(GRADIENT_ZERO, np.uint8)
        codes, step = self._codes(rows, GRADIENT_ZERO, GRADIENT_ZERO - 1, LEAST_GRADIENT_STEP, signed=True)
        product = op("MatMulIntegerToFloat", codes, weight, step, layer.gain, zero, domain=CONTRIB)
        product = op("Reshape", product, op("Concat", op("Shape", gradient, end=2), [-1], axis=0))
        if not len(layer.outliers):
            return product
        at_outliers = op("FusedMatMul", gradient, layer.outlier_weight, domain=CONTRIB, transB=1)
        return op(
            "Add", product, op("MatMul", at_outliers, one_hot(layer.outliers, len(layer.gain)).astype(np.float32))
        )

    def _rounded(self, layer: Quantised, rows: ir.Value) -> tuple[ir.Value, ir.Value]:
        op = self._op
        if layer.centre is not None:
            # This is (rows − centre) × gain, in one pass over memory.
            no_shift, unit_variance = np.zeros_like(layer.gain), np.ones_like(layer.gain)
            rows = op("BatchNormalization", rows, layer.gain, no_shift, layer.centre, unit_variance, epsilon=0.0)
        elif (layer.gain != 1).any():
            rows = op("Mul", rows, layer.gain)
        return self._codes(rows, layer.zero, 255 - layer.zero, layer.least_step, signed=layer.centre is not None)

    def _codes(
        self, rows: ir.Value, zero: int, reach: int, least_step: float, signed: bool
    ) -> tuple[ir.Value, ir.Value]:
        """Return the codes of [tokens, channels], within `reach` of `zero`, and each token's step as [tokens, 1]."""
        op, largest_code = self._op, np.float32(reach)
        needed = [op("Div", op("ReduceMax", rows, [1]), largest_code)]
        if signed:
            needed.append(op("Div", op("ReduceMin", rows, [1]), -largest_code))
        step = op("Max", *needed, np.float32(least_step))
        steps = op("Squeeze", step, [1])
        zeros = op("Expand", np.array(zero, np.uint8), op("Shape", steps))
        return op("QuantizeLinear", rows, steps, zeros, axis=0), step


def product_by_blocks(builder: Builder, weight: Floats32, x: ir.Value) -> ir.Value:
    """Multiply by [outputs, inputs] in 8 bits, with a scale for each block of inputs. It needs no sample of `x`."""
    outputs, inputs = weight.shape
    blocks = np.pad(weight, [(0, 0), (0, -inputs % BLOCK)]).reshape(outputs, -1, BLOCK)
    steps = np.maximum(np.abs(blocks).max(axis=-1, keepdims=True), 1e-20) / np.float32(127)
    codes = (np.rint(blocks / steps) + 128).astype(np.uint8)
    shape = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": IN_8_BITS}
    return builder.op("MatMulNBits", x, codes, steps.ravel(), domain=CONTRIB, **shape)


def joined(linears: Sequence[nn.Linear]) -> tuple[Floats32, Floats32]:
    """Return the layers' weights side by side as [inputs, outputs], and their biases, which are 0 if they have none.

    Each call gives the same arrays, which a dozen graphs would otherwise transpose and hash anew. Do not change them.
    """
    known, others = _JOINED.setdefault(linears[0], {}), tuple(linears[1:])
    if others not in known:
        known[others] = _side_by_side(linears)
    return known[others]


def _side_by_side(linears: Sequence[nn.Linear]) -> tuple[Floats32, Floats32]:
    # GPT-2's Conv1D is a linear layer whose weight is stored the other way round.
    parts = [array_of(one.weight.T if isinstance(one, nn.Linear) else one.weight) for one in linears]
    weight = np.concatenate(parts, 1, np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), parts[0].dtype))
    if linears[0].bias is None:
        return weight, np.zeros(weight.shape[1], np.float32)
    return weight, np.concatenate([array_of(linear.bias) for linear in linears])


def array_of(parameter: torch.Tensor) -> Floats32:
    return parameter.detach().numpy()
