"""A stored graph, with the rewrites that its device and its run call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import RemoveUnusedNodesPass

from spscore.arrays import Ints
from spscore.engine.batching import PACKING_INPUTS, ROWS_INPUT, packing_inputs
from spscore.engine.keys import KEY_INPUT
from spscore.engine.rewrites.casts import fix_cast_types
from spscore.engine.rewrites.order_of_sums import fix_order_of_sums
from spscore.engine.rewrites.packing import can_be_packed, pack_tokens
from spscore.engine.rewrites.repeats import repeat_rows
from spscore.engine.rewrites.saved_values import add_saved_values
from spscore.engine.rewrites.shared_weights import SharedWeights
from spscore.engine.rewrites.softmaxes import fuse_padding_into_softmaxes
from spscore.engine.rewrites.splits import split_without_sequences
from spscore.engine.rewrites.states import add_states
from spscore.engine.rewrites.token_places import feed_token_places

_TABLE_INPUT = {"Gather": {1: 0}, "EmbedLayerNormalization": {0: 2, 1: 4}}
"""For each operator that looks tokens up, the position of the table that goes with each position of indices."""
_RESHAPING = ("Cast", "Expand", "Flatten", "Identity", "Reshape", "Unsqueeze")


@dataclass(frozen=True)
class Rewritten:
    model: bytes
    """The weights that are not shared stay in their files."""
    input_names: frozenset[str]
    weights: dict[str, ort.OrtValue]
    table_sizes: dict[str, int]
    """For each input that is looked up in an embedding table, the table's rows."""
    sought_tokens: dict[str, int]
    """For each input that lists the rows and columns at which a token stands, that token."""

    def feed(self, batch: dict[str, Ints]) -> dict[str, Any]:
        """Return the graph's inputs for a padded batch."""
        # A CPU refuses a token that is beyond its table. CUDA would read zeros, or other memory, without a word.
        if any(batch[name].max() >= size for name, size in self.table_sizes.items()):
            raise IndexError("a token is out of range of the model's embeddings.")
        inputs: dict[str, Any] = batch | self.weights
        if self.input_names >= PACKING_INPUTS.keys():
            inputs |= packing_inputs(batch["attention_mask"])
        for name, token in self.sought_tokens.items():
            is_token = (batch["input_ids"] == token)[batch.get(ROWS_INPUT, slice(None))]
            inputs[name] = np.stack(is_token.nonzero())
        return {name: inputs[name] for name in self.input_names}


def rewritten(
    path: Path, tuned: bool, states: bool, shared: SharedWeights | None, saved: Sequence[str] = ()
) -> Rewritten:
    """`shared` holds the weights on a GPU, and is None for a CPU. The values named in `saved` become last outputs."""
    model, weights, sought_tokens = ir.load(path), {}, {}
    graph = model.graph
    table_sizes = {str(value.name): size for value in graph.inputs if (size := _table_size(value))}
    if states:
        add_states(graph, tuned)
    if saved:
        add_saved_values(graph, saved)
        fix_order_of_sums(graph)
    if shared:
        fix_cast_types(graph)
        split_without_sequences(graph)
        sought_tokens = feed_token_places(graph)
        if tuned:
            fuse_padding_into_softmaxes(graph)
        if any(value.name == KEY_INPUT for value in graph.inputs):
            repeat_rows(graph)
        elif tuned and can_be_packed(graph):
            pack_tokens(graph)
        RemoveUnusedNodesPass()(model)
        weights = shared.take_from(graph)
    RemoveUnusedNodesPass()(model)
    names = frozenset(str(value.name) for value in graph.inputs if not value.is_initializer())
    return Rewritten(ir.to_proto(model).SerializeToString(), names, weights, table_sizes, sought_tokens)


def _table_size(indices: ir.Value) -> int | None:
    for node, position in indices.uses():
        if position in _TABLE_INPUT.get(node.op_type, ()):
            table = node.inputs[_TABLE_INPUT[node.op_type][position]]
            if table is not None and table.const_value is not None:
                return table.const_value.shape.numpy()[0]
        elif node.op_type in _RESHAPING and position == 0 and (size := _table_size(node.outputs[0])):
            return size
    return None
