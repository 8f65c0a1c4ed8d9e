"""optimum's optimised and quantised graphs, on a bare ONNX Runtime session."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime as ort

from benchmarks.contenders.peer import scorer
from benchmarks.contenders.serving import Scores, Setup, serve

GRAPHS = {"fp32": "optimum/model_optimized.onnx", "int8": "optimum/model_optimized_quantized.onnx"}


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = setup.cores // setup.streams
    session = ort.InferenceSession(setup.path(GRAPHS[setup.precision]), options, ["CPUExecutionProvider"])
    return scorer(setup, lambda inputs: session.run(None, inputs))


if __name__ == "__main__":
    serve(load)
