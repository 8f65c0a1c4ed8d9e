"""Giving a batch of one row the same bits as a larger batch, in the layer that serves only the first token.

A CPU adds up a product of one row in another order, unless the weights are packed or the product is scaled. That moves
the last bit, which is harmless in the logits. A backward pass in int8 begins there, though, and may then round its
gradients the other way.
"""

import onnx_ir as ir

from spscore.engine.builder import CONTRIB, Builder


def sum_single_rows_alike(graph: ir.Graph) -> None:
    """Ensures that, in an int8 graph, each product with a stack of weights is scaled by −1 and then negated."""
    if not any(node.op_type == "MatMulIntegerToFloat" for node in graph):
        return
    builder = Builder(graph, "single_rows")
    for node in [node for node in graph if node.op_type in ("MatMul", "FusedMatMul")]:
        weights = node.inputs[1] and node.inputs[1].const_value
        if weights is not None and weights.shape.rank() == 3:
            transposed = node.attributes.get_int("transB", 0)
            product = builder.op("FusedMatMul", *node.inputs, domain=CONTRIB, transB=transposed, alpha=-1.0)
            builder.replace(node, node.outputs, [builder.op("Neg", product)])
