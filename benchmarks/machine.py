"""What this machine is, and how fast it multiplies matrices, which bounds every route."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import CONTRIB, IR_VERSION, OPSET, Builder
from spscore.engine.sessions import available_cores, open_session

TOKENS, WIDTH, INNER = 512, 768, 3072
REPEATS = 20


def features() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    return [flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in flags]


def has_vnni() -> bool:
    return any("vnni" in flag for flag in features())


def description() -> str:
    name = "".join(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1])
    return f"{name} ({', '.join(features())}), {available_cores()} cores"


def gemm_rates() -> dict[str, float]:
    """Return the operations per second of each precision, on one feed-forward product."""
    return {"fp32": _cpu_rate(np.dtype(np.float32)), "int8": _cpu_rate(np.dtype(np.uint8))}


def _cpu_rate(dtype: np.dtype[np.generic]) -> float:
    """Time ONNX Runtime with a stream on every core, and return the best of three tries."""
    x = ir.val("x", ir.DataType.from_numpy(dtype), [TOKENS, WIDTH])
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": OPSET, CONTRIB: 1}, name="gemm")
    builder, generator = Builder(graph), np.random.default_rng(0)
    weights = generator.integers(-64, 64, (WIDTH, INNER))
    if dtype == np.uint8:
        product = builder.op("MatMulInteger", x, weights.astype(np.int8))
    else:
        product = builder.op("MatMul", x, weights.astype(np.float32))
    product.dtype = ir.DataType.INT32 if dtype == np.uint8 else ir.DataType.FLOAT
    graph.outputs.append(product)
    graph.extend(builder.take_nodes())
    session = open_session(ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString())
    inputs, runs = {"x": generator.integers(0, 256, (TOKENS, WIDTH)).astype(dtype)}, REPEATS * available_cores()
    seconds = []
    with ThreadPoolExecutor(available_cores()) as streams:
        for _ in range(3):
            started = time.perf_counter()
            list(streams.map(lambda _: len(session.run(None, inputs)), range(runs)))
            seconds.append(time.perf_counter() - started)
    return 2 * TOKENS * WIDTH * INNER * runs / min(seconds)
