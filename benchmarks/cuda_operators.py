"""The definitions of the operators that only CUDA has, so that a CPU can run a graph that was rewritten for CUDA."""

import onnx_ir as ir

from spscore.engine.builder import CONTRIB, Builder


def define_cuda_operators(graph: ir.Graph) -> None:
    """Replace each such operator by nodes that a CPU has. Its output keeps its name."""
    builder = Builder(graph, "definition")
    for node in [node for node in graph if node.op_type in _DEFINITIONS]:
        output, defined = node.outputs[0], _DEFINITIONS[node.op_type](builder, node)
        output.replace_all_uses_with(defined)
        graph.insert_before(node, builder.take_nodes())
        graph.remove(node, safe=True)
        defined.name = output.name


def _bias_softmax(builder: Builder, node: ir.Node) -> ir.Value:
    """The kernel ignores the bias's shape. Each row of the bias serves equally many consecutive rows of the scores."""
    op, (scores, bias), axis = builder.op, node.inputs, node.attributes.get_int("axis")
    assert node.attributes.get_int("is_inner_broadcast")
    width = op("ReduceProd", op("Shape", scores, start=axis))
    bias_rows = op("Reshape", bias, op("Concat", [-1, 1], width, axis=0))
    by_bias_row = op("Reshape", scores, op("Concat", op("Shape", bias_rows, end=1), [-1], width, axis=0))
    return op("Reshape", op("Softmax", op("Add", by_bias_row, bias_rows), axis=-1), op("Shape", scores))


def _packed_attention(builder: Builder, node: ir.Node) -> ir.Value:
    """This is attention over one long row, in which a token sees only the tokens of its own input."""
    op, (q, k, v, bias, _, boundaries, *score_bias) = builder.op, node.inputs
    boundaries = op("Cast", boundaries, to=ir.DataType.INT64)
    numbers = op("Range", 0, op("Gather", boundaries, -1), 1)
    has_begun = op("GreaterOrEqual", op("Unsqueeze", numbers, [1]), boundaries)
    owners = op("Sub", op("ReduceSum", op("Cast", has_begun, to=ir.DataType.INT64), [1], keepdims=0), 1)
    seen = op("Cast", op("Equal", op("Unsqueeze", owners, [0, 2]), owners), to=ir.DataType.INT32)
    places = op("Sub", numbers, op("Gather", boundaries, owners))
    score_bias = [op("Gather", op("Gather", one, places, axis=2), places, axis=3) for one in score_bias]
    rows, heads = (op("Unsqueeze", one, [0]) for one in (q, k, v)), node.attributes.get_int("num_heads")
    return op("Squeeze", op("MultiHeadAttention", *rows, bias, seen, *score_bias, domain=CONTRIB, num_heads=heads), [0])


def _copy(builder: Builder, node: ir.Node) -> ir.Value:
    return builder.op("Identity", *node.inputs)


_DEFINITIONS = {
    "BiasSoftmax": _bias_softmax,
    "PackedMultiHeadAttention": _packed_attention,
    "MemcpyFromHost": _copy,
    "MemcpyToHost": _copy,
}
