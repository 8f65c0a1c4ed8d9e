"""A checkpoint as optimum's and OpenVINO's graphs, each made as its documentation advises."""

import json
import sys
from pathlib import Path

import nncf
import onnx
import openvino
import torch
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import AutoOptimizationConfig, AutoQuantizationConfig, ORTOptimizer, ORTQuantizer
from transformers import AutoModelForSequenceClassification

from benchmarks.contenders.peer import Texts
from benchmarks.contenders.serving import Setup

CALIBRATION_ROWS = 128


def to_optimum(setup: Setup) -> None:
    task = "question-answering" if setup.answers_questions else "text-classification"
    exported, folder = setup.path("exported"), setup.path("optimum")
    main_export(str(setup.path("checkpoint")), exported, task=task, do_validation=False)
    # O2 is every fusion that keeps the function; O3 approximates GELU.
    optimizer = ORTOptimizer.from_pretrained(exported)
    # Shape inference copies all the weights at each of DeBERTa's branches, and runs out of memory.
    settings = AutoOptimizationConfig.O2(disable_shape_inference=optimizer.model_type == "deberta-v2")
    optimizer.optimize(settings, folder)


def quantise_for_optimum(setup: Setup, vnni: bool) -> None:
    folder = setup.path("optimum")
    # The quantiser needs the types of the fused operators' outputs.
    optimised = folder / "model_optimized.onnx"
    graph = SymbolicShapeInference.infer_shapes(onnx.load(optimised), auto_merge=True)
    onnx.save(graph, optimised)
    print("fused attention nodes:", sum(node.op_type.endswith("Attention") for node in graph.graph.node))
    settings = {"is_static": False, "per_channel": True}
    if vnni:
        quantisation = AutoQuantizationConfig.avx512_vnni(**settings)
    else:
        # The avx2 preset has unsigned weights, whose kernel is a quarter slower than this one's.
        quantisation = AutoQuantizationConfig.avx512(**settings, reduce_range=True)
    quantisation.operators_to_quantize = ["MatMul", "Attention"]
    ORTQuantizer.from_pretrained(folder, optimised.name).quantize(quantisation, folder)


def to_openvino(setup: Setup, rows: Path | None) -> None:
    texts = Texts(setup)
    if texts.config["model_type"] == "deberta-v2":
        # OpenVINO cannot run the branches in DeBERTa's ONNX graph, so it converts the PyTorch model.
        network = AutoModelForSequenceClassification.from_pretrained(setup.path("checkpoint"), torchscript=True)
        example = dict.fromkeys(("input_ids", "attention_mask"), torch.ones((2, 16), dtype=torch.int64))
        model = openvino.convert_model(network, example_input=example)
    else:
        model = openvino.convert_model(setup.path("exported/model.onnx"))
    openvino.save_model(model, setup.path("openvino/fp32.xml"), compress_to_fp16=False)
    if rows is None:
        return
    examples = nncf.Dataset([texts.padded(windows[:1]) for windows in texts.read(rows.read_bytes().splitlines())[1]])
    quantised = nncf.quantize(model, examples, model_type=nncf.ModelType.TRANSFORMER, subset_size=CALIBRATION_ROWS)
    openvino.save_model(quantised, setup.path("openvino/int8.xml"), compress_to_fp16=False)


if __name__ == "__main__":
    given = Setup(**json.loads(sys.argv[1]))
    to_optimum(given)
    if quantised := sys.argv[3] != "fp32":
        quantise_for_optimum(given, vnni=sys.argv[3] == "vnni")
    to_openvino(given, Path(sys.argv[2]) if quantised else None)
