"""How fast this machine multiplies matrices, which bounds every fp32 route."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_ir as ir

from spscore.engine.devices import available_cores, open_session
from spscore_export.graphs.builder import IR_VERSION, OPSET, Builder

TOKENS, WIDTH, INNER = 512, 768, 3072
REPEATS = 60


def gemm_gflops() -> float:
    """ONNX Runtime on one feed-forward product, with a stream on every core."""
    x = ir.val("x", ir.DataType.FLOAT, [TOKENS, WIDTH])
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": OPSET}, name="gemm")
    builder = Builder(graph)
    product = builder.op("MatMul", x, np.ones((WIDTH, INNER), np.float32))
    product.dtype = ir.DataType.FLOAT
    graph.outputs.append(product)
    graph.extend(builder.take_nodes())
    session = open_session(ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString())
    inputs, runs = {"x": np.ones((TOKENS, WIDTH), np.float32)}, REPEATS * available_cores()
    with ThreadPoolExecutor(available_cores()) as streams:
        started = time.perf_counter()
        list(streams.map(lambda _: len(session.run(None, inputs)), range(runs)))
        return 2 * TOKENS * WIDTH * INNER * runs / (time.perf_counter() - started) / 1e9
