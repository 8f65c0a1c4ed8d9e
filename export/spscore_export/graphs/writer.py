"""A tuned graph as it is being written: its inputs, its masks, its arithmetic, and what it has computed so far."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.engine.builder import CONTRIB, Builder, Operand, token_input
from spscore_export.architectures.description import Rate
from spscore_export.graphs.arithmetic import Fp32, Product, array_of
from spscore_export.graphs.masks import Axis, MaskBuilder

MASKED_SCORE = -10000.0
"""Far enough down to vanish in a softmax, and finite in 16 bits."""
STANDARD_GELU = "standard_gelu"
"""GELU's tanh form as ONNX's own operator. With AVX-512, it and an Add take less time than FastGelu with a bias."""


class Writer:
    def __init__(self, mask_builder: type[MaskBuilder] | None, padded: bool, prefix: str = "spscore") -> None:
        """A graph that is not `padded` is only given batches whose rows are equally long."""
        self.builder = Builder.of_new_graph("tuned", prefix)
        self.op, self.padded = self.builder.op, padded
        self.ids, self.attention_mask = self.input("input_ids"), self.input("attention_mask")
        self.masks = mask_builder(self.builder) if mask_builder else None
        self.arithmetic = Fp32(self.builder)
        self.inputs_of: dict[nn.Module, tuple[Operand, ...]] = {}
        """For the backward graph, the terms whose sum is a module's input."""
        self.outputs_of: dict[nn.Linear, Sequence[Product]] = {}
        """For the backward graph, a layer's output in equal parts. Joined layers are listed under the first."""
        self.activations: dict[nn.Linear, ir.Value] = {}
        """For the backward graph, the activation function's output after a layer."""
        self.attention_weights: dict[nn.Linear, ir.Value] = {}
        """For the backward graph, the softmax that follows some joined projections, where the graph can give it."""
        self.head_inputs: list[ir.Value] = []
        """For the backward graph, the input of each step of the head."""
        self.score_bias: ir.Value | None = None
        """[batch, 1, 1, tokens]: what to add to attention's scores, so that no token attends to padding."""
        if padded:
            padding = self.op("Sub", np.array(1, np.float32), self.cast(self.attention_mask, ir.DataType.FLOAT))
            self.score_bias = self.op("Unsqueeze", self.op("Mul", padding, np.array(MASKED_SCORE, np.float32)), [1, 2])

    @cached_property
    def tokens(self) -> ir.Value:
        """The length of the batch's rows."""
        return self.op("Gather", self.op("Shape", self.ids), 1)

    @cached_property
    def lengths(self) -> ir.Value | None:
        """Each row's real tokens, as fused attention takes them. It is None in a graph without padding."""
        if not self.padded:
            return None
        return self.cast(self.op("ReduceSum", self.attention_mask, [1], keepdims=0), ir.DataType.INT32)

    def change_to(self, arithmetic: Fp32, x: ir.Value) -> ir.Value:
        """Use `arithmetic` for the nodes that follow, and return `x` in its type."""
        same = arithmetic.dtype == self.arithmetic.dtype
        self.arithmetic = arithmetic
        return x if same else self.cast(x, arithmetic.dtype)

    def linear(self, linear: nn.Linear, x: ir.Value) -> ir.Value:
        return self.linears([linear], x)

    def linears(self, linears: Sequence[nn.Linear], x: ir.Value) -> ir.Value:
        """Return the layers' outputs side by side."""
        output = self.arithmetic.biased(self.arithmetic.product(linears, x))
        self.outputs_of[linears[0]] = [(output, None)]
        return output

    def activated(self, activation: str, product: Product) -> ir.Value:
        if activation in ("relu", "tanh"):
            return self.op(activation.capitalize(), self.arithmetic.biased(product))
        if activation == STANDARD_GELU:
            return self.op("Gelu", self.arithmetic.biased(product), approximate="tanh")
        if activation != "gelu":
            return self.op("FastGelu", *product, domain=CONTRIB)
        return self.op("Gelu", product[0]) if product[1] is None else self.op("BiasGelu", *product, domain=CONTRIB)

    def norm(self, norm: nn.LayerNorm, x: ir.Value) -> ir.Value:
        self.inputs_of[norm] = (x,)
        shift = None if norm.bias is None else array_of(norm.bias)
        return self.op("LayerNormalization", x, array_of(norm.weight), shift, epsilon=norm.eps)

    def drop(self, x: ir.Value, axes: tuple[Axis, ...], rate: Rate) -> ir.Value:
        return self.masks.drop(x, axes, rate, dtype=self.arithmetic.dtype) if self.masks and rate else x

    def cast(self, x: ir.Value, to: ir.DataType) -> ir.Value:
        return self.op("Cast", x, to=to)

    def input(self, name: str) -> ir.Value:
        value = token_input(name)
        self.builder.graph.inputs.append(value)
        return value

    def output(self, name: str, value: ir.Value, *axes: str) -> None:
        value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape(["batch", *axes])
        self.builder.graph.outputs.append(value)
