"""A thin way to write ONNX nodes as expressions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

OPSET = 20
"""The newest opset that ONNX Runtime's CUDA kernels cover without gaps."""
IR_VERSION = 9
CONTRIB = "com.microsoft"

Operand = ir.Value | NDArray[Any] | np.float32 | int | list[int] | None
"""None leaves out an optional input."""


class Builder:
    """Collects nodes for `graph`. Python integers and lists among the operands become int64 constants."""

    def __init__(self, graph: ir.Graph, prefix: str = "spscore") -> None:
        self.graph, self._prefix = graph, prefix
        self._nodes: list[ir.Node] = []
        self._count = 0

    def op(self, op_type: str, *operands: Operand, domain: str = "", **attributes: Any) -> ir.Value:
        return self.multi(op_type, 1, *operands, domain=domain, **attributes)[0]

    def multi(
        self, op_type: str, outputs: int, *operands: Operand, domain: str = "", **attributes: Any
    ) -> Sequence[ir.Value]:
        inputs = [o if o is None or isinstance(o, ir.Value) else self.constant(np.asarray(o)) for o in operands]
        values = [ir.Value(name=self._name(op_type)) for _ in range(outputs)]
        name = self._name("node")
        self._nodes.append(ir.node(op_type, inputs, attributes, domain=domain, outputs=values, name=name))
        return values

    def constant(self, array: NDArray[Any]) -> ir.Value:
        name = self._name("constant")
        tensor = ir.Tensor(np.asarray(array, order="C"), name=name)
        value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def input(self, name: str, dtype: ir.DataType, shape: Sequence[int | str]) -> ir.Value:
        value = ir.val(name, dtype, shape)
        self.graph.inputs.append(value)
        return value

    @classmethod
    def of_new_graph(cls, name: str, prefix: str = "spscore") -> "Builder":
        return cls(ir.Graph([], [], nodes=[], opset_imports={"": OPSET, CONTRIB: 1}, name=name), prefix)

    def finish(self) -> ir.Model:
        """Append the waiting nodes to the graph, and return it as a model."""
        self.graph.extend(self.take_nodes())
        return ir.Model(self.graph, ir_version=IR_VERSION, producer_name="spscore")

    def take_nodes(self) -> list[ir.Node]:
        """Return the nodes made since the last call, in order, for the caller to place in the graph."""
        nodes, self._nodes = self._nodes, []
        return nodes

    def replace(self, node: ir.Node, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        """Put the collected nodes before `node`, and use `new` in place of `old`, whose nodes are left unused."""
        self.graph.insert_before(node, self.take_nodes())
        for old_value, new_value in zip(old, new, strict=True):
            # The graph's outputs are known by their names, so they keep their nodes.
            if not old_value.is_graph_output():
                new_value.type, new_value.shape = old_value.type or new_value.type, old_value.shape
                old_value.replace_all_uses_with(new_value)

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{self._prefix}_{stem}_{self._count}"


def token_input(name: str, rows: str = "batch") -> ir.Value:
    return ir.val(name, ir.DataType.INT64, [rows, "tokens"])


def is_weight(value: ir.Value | None) -> bool:
    """Return whether a value is stored in the graph, or is computed only from values that are."""
    waiting = [value]
    while waiting:
        if (one := waiting.pop()) is None or one.const_value is not None:
            continue
        if (node := one.producer()) is None:
            return False
        waiting += node.inputs
    return True


def producer_of(value: ir.Value | None, op_type: str) -> ir.Node | None:
    """Return the node that computes a value, if it is of that type."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type == op_type else None
