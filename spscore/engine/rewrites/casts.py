"""Giving each cast a fixed type, so that the cast of a constant is computed once, as the graph loads.

ONNX Runtime folds a `Cast` of a constant, but not a `CastLike`, whose second input is no constant. On CUDA the cast
then runs on the GPU, and an operator that reads it on the host, such as `Range`, has to wait for a copy.
"""

import onnx_ir as ir

from spscore.engine.builder import Builder


def fix_cast_types(graph: ir.Graph) -> None:
    """Ensures that every `CastLike` whose target type is known has become a `Cast`."""
    builder = Builder(graph, "casts")
    for node in [node for node in graph if node.op_type == "CastLike"]:
        value, like = node.inputs
        if like is not None and like.dtype is not None:
            cast = builder.op("Cast", value, to=like.dtype)
            cast.dtype = like.dtype
            builder.replace(node, node.outputs, [cast])
