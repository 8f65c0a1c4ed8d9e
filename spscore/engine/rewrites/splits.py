"""Splitting a tensor without making a sequence of its parts.

PyTorch traces `chunk` and `split` as a `SplitToSequence`, followed by a `SequenceAt` for each part. CUDA has no kernel
for the first, so the tensor would be copied to the host and back. ModernBERT does this in every layer.
"""

import onnx_ir as ir

from spscore.engine.builder import Builder


def split_without_sequences(graph: ir.Graph) -> None:
    """Ensures that a `Split` stands for each sequence whose parts have fixed sizes and are read at fixed positions."""
    builder = Builder(graph, "splits")
    for node in [node for node in graph if node.op_type == "SplitToSequence"]:
        sequence, axis = node.outputs[0], node.attributes.get_int("axis", 0)
        sizes, readers = _part_sizes(node, axis), sequence.consumers()
        positions = [position for reader in readers if (position := _position_read(reader)) is not None]
        if not sizes or len(positions) != len(readers) or sequence.is_graph_output():
            continue
        parts = builder.multi("Split", len(sizes), node.inputs[0], sizes, axis=axis)
        builder.replace(node, [reader.outputs[0] for reader in readers], [parts[position] for position in positions])


def _part_sizes(node: ir.Node, axis: int) -> list[int] | None:
    """Return the size of each part, or None if the sizes are only known as the graph runs."""
    tensor, split, *_ = *node.inputs, None
    constant = None if split is None else ir.convenience.get_const_tensor(split)
    if constant is None:
        return None
    if constant.shape.rank() == 1:
        return [int(size) for size in constant.numpy()]
    length = None if tensor is None or tensor.shape is None else tensor.shape[axis]
    if not isinstance(length, int):
        return None
    size = int(constant.numpy())
    return [min(size, length - start) for start in range(0, length, size)]


def _position_read(reader: ir.Node) -> int | None:
    position = reader.inputs[1] if reader.op_type == "SequenceAt" else None
    constant = None if position is None else ir.convenience.get_const_tensor(position)
    return None if constant is None else int(constant.numpy())
