"""Giving a row the same bits in any batch, by making each of its sums in one order.

A CPU adds up a product of one row in another order than one of several, unless the weights are packed or the product is
scaled. `ReduceSum` takes an order that depends on where the row lies in memory. Both move only the last bit, which is
harmless in the logits. A later product in int8 may then round its input the other way, though.
"""

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import CONTRIB, Builder

LAST_AXIS = ([2], [-1])
"""How a tuned graph and its backward pass name the last axis in a `ReduceSum`."""


def fix_order_of_sums(graph: ir.Graph) -> None:
    """Ensures that an int8 graph computes such sums as products that are scaled by −1, and then negates them."""
    if not any(node.op_type in ("MatMulIntegerToFloat", "MatMulNBits") for node in graph):
        return
    builder = Builder(graph, f"sums_{len(graph)}")
    for node in [node for node in graph if node.op_type in ("MatMul", "FusedMatMul", "ReduceSum")]:
        op, (x, other) = builder.op, node.inputs
        if other is None or (constant := other.const_value) is None or node.attributes.get_float("alpha") == -1:
            continue
        if node.op_type == "ReduceSum" and constant.numpy().tolist() in LAST_AXIS:
            other = op("Expand", np.ones((1, 1), np.float32), op("Concat", op("Shape", x, start=-1), [1], axis=0))
        elif constant.shape.rank() != 3:
            continue
        product = op("FusedMatMul", x, other, domain=CONTRIB, transB=node.attributes.get_int("transB", 0), alpha=-1.0)
        fixed, (sums,) = op("Neg", product), node.outputs
        builder.replace(node, [sums], [fixed])
        # A backward graph asks for values by their names.
        if not sums.is_graph_output():
            fixed.name, sums.name = sums.name, fixed.name
