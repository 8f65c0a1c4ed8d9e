"""Opening ONNX Runtime sessions on a device. The engine imports that late, since most commands run no model."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spscore.errors import InputError

if TYPE_CHECKING:
    import onnxruntime as ort

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
ERRORS_ONLY, FATAL_ONLY = 3, 4
FLASH_ATTENTION, EFFICIENT_ATTENTION, UNFUSED_ATTENTION = 1, 2, 16
CUDA_SETTINGS = {
    # Left to itself, attention takes cuDNN, which plans each new shape, or in fp32 a kernel that waits in every layer.
    "sdpa_kernel": FLASH_ATTENTION | EFFICIENT_ATTENTION | UNFUSED_ATTENTION,
    # The session then has one stream, and waits for it once per batch. It must run one batch at a time.
    "use_ep_level_unified_stream": 1,
    # Older versions sum a norm's squares in fp16 without this, and overflow. Newer ones ignore it.
    "enable_skip_layer_norm_strict_mode": 1,
}
SLOW_FUSIONS = ["SkipLayerNormFusion", "BiasGeluFusion"]
"""On a CPU, the operators that these make take longer than the Add and the norm or GELU that they replace."""
LIBRARY_BYTES = 2**30
"""The memory that the arena leaves free. cuBLAS and cuDNN load their kernels outside it, when each is first needed."""


class GpuMemory(NamedTuple):
    """In bytes."""

    free: int
    total: int


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gpu_number(device: str) -> int | None:
    """Return 1 for "cuda:1", 0 for "cuda", and None for "cpu"."""
    return None if device == "cpu" else int(device.partition(":")[2] or 0)


def open_session(
    model: Path | bytes,
    device: str = "cpu",
    threads: int = 1,
    weights: Path | None = None,
    tf32: bool = False,
    *,
    shared_arena: bool = True,
    save_optimised: Path | None = None,
    prepack: bool = True,
) -> "ort.InferenceSession":
    """`weights` is the folder of the files that a graph in memory refers to."""
    import onnxruntime as ort

    options, gpu = ort.SessionOptions(), gpu_number(device)
    if weights:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights))
    if save_optimised:
        options.optimized_model_filepath = str(save_optimised)
    if not prepack:
        options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads = threads
    # Otherwise the threads go on spinning after a run, and take the cores from whatever follows it.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = FATAL_ONLY
    # Batch shapes rarely repeat, so a memory plan for each shape would only pile up.
    options.enable_mem_pattern = False
    # This keeps close to the order in which the nodes were written. The default makes every dropout mask first.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    if gpu is None:
        return ort.InferenceSession(model, options, [CPU], enable_fallback=0, disabled_optimizers=SLOW_FUSIONS)
    # TF32 is on by default and keeps 10 bits of mantissa, which is not the fp32 that a signature claims.
    settings = CUDA_SETTINGS | {"device_id": gpu, "use_tf32": int(tf32)}
    # Naming a GPU makes ONNX Runtime warn that no plugin serves it, which is as it should be.
    ort.set_default_logger_severity(ERRORS_ONLY)
    if shared_arena:
        _register_arena(gpu)
        options.add_session_config_entry("session.use_env_allocators", "1")
    session = ort.InferenceSession(model, options, [(CUDA, settings), CPU], enable_fallback=0)
    # ONNX Runtime lists CUDA as available even when its libraries fail to load, and carries on without it.
    if CUDA not in session.get_providers():
        raise InputError("ONNX Runtime could not load CUDA.")
    return session


def gpu_memory(gpu: int) -> GpuMemory:
    """Ask CUDA's runtime library, which ONNX Runtime has loaded. ONNX Runtime itself does not tell."""
    import onnxruntime as ort

    major = ort.cuda_version.partition(".")[0]
    runtime = ctypes.CDLL(f"cudart64_{major}.dll" if sys.platform == "win32" else f"libcudart.so.{major}")
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if status := runtime.cudaSetDevice(gpu) or runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total)):
        runtime.cudaGetErrorString.restype = ctypes.c_char_p
        raise InputError(f"CUDA failure {status}: {runtime.cudaGetErrorString(status).decode()}")
    return GpuMemory(free.value, total.value)


@cache
def _register_arena(gpu: int) -> None:
    """Register one memory arena for all sessions on the GPU. Otherwise each would keep its own largest batch."""
    import onnxruntime as ort

    free = gpu_memory(gpu).free
    limit = ort.OrtArenaCfg({"max_mem": max(free - LIBRARY_BYTES, free // 2)})
    memory = ort.OrtMemoryInfo("Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, gpu, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator_v2(CUDA, memory, {"device_id": str(gpu)}, limit)
