"""What all of a language model's graphs are written with."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from spscore.engine.builder import CONTRIB, IR_VERSION, OPSET, Builder
from spscore_export.architectures.language_description import Dense

Product = Callable[[Builder, Dense, ir.Value], ir.Value]
"""Applies a dense layer to [tokens, inputs]. This is all that differs between precisions."""


def fp32_product(builder: Builder, dense: Dense, x: ir.Value) -> ir.Value:
    # With its weight as PyTorch stores it, a head that is tied to the embeddings takes no second copy in the bundle.
    return builder.op("Gemm", x, dense.weight, *([] if dense.bias is None else [dense.bias]), transB=1)


class GraphWriter:
    def __init__(self, name: str, product: Product) -> None:
        self.builder = Builder(ir.Graph([], [], nodes=[], opset_imports={"": OPSET, CONTRIB: 1}, name=name))
        self.op, self._product = self.builder.op, product
        self._inputs: dict[str, ir.Value] = {}

    def input(self, name: str, rank: int, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        """Return an input, which is added to the graph on its first use."""
        if name not in self._inputs:
            self._inputs[name] = self.builder.input(name, dtype, [f"{name}_{axis}" for axis in range(rank)])
        return self._inputs[name]

    def dense(self, dense: Dense, x: ir.Value) -> ir.Value:
        return self._product(self.builder, dense, x)

    def output(self, name: str, value: ir.Value, rank: int, dtype: ir.DataType = ir.DataType.FLOAT) -> None:
        value.name, value.dtype, value.shape = name, dtype, ir.Shape([None] * rank)
        self.builder.graph.outputs.append(value)

    def outputs(self, names: Sequence[str], values: Sequence[ir.Value], rank: int) -> None:
        for name, value in zip(names, values, strict=True):
            self.output(name, value, rank)

    def model(self) -> ir.Model:
        self.builder.graph.extend(self.builder.take_nodes())
        return ir.Model(self.builder.graph, ir_version=IR_VERSION, producer_name="spscore")
