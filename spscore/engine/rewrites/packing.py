"""Running a tuned graph's layers on the real tokens alone, without padding.

The attention operator for packed tokens exists only on CUDA, so a bundle stores the padded graph, which a CPU can
check at export. The packed operator also takes a kernel that needs no plan, where the padded one may build a cuDNN plan
for every new batch shape.
"""

import onnx_ir as ir

from spscore.engine.batching import PACKING_INPUTS
from spscore.engine.builder import CONTRIB, Builder
from spscore.engine.rewrites.states import NORMS

PER_TOKEN = (*NORMS, "Add", "BiasGelu", "Cast", "FastGelu", "MatMul", "Relu", "Split")
"""The operators with which a tuned graph computes each token's output from that token and from weights."""


def can_be_packed(graph: ir.Graph) -> bool:
    """Rotary positions are read from a token's place in its row, which packing would lose."""
    operators = {node.op_type for node in graph}
    return "MultiHeadAttention" in operators and "RotaryEmbedding" not in operators


def pack_tokens(graph: ir.Graph) -> None:
    """Requires a tuned graph that `can_be_packed`. Adds `PACKING_INPUTS`, and keeps the real tokens' outputs.

    Values are [packed, width] from the embeddings' norm on, and are padded again for any operator that needs rows.
    """
    builder, nodes = Builder(graph, "packing"), list(graph)
    real, index, offsets, boundaries = (
        builder.input(name, ir.DataType.INT32, dims) for name, dims in PACKING_INPUTS.items()
    )
    op, first = builder.op, next(node for node in nodes if node.op_type in NORMS)
    packed: dict[ir.Value | None, ir.Value] = {
        first.outputs[0]: op("Gather", op("Flatten", first.outputs[0], axis=2), real)
    }
    padded: dict[ir.Value | None, ir.Value] = {first.outputs[0]: first.outputs[0]}
    graph.insert_after(first, builder.take_nodes())
    for node in nodes[nodes.index(first) + 1 :]:
        inputs = [packed.get(value, value) for value in node.inputs]
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        if node.op_type == "MultiHeadAttention":
            packed[node.outputs[0]] = op(
                "PackedMultiHeadAttention", *inputs[:4], offsets, boundaries, domain=CONTRIB, **attributes
            )
        elif node.op_type in PER_TOKEN and node.inputs[0] in packed:
            attributes |= {"axis": -1} if "axis" in attributes else {}
            outputs = builder.multi(node.op_type, len(node.outputs), *inputs, domain=node.domain, **attributes)
            packed |= zip(node.outputs, outputs, strict=True)
        else:
            for position, value in enumerate(node.inputs):
                if value in packed:
                    padded[value] = padded.get(value) or op("Gather", packed[value], index)
                    node.replace_input_with(position, padded[value])
        graph.insert_before(node, builder.take_nodes())
