"""How often a layer on CUDA reads or writes memory outside its products with weights: python -m benchmarks.passes

A pass is one read or write of a tensor as large as the layer's input in fp16. No GPU is needed, since a CPU finds the
size of each tensor. Where CUDA loads, the graph is counted after CUDA's own optimisations. Exits 1 where a target is
missed.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import transformers

from benchmarks import generated
from benchmarks.cuda_operators import define_cuda_operators
from benchmarks.generated import Shape
from benchmarks.results import Target
from spscore.engine.batching import CUDA_LENGTH_MULTIPLE, ROWS_INPUT
from spscore.engine.builder import is_weight
from spscore.engine.devices import cuda_failure
from spscore.engine.keys import COEFFICIENTS, KEY_INPUT
from spscore.engine.rewrites.loading import Rewritten, rewritten
from spscore.engine.rewrites.shared_weights import SharedWeights
from spscore.engine.sequences import TOKEN_INPUTS
from spscore.engine.sessions import CPU, open_session
from spscore_export.architectures.catalog import describe
from spscore_export.graphs.arithmetic import Fp16
from spscore_export.graphs.cuda import cuda_layout
from spscore_export.graphs.tuned import tuned_graphs

FAMILIES = {
    "BERT": ("bert", {}),
    "DeBERTa-v3": ("deberta-v2", {"share_att_key": True, "position_biased_input": False}),
    "ModernBERT": ("modernbert", {"intermediate_size": 1152, "attention_dropout": 0.1, "mlp_dropout": 0.1}),
}
LAYERS = (3, 6)
"""Two models differ by three whole layers, which is ModernBERT's cycle of one global and two local ones."""
TARGET_TOKENS, MOST_DROPOUT_PASSES = 128, 40
VIEWS = ("Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze")
"""These touch no element."""
PRODUCTS = ("FusedMatMul", "MatMul")


@dataclass(frozen=True)
class Traffic:
    """What is read and written, in bytes per row or in passes."""

    activations: float
    masks: float
    """Making the dropout masks. Applying them counts with the activations."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=TARGET_TOKENS, help="the length of each row (default: 128)")
    tokens, targets = parser.parse_args().tokens, []
    if not 0 < tokens <= 512 or tokens % CUDA_LENGTH_MULTIPLE:
        parser.error(f"--tokens takes a multiple of {CUDA_LENGTH_MULTIPLE}, up to 512")
    transformers.logging.set_verbosity_error()
    print("The graphs as CUDA", "gets them, since it does not load here.\n" if cuda_failure() else "optimises them.\n")
    print("| model | plain layer | dropout layer | making its masks |\n" + "| --- " * 4 + "|")
    for name, (family, settings) in FAMILIES.items():
        plain, dropout = passes_per_layer(family, tokens, **settings)
        print(f"| {name} | {plain.activations:.1f} | {dropout.activations:.1f} | {dropout.masks:.1f} |", flush=True)
        if name == "BERT" and tokens == TARGET_TOKENS:
            targets.append(Target("BERT's dropout layer, in passes", dropout.activations, most=MOST_DROPOUT_PASSES))
    print("", *(f"- {target}" for target in targets), sep="\n")
    return int(not all(target.met for target in targets))


def passes_per_layer(family: str, tokens: int, **settings: object) -> list[Traffic]:
    """Return the passes of a plain layer and of a dropout layer, in fp16."""
    totals = []
    for layers in LAYERS:
        parts = describe(generated.model(Shape(family, layers, family=family), **settings))
        with tempfile.TemporaryDirectory() as name:
            graphs = tuned_graphs(parts, "fp16", Fp16, cuda_layout(tokens)).save(Path(name), {})
            totals.append([traffic(Path(name, graph.file), tokens) for graph in graphs])
    unit = (LAYERS[1] - LAYERS[0]) * tokens * parts.width * np.dtype(np.float16).itemsize
    return [
        Traffic((deep.activations - shallow.activations) / unit, (deep.masks - shallow.masks) / unit)
        for shallow, deep in zip(*totals, strict=True)
    ]


def traffic(path: Path, tokens: int) -> Traffic:
    """Return the bytes that a stored graph moves for each further row of a batch."""
    loaded = rewritten(path, tuned=True, states=False, shared=SharedWeights(np.ascontiguousarray))
    model = _as_cuda_runs_it(loaded, path.parent)
    one, two = (_sizes(model, loaded.feed(_batch(rows, tokens))) for rows in (1, 2))
    return count(model.graph, {name: two[name] - one[name] for name in one}, set(loaded.weights))


def count(graph: ir.Graph, sizes: dict[str, int], weight_inputs: set[str]) -> Traffic:
    """Each operator reads its inputs and writes its outputs once. `sizes` gives each value's bytes by its name."""
    from_tokens, from_keys, activations, masks = set(TOKEN_INPUTS), {KEY_INPUT}, 0, 0
    for node in graph:
        inputs, outputs = (
            [value.name for value in values if value and value.name] for values in (node.inputs, node.outputs)
        )
        for descendants in (from_tokens, from_keys):
            if node.op_type != "Shape" and descendants.intersection(inputs):
                descendants.update(outputs)
        read, written = ([sizes.get(name, 0) for name in names] for names in (inputs, outputs))
        has_weights = any(value.name in weight_inputs or is_weight(value) for value in node.inputs if value)
        if node.op_type in VIEWS or (node.op_type in PRODUCTS and has_weights):
            continue
        if node.op_type == "Gemm" and has_weights:
            # CUDA writes the bias to every row of the output, and the product reads it from there.
            read = written = written if len(inputs) == 3 else []
        elif node.op_type in ("Gather", "Slice"):
            read[0] = min(read[0], written[0])
        if outputs[0] in from_keys and outputs[0] not in from_tokens:
            masks += sum(read) + sum(written)
        else:
            activations += sum(read) + sum(written)
    return Traffic(activations, masks)


def _as_cuda_runs_it(loaded: Rewritten, folder: Path) -> ir.Model:
    if cuda_failure():
        model = ir.from_proto(onnx.load_from_string(loaded.model))
    else:
        with tempfile.TemporaryDirectory() as name:
            open_session(loaded.model, "cuda", weights=folder, save_optimised=Path(name, "model.onnx"))
            model = ir.from_proto(onnx.load(Path(name, "model.onnx"), load_external_data=False))
    ir.external_data.set_base_dir(model.graph, folder)
    return ir.external_data.load_to_model(model)


def _sizes(model: ir.Model, feed: dict[str, Any]) -> dict[str, int]:
    """Run the graph on a CPU, and return the bytes of each value that it computes."""
    runnable = model.clone()
    define_cuda_operators(runnable.graph)
    names = [value.name for node in model.graph for value in node.outputs if value.name]
    proto = ir.to_proto(runnable)
    proto.graph.ClearField("output")
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    values = ort.InferenceSession(proto.SerializeToString(), options, [CPU]).run(names, feed)
    return {name: value.nbytes for name, value in zip(names, values, strict=True)}


def _batch(rows: int, tokens: int) -> dict[str, Any]:
    filled = partial(np.full, dtype=np.int64)
    batch = {name: filled((rows, tokens), name == "attention_mask") for name in TOKEN_INPUTS}
    return batch | {KEY_INPUT: filled((rows, 2 * COEFFICIENTS), 1), ROWS_INPUT: np.arange(rows)}


if __name__ == "__main__":
    sys.exit(main())
