"""The wrapped route: a folder made by `optimum-cli export onnx`, taken as it is."""

from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError

from spscore.engine.builder import Builder, token_input
from spscore.errors import InputError, listed
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.pair import GraphPair
from spscore_export.loading import OPTIMUM_GRAPH, cause_of

INPUTS = {"input_ids", "attention_mask", "token_type_ids"}


def wrapped_graph(checkpoint: Checkpoint) -> GraphPair:
    path, output_names = Path(checkpoint.source) / OPTIMUM_GRAPH, checkpoint.head.outputs
    try:
        model = ir.external_data.load_to_model(ir.load(path))
    except (DecodeError, OSError, ValueError) as error:
        raise InputError(
            f"{path}: is not a whole ONNX graph ({cause_of(error)}).\nExport the original checkpoint instead."
        ) from error
    inputs = {value.name for value in model.graph.inputs if not value.is_initializer()}
    outputs = {value.name: value for value in model.graph.outputs}
    if not inputs <= INPUTS or not outputs.keys() >= set(output_names):
        raise InputError(
            f"{path}: takes {listed(inputs)} and gives {listed(outputs)}, but must take only "
            f"{listed(sorted(INPUTS))} and give {listed(output_names)}.\nExport the original checkpoint instead."
        )
    if checkpoint.withholds_types:
        _ignore_token_types(model.graph)
    _drop_option_axis(model.graph)
    model.graph.outputs.clear()
    model.graph.outputs.extend(outputs[name] for name in output_names)
    if checkpoint.is_yes_or_no:
        _add_logit_of_no(model.graph)
    return GraphPair("wrapped", model)


def _ignore_token_types(graph: ir.Graph) -> None:
    """Give every token the first type, as PyTorch does where the tokenizer passes on no types."""
    inputs, builder = {value.name: value for value in graph.inputs}, Builder(graph)
    if types := inputs.get("token_type_ids"):
        types.replace_all_uses_with(builder.op("Sub", inputs["input_ids"], inputs["input_ids"]))
        graph.insert_before(graph[0], builder.take_nodes())


def _add_logit_of_no(graph: ir.Graph) -> None:
    """Put a logit of 0 before the graph's only one. The softmax of the two is the sigmoid of that one."""
    builder, logit = Builder(graph), graph.outputs[0]
    both = builder.op("Pad", logit, [0, 1, 0, 0])
    graph.extend(builder.take_nodes())
    name, logit.name = logit.name, "logit_of_yes"
    both.name, both.type = name, logit.type
    graph.outputs[0] = both


def _drop_option_axis(graph: ir.Graph) -> None:
    """optimum's multiple-choice graphs take [batch, options, tokens]; ours take each option as a row."""
    builder = Builder(graph)
    for index, value in enumerate(graph.inputs):
        if value.name in INPUTS and value.shape is not None and value.shape.rank() == 3:
            graph.inputs[index] = row = token_input(value.name)
            value.replace_all_uses_with(builder.op("Unsqueeze", row, [1]))
    graph.insert_before(graph[0], builder.take_nodes())
