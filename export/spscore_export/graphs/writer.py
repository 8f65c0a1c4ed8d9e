"""A tuned graph as it is being written: its inputs, its masks, and the arithmetic that its next nodes use."""

from functools import cached_property

import numpy as np
import onnx_ir as ir
from torch import nn

from spscore.engine.builder import Builder, token_input
from spscore_export.graphs.arithmetic import Fp32, array_of
from spscore_export.graphs.masks import Axis, MaskBuilder

MASKED_SCORE = -10000.0
"""Far enough down to vanish in a softmax, and finite in 16 bits."""


class Writer:
    def __init__(self, mask_builder: type[MaskBuilder] | None, padded: bool) -> None:
        """A graph that is not `padded` is only given batches whose rows are equally long."""
        self.builder = Builder.of_new_graph("tuned")
        self.op, self.padded = self.builder.op, padded
        self.ids, self.attention_mask = self.input("input_ids"), self.input("attention_mask")
        self.masks = mask_builder(self.builder) if mask_builder else None
        self.arithmetic = Fp32(self.builder)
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
        return self.arithmetic.biased(self.arithmetic.product([linear], x))

    def norm(self, norm: nn.LayerNorm, x: ir.Value) -> ir.Value:
        shift = None if norm.bias is None else array_of(norm.bias)
        return self.op("LayerNormalization", x, array_of(norm.weight), shift, epsilon=norm.eps)

    def drop(self, x: ir.Value, axes: tuple[Axis, ...], rate: float) -> ir.Value:
        return self.masks.drop(x, axes, rate, dtype=self.arithmetic.dtype) if self.masks else x

    def cast(self, x: ir.Value, to: ir.DataType) -> ir.Value:
        return self.op("Cast", x, to=to)

    def input(self, name: str) -> ir.Value:
        value = token_input(name)
        self.builder.graph.inputs.append(value)
        return value

    def output(self, name: str, value: ir.Value, *axes: str) -> None:
        value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape(["batch", *axes])
        self.builder.graph.outputs.append(value)
