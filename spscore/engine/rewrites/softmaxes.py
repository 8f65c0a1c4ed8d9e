"""Hiding the padding from attention inside its softmax, which saves reading and writing every score once more.

The operator that does so exists only on CUDA, so a bundle stores the two steps, which a CPU can check at export.
"""

import onnx_ir as ir

from spscore.engine.builder import CONTRIB, Builder, producer_of


def fuse_padding_into_softmaxes(graph: ir.Graph) -> None:
    """Requires a tuned graph. Ensures that each softmax of scores plus [batch, 1, 1, tokens] is a `BiasSoftmax`."""
    builder = Builder(graph, "softmaxes")
    for node in [node for node in graph if node.op_type == "Softmax"]:
        total = producer_of(node.inputs[0], "Add")
        if total and _is_one_row_per_input(total.inputs[1]):
            fused = builder.op("BiasSoftmax", *total.inputs, domain=CONTRIB, axis=3, is_inner_broadcast=1)
            builder.replace(node, node.outputs, [fused])


def _is_one_row_per_input(bias: ir.Value | None) -> bool:
    cast = producer_of(bias, "Cast")
    spread = producer_of(cast.inputs[0] if cast else bias, "Unsqueeze")
    axes = spread and spread.inputs[1] and spread.inputs[1].const_value
    return bool(axes and axes.numpy().tolist() == [1, 2])
