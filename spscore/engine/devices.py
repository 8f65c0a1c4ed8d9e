"""Finding out whether CUDA really loads, and opening sessions on the device that was chosen."""

import ctypes
import io
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

from spscore.arrays import Floats32, Ints
from spscore.errors import InputError, first_line, require_choice

log = logging.getLogger(__name__)

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
DEVICES = ("auto", "cpu", "cuda")
FATAL_ONLY = 4


def choose_device(requested: str) -> str:
    """ "cuda" or "cpu". Asking for CUDA where it does not load is an error."""
    require_choice("--device", requested, DEVICES)
    if requested == "cpu":
        return "cpu"
    failure = cuda_failure()
    if failure is None:
        return "cuda"
    if requested == "cuda":
        raise InputError(f"CUDA cannot be used: {failure}\nSee `spscore doctor`, or use --device cpu.")
    if _driver_failure() is None:
        log.warning("there is an NVIDIA driver, but CUDA cannot be used, so the CPU runs: %s", failure)
    return "cpu"


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def open_session(
    model: Path | bytes, device: str = "cpu", threads: int = 1, weights: Path | None = None
) -> ort.InferenceSession:
    """`weights` is the folder of the files that a graph in memory refers to."""
    options = ort.SessionOptions()
    if weights:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights))
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY
    # Batch shapes rarely repeat, so a memory plan for each shape would only pile up.
    options.enable_mem_pattern = False
    # TF32 is on by default and keeps 10 bits of mantissa, which is not the fp32 that the signature claims.
    providers = [(CUDA, {"use_tf32": 0}), CPU] if device == "cuda" else [CPU]
    # On a CPU, SkipLayerNormalization takes several times as long as the Add and LayerNormalization it fuses.
    # On CUDA it may sum squares in fp16, where LayerNormalization sums them in fp32.
    unfused = ["SkipLayerNormFusion"]
    session = ort.InferenceSession(model, options, providers, enable_fallback=0, disabled_optimizers=unfused)
    # ONNX Runtime lists CUDA as available even when its libraries fail to load, and carries on without it.
    if device == "cuda" and CUDA not in session.get_providers():
        raise InputError("ONNX Runtime could not load CUDA.")
    session.disable_fallback()
    return session


def run_bound(session: ort.InferenceSession, inputs: Mapping[str, Ints], device: str) -> list[Floats32]:
    """With the inputs and outputs bound on `device`, so that each crosses to it once."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name, device)
    session.run_with_iobinding(binding)
    return list(binding.copy_outputs_to_cpu())


@cache
def cuda_failure() -> str | None:
    """Why CUDA cannot be used, or None where a small graph ran on it."""
    if CUDA not in ort.get_available_providers():
        return "this ONNX Runtime was built without CUDA. It takes the onnxruntime-gpu wheel, alone."
    return _driver_failure() or _probe_failure()


def _driver_failure() -> str | None:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        return f"no NVIDIA driver was found ({error})."
    return None


def _probe_failure() -> str | None:
    from onnx.parser import parse_model

    graph = '<ir_version: 9, opset_import: ["": 20]> probe (float[2,2] x) => (float[2,2] y) {y = MatMul(x,x)}'
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), _native_stderr_to(printed):
            ort.preload_dlls()
            session = open_session(parse_model(graph).SerializeToString(), "cuda")
            session.run(None, {"x": np.eye(2, dtype=np.float32)})
    except Exception as error:  # ONNX Runtime's errors share no base class.
        # The library that is missing is only printed, never raised.
        missing = re.search(r"Failed to load[^\n\x1b]*", printed.getvalue())
        if missing:
            return f"{missing[0]}. The [cuda] extra installs the CUDA libraries."
        return first_line(error)
    return None


@contextmanager
def _native_stderr_to(sink: io.StringIO) -> Iterator[None]:
    with tempfile.TemporaryFile("w+", errors="replace") as capture:
        stderr = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            capture.seek(0)
            sink.write(capture.read())
