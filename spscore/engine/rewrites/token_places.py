"""Finding a token's places in a batch on the host, which already has the tokens.

BART and similar models classify from their end-of-sequence tokens, and find them with `NonZero`. The size of its output
depends on the data, so on CUDA the host would wait for every layer to finish before it could launch the head.
"""

import onnx_ir as ir

from spscore.engine.builder import Builder, producer_of


def feed_token_places(graph: ir.Graph) -> dict[str, int]:
    """Ensures that each `NonZero(Equal(input_ids, token))` is an input. Returns the token for each new input's name."""
    builder = Builder(graph, "places")
    tokens: dict[str, int] = {}
    for node in [node for node in graph if node.op_type == "NonZero"]:
        if (token := _token_sought(node)) is not None:
            name = f"token_places_{len(tokens)}"
            builder.replace(node, node.outputs, [builder.input(name, ir.DataType.INT64, [2, f"{name}_count"])])
            tokens[name] = token
    return tokens


def _token_sought(node: ir.Node) -> int | None:
    comparison = producer_of(node.inputs[0], "Equal")
    if comparison is None:
        return None
    ids, token = comparison.inputs
    constant = ir.convenience.get_const_tensor(token) if token else None
    if ids is None or ids.name != "input_ids" or constant is None or constant.shape.rank() != 0:
        return None
    return int(constant.numpy())
