"""A traced graph in a lower precision. Only its products with the layers' weights change."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import onnx_ir as ir
from torch import nn

from spscore.engine.builder import CONTRIB, Builder
from spscore_export.graphs.arithmetic import Int8
from spscore_export.graphs.pair import GraphPair
from spscore_export.int8.quantised import Quantised

Rewrite = Callable[[Builder, ir.Node, nn.Linear], ir.Value]
"""Writes nodes that compute what a layer's last node does."""


def in_fp16(pair: GraphPair, layers: Mapping[str, nn.Linear]) -> GraphPair:
    """`layers` are keyed by the names of their weights. Sums, norms and softmaxes stay in fp32."""

    def rewrite(builder: Builder, node: ir.Node, linear: nn.Linear) -> ir.Value:
        halves = (builder.op("Cast", value, to=ir.DataType.FLOAT16) for value in node.inputs)
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        return builder.op("Cast", builder.op(node.op_type, *halves, **attributes), to=ir.DataType.FLOAT)

    return replace(_rewritten(pair, layers, rewrite, with_bias=False), precision="fp16")


def in_int8(pair: GraphPair, layers: Mapping[str, nn.Linear], quantised: Mapping[nn.Linear, Quantised]) -> GraphPair:
    def rewrite(builder: Builder, node: ir.Node, linear: nn.Linear) -> ir.Value:
        builder.graph.opset_imports[CONTRIB] = 1
        product = node if node.op_type != "Add" else _producer(node.inputs[0])
        x, arithmetic = product.inputs[0], Int8(builder, quantised)
        assert x is not None
        if product.op_type == "MatMul":
            return arithmetic.biased(arithmetic.product([linear], x))
        # GPT-2 flattens its tokens for a Gemm.
        rounded = arithmetic.biased(arithmetic.product([linear], builder.op("Unsqueeze", x, [0])))
        return builder.op("Squeeze", rounded, [0])

    chosen = {name: linear for name, linear in layers.items() if linear in quantised}
    return replace(_rewritten(pair, chosen, rewrite, with_bias=True), precision="int8", padded=False)


def _rewritten(pair: GraphPair, layers: Mapping[str, nn.Linear], rewrite: Rewrite, with_bias: bool) -> GraphPair:
    pair = pair.copy()
    for model in filter(None, (pair.plain, pair.dropout)):
        builder = Builder(model.graph, "lowered")
        for name, linear in layers.items():
            for node in list(_products(model.graph.initializers.get(name))):
                if with_bias and node.op_type == "MatMul" and linear.bias is not None:
                    (node,) = node.outputs[0].consumers()
                builder.replace(node, node.outputs, [rewrite(builder, node, linear)])
    return pair


def _products(weight: ir.Value | None) -> Iterator[ir.Node]:
    """Yield the nodes that multiply an input by `weight`, or by its transpose."""
    for node, position in () if weight is None else weight.uses():
        if node.op_type == "Transpose":
            yield from _products(node.outputs[0])
        elif node.op_type in ("MatMul", "Gemm") and position == 1:
            yield node


def _producer(value: ir.Value | None) -> ir.Node:
    node = None if value is None else value.producer()
    assert node is not None
    return node
