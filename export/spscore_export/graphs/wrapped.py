"""The wrapped route: a folder made by `optimum-cli export onnx`, taken as it is."""

from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError

from spscore.engine.builder import Builder, token_input
from spscore.errors import InputError, listed
from spscore_export.graphs.pair import GraphPair
from spscore_export.loading import cause_of

GRAPH = "model.onnx"
INPUTS = {"input_ids", "attention_mask", "token_type_ids"}


def is_optimum_folder(source: str) -> bool:
    """Where PyTorch weights lie beside the graph they are preferred, since they allow dropout."""
    folder = Path(source)
    return (folder / GRAPH).is_file() and not any([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])


def wrapped_graph(source: str, output_names: tuple[str, ...]) -> GraphPair:
    path = Path(source) / GRAPH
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
    _drop_option_axis(model.graph)
    model.graph.outputs.clear()
    model.graph.outputs.extend(outputs[name] for name in output_names)
    return GraphPair("wrapped", model)


def _drop_option_axis(graph: ir.Graph) -> None:
    """optimum's multiple-choice graphs take [batch, options, tokens]; ours take each option as a row."""
    builder = Builder(graph)
    for index, value in enumerate(graph.inputs):
        if value.name in INPUTS and value.shape is not None and value.shape.rank() == 3:
            graph.inputs[index] = row = token_input(value.name)
            value.replace_all_uses_with(builder.op("Unsqueeze", row, [1]))
    graph.insert_before(graph[0], builder.take_nodes())
