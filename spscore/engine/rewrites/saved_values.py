"""Keeping a graph's inner values for its backward pass, as further outputs."""

from collections.abc import Sequence

import onnx_ir as ir

WEIGHTS_OF = "weights_of_"
"""Before the name of an `Attention` operator's output, this names its weights, which it gives only when asked."""
AFTER_SOFTMAX = 3


def add_saved_values(graph: ir.Graph, names: Sequence[str]) -> None:
    """Ensures that the graph's last outputs are the values with these names."""
    by_name = ir.convenience.create_value_mapping(graph)
    for name in names:
        if name not in by_name:
            attention = by_name[name.removeprefix(WEIGHTS_OF)].producer()
            assert attention is not None
            attention.attributes.add(ir.AttrInt64("qk_matmul_output_mode", AFTER_SOFTMAX))
            attention.resize_outputs(4)
            _, no_keys, no_values, by_name[name] = attention.outputs
            no_keys.name, no_values.name, by_name[name].name = "", "", name
        graph.outputs.append(by_name[name])
