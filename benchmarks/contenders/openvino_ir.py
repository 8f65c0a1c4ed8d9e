"""OpenVINO, with a request for each stream. In bf16 it needs a CPU that has it, and falls back to fp32 elsewhere."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from numpy.typing import NDArray

from benchmarks.contenders.peer import Inputs, scorer
from benchmarks.contenders.serving import Scores, Setup, serve


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    graph = setup.path(f"openvino/{'int8' if setup.precision == 'int8' else 'fp32'}.xml")
    settings = {"NUM_STREAMS": setup.streams, "INFERENCE_NUM_THREADS": setup.cores}
    if setup.precision != "int8":
        settings |= {"INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[setup.precision]}
    compiled, own = openvino.Core().compile_model(graph, "CPU", settings), threading.local()
    # Two threads can deadlock if both make OpenVINO's first use of NumPy.
    openvino.Tensor(np.zeros(1)).data.fill(0)

    def run(inputs: Inputs) -> tuple[NDArray[Any], ...]:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        own.request.start_async(inputs)
        own.request.wait()
        return tuple(tensor.data for tensor in own.request.output_tensors)

    return scorer(setup, run)


if __name__ == "__main__":
    serve(load)
