"""Running a tuned graph's layers on the real tokens alone, without padding.

The attention operator for packed tokens exists only on CUDA, so a bundle stores the padded graph, which a CPU can
check at export. The packed operator also takes a kernel that needs no plan, where the padded one may build a cuDNN plan
for every new batch shape.
"""

import onnx_ir as ir

from spscore.engine.batching import PACKING_INPUTS
from spscore.engine.builder import CONTRIB, Builder, is_weight
from spscore.engine.rewrites.states import NORMS

PER_TOKEN = (*NORMS, "Add", "BiasGelu", "Cast", "FastGelu", "Gelu", "MatMul", "Mul", "Relu", "Split")
"""The operators with which a tuned graph computes each token's output from that token and from weights."""


def can_be_packed(graph: ir.Graph) -> bool:
    return any(node.op_type == "MultiHeadAttention" for node in graph)


def pack_tokens(graph: ir.Graph) -> None:
    """Requires a tuned graph that `can_be_packed`. Adds `PACKING_INPUTS`, and keeps the real tokens' outputs.

    Values are [packed, width] from the embeddings' norm on, and are padded again for any operator that needs rows.
    The padded nodes that this replaces are left unused.
    """
    nodes = list(graph)
    first = next(node for node in nodes if node.op_type in NORMS)
    packer = _Packer(graph)
    packer.start_at(first.outputs[0])
    graph.insert_after(first, packer.builder.take_nodes())
    for node in nodes[nodes.index(first) + 1 :]:
        packer.rewrite(node)
        graph.insert_before(node, packer.builder.take_nodes())
    for number, output in enumerate(list(graph.outputs)):
        if (padded := packer.padded(output)) is not output:
            graph.outputs[number] = padded
            padded.name, padded.type, padded.shape = output.name, output.type, output.shape
    graph.extend(packer.builder.take_nodes())


class _Packer:
    def __init__(self, graph: ir.Graph) -> None:
        self.builder = Builder(graph, "packing")
        self._real, self._positions, self._index, self._offsets, self._boundaries = (
            self.builder.input(name, ir.DataType.INT32, dims) for name, dims in PACKING_INPUTS.items()
        )
        self._packed: dict[ir.Value | None, ir.Value] = {}
        self._padded: dict[ir.Value, ir.Value] = {}
        self._angles: dict[ir.Value | None, ir.Value] = {}
        self._score_biases: dict[ir.Value | None, ir.Value] = {}

    def start_at(self, value: ir.Value) -> None:
        self._packed[value], self._padded[value] = self._pack(value), value

    def rewrite(self, node: ir.Node) -> None:
        """Write the packed form of a node. If it has none, give it its inputs padded."""
        op, attributes = self.builder.op, {name: attribute.value for name, attribute in node.attributes.items()}
        if node.op_type == "MultiHeadAttention":
            q, k, v, bias, _, *score_bias = node.inputs
            q, k, v = map(self._as_packed, (q, k, v))
            inputs = (q, k, v, bias, self._offsets, self._boundaries, *map(self._in_slots, score_bias))
            self._packed[node.outputs[0]] = op("PackedMultiHeadAttention", *inputs, domain=CONTRIB, **attributes)
        elif node.op_type == "RotaryEmbedding":
            # The packed tokens pass for one long row, and the tables are given one row of angles for each of them.
            x, start, *tables = node.inputs
            row = op("Unsqueeze", self._as_packed(x), [0])
            rotated = op("RotaryEmbedding", row, start, *map(self._angles_of, tables), domain=CONTRIB, **attributes)
            self._packed[node.outputs[0]] = op("Squeeze", rotated, [0])
        elif node.op_type in PER_TOKEN and self._has_packed_tokens(node):
            attributes |= {"axis": -1} if "axis" in attributes else {}
            operands = map(self._as_packed, node.inputs)
            outputs = self.builder.multi(node.op_type, len(node.outputs), *operands, domain=node.domain, **attributes)
            self._packed |= zip(node.outputs, outputs, strict=True)
        else:
            for position, value in enumerate(node.inputs):
                node.replace_input_with(position, None if value is None else self.padded(value))

    def padded(self, value: ir.Value) -> ir.Value:
        if value in self._packed and value not in self._padded:
            self._padded[value] = self.builder.op("Gather", self._packed[value], self._index)
        return self._padded.get(value, value)

    def _has_packed_tokens(self, node: ir.Node) -> bool:
        # A product whose second operand holds the tokens sums over them.
        operands = node.inputs[:1] if node.op_type == "MatMul" else node.inputs
        return any(value in self._packed for value in operands)

    def _as_packed(self, value: ir.Value | None) -> ir.Value | None:
        if value is None or is_weight(value):
            return value
        return self._packed[value] if value in self._packed else self._pack(value)

    def _pack(self, value: ir.Value) -> ir.Value:
        return self.builder.op("Gather", self.builder.op("Flatten", value, axis=2), self._real)

    def _in_slots(self, score_bias: ir.Value | None) -> ir.Value:
        """Widen [1, 1, tokens, tokens] to the packed operator's slots. No real token reads what is added."""
        if score_bias not in self._score_biases:
            op = self.builder.op
            slots, tokens = (op("Gather", op("Shape", value), 1) for value in (self._offsets, self._index))
            places = op("Min", op("Range", 0, slots, 1), op("Sub", tokens, 1))
            self._score_biases[score_bias] = op("Gather", op("Gather", score_bias, places, axis=2), places, axis=3)
        return self._score_biases[score_bias]

    def _angles_of(self, table: ir.Value | None) -> ir.Value:
        if table not in self._angles:
            self._angles[table] = self.builder.op("Gather", table, self._positions)
        return self._angles[table]
