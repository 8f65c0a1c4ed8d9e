"""The traced route: torch.export in training mode, with each Dropout node then rewritten."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator

import onnx_ir as ir
import torch
from optimum.utils import DummyTextInputGenerator, NormalizedTextConfig
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from spscore.engine.builder import OPSET, Builder
from spscore.errors import InputError
from spscore.store.bundle import Batching
from spscore_export.checkpoint import CLASSIFICATION, Checkpoint
from spscore_export.graphs.masks import MaskBuilder, Site
from spscore_export.graphs.pair import GraphPair
from spscore_export.loading import SCORE_IT_ELSEWHERE, cause_of

BRANCHES = "their code branches on the values in an input, and a graph must take the same steps for every input"


def traced_graphs(checkpoint: Checkpoint) -> GraphPair:
    plain = _trace(checkpoint)
    dropout = plain.clone()
    _remove_dropout(plain)
    sites = _key_dropout(dropout)
    return GraphPair("traced", plain, dropout if sites else None, sites)


def _trace(checkpoint: Checkpoint) -> ir.Model:
    network = checkpoint.network
    inputs = _tracing_inputs(checkpoint)
    try:
        with _quietly():
            program = torch.onnx.export(
                network.train(),
                kwargs=inputs,
                dynamic_shapes={name: {0: "batch", 1: "tokens"} for name in inputs},
                output_names=network.output_names,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ or error
        reason = BRANCHES if isinstance(cause, GuardOnDataDependentSymNode) else cause_of(cause)
        raise InputError(
            f"{checkpoint.source}: PyTorch cannot trace {checkpoint.config.model_type} models: {reason}.\n"
            f"{SCORE_IT_ELSEWHERE}"
        ) from error
    assert program is not None
    for value in ir.convenience.create_value_mapping(program.model.graph).values():
        value.metadata_props.clear()
    return program.model


def _tracing_inputs(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    config = NormalizedTextConfig(checkpoint.config)
    # Whatever the task, a graph takes one sequence per row, as a classifier does.
    generator = DummyTextInputGenerator(CLASSIFICATION, config, batch_size=3, sequence_length=11)
    inputs = {name: generator.generate(name) for name in checkpoint.network.input_names}
    if checkpoint.pooled_id is not None:
        inputs["input_ids"][inputs["input_ids"] == checkpoint.pooled_id] = checkpoint.pad_id
        inputs["input_ids"][:, -1] = checkpoint.pooled_id
    return inputs


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints whole graphs when it fails, and warns of training mode, which is the point here."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _remove_dropout(model: ir.Model) -> None:
    for node, x, _ in _dropout_nodes(model):
        _replace(model, node, x)


def _key_dropout(model: ir.Model) -> tuple[Site, ...]:
    """Requires shapes on the dropped tensors. Ensures that no Dropout node is left."""
    builder = Builder(model.graph)
    masks = MaskBuilder(builder)
    for node, x, rate in _dropout_nodes(model):
        assert x.shape is not None
        dropped = masks.drop(x, tuple(map(str, x.shape[1:])), rate, _batching(x.shape))
        model.graph.insert_before(node, builder.take_nodes())
        if dropped.shape is None:
            dropped.shape, dropped.type = x.shape, x.type
        _replace(model, node, dropped)
    return tuple(masks.sites)


def _dropout_nodes(model: ir.Model) -> Iterator[tuple[ir.Node, ir.Value, float]]:
    for node in [node for node in model.graph if node.op_type == "Dropout"]:
        x, rate, training = node.inputs
        assert x is not None
        yield node, x, _scalar(rate) if _scalar(training) else 0.0


def _scalar(value: ir.Value | None) -> float:
    tensor = ir.convenience.get_const_tensor(value) if value is not None else None
    if tensor is None:
        raise InputError("the model computes a dropout rate as it runs.\nExport it with --dropout 0.")
    # Rates are float32 in the graph; rounding gives back the 0.1 of the configuration.
    return round(float(tensor.numpy()), 6)


def _replace(model: ir.Model, node: ir.Node, value: ir.Value) -> None:
    node.outputs[0].replace_all_uses_with(value, replace_graph_outputs=True)
    model.graph.remove(node, safe=True)


def _batching(shape: ir.Shape) -> Batching:
    if shape.is_static():
        # DeBERTa drops out its table of relative positions, which the rows of a batch share.
        return "one_sample"
    return "any" if str(shape[0]) == "batch" else "one_row"
