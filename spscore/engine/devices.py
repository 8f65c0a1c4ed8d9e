"""Settling which device a run takes and in which precision, and finding out whether CUDA really works."""

import ctypes
import io
import logging
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache

import numpy as np

from spscore.engine.failures import FREE_THE_GPU, is_out_of_memory
from spscore.engine.sessions import CUDA, gpu_number, open_session
from spscore.errors import InputError, first_line
from spscore.store.bundle import Bundle

log = logging.getLogger(__name__)

NO_DRIVER = "no NVIDIA driver was found."
NO_GPU = "the NVIDIA driver finds no GPU. If there is one, check CUDA_VISIBLE_DEVICES, and a container's access to it."
ABSENT = (NO_DRIVER, NO_GPU)
"""The failures of a machine that has no GPU, where nothing is broken."""
INSTALL_CUDA_12 = 'pip install "onnxruntime-gpu[cuda,cudnn]==1.26.*"'
DRIVER_NEEDED = {"12": 525, "13": 580}
X86_64 = ("x86_64", "AMD64")
"""The machines for which ONNX Runtime was built with CUDA 12, as Linux and Windows name them."""
NO_DEVICE_STATUS = 100
# MatMul runs in cuBLAS. Tanh is ONNX Runtime's own kernel, which its wheel may lack for this GPU.
_PROBE = '<ir_version: 9, opset_import: ["": 20]> probe (float[2,2] x) => (float[2,2] y) {z = MatMul(x,x) y = Tanh(z)}'


def require_device(device: str, precision: str | None = None) -> None:
    """Check what was asked for, without looking at this machine."""
    if precision == "int8" and device.startswith("cuda"):
        raise InputError("--precision int8 is for a CPU.\nOn CUDA, use fp16.")


def asked_precision(bundle: Bundle, device: str, requested: str | None) -> str:
    """Return the precision that a run asks of this bundle, or "fast" where that still depends on the device."""
    held = bundle.manifest.held_precisions
    if requested not in (None, "fast"):
        bundle.graph(requested)
        return requested
    if "fp32" in held:
        return requested or "fp32"
    if held == ["int8"] and device.startswith("cuda"):
        raise InputError(
            f"{bundle.path}: has only int8, which is for a CPU.\nUse --device cpu. {bundle.adding('fp16')}"
        )
    return held[0] if len(held) == 1 else "fast"


def choose_device(requested: str, precision: str = "fp32") -> str:
    """Return the device to run on. Asking for CUDA where it does not work is an error."""
    require_device(requested, precision)
    if requested == "cpu" or precision == "int8":
        return "cpu"
    device = "cuda" if requested == "auto" else requested
    failure = cuda_failure(gpu_number(device))
    if failure and requested != "auto":
        raise InputError(f"CUDA cannot be used: {failure}\nTo run without it, use --device cpu.")
    if failure and failure not in ABSENT:
        log.warning("the CPU runs, because CUDA cannot be used: %s", failure)
    return "cpu" if failure else device


def choose_precision(bundle: Bundle, device: str, requested: str) -> str:
    """Return the precision that really runs on `device`.

    "fast" is the device's fastest precision that was faithful to fp32 at export. A CPU has no tf32, and runs fp32.
    """
    if (requested, device) == ("tf32", "cpu"):
        return "fp32"
    if requested != "fast":
        return requested
    fastest, otherwise = ("int8", "fp32") if device == "cpu" else ("fp16", "tf32")
    lower = bundle.manifest.precisions.get(fastest)
    return fastest if lower and not (lower.agreement.is_poor and bundle.manifest.runs_in(otherwise)) else otherwise


@cache
def cuda_failure(gpu: int = 0) -> str | None:
    """Return why the GPU cannot be used, or None where a small graph ran on it."""
    if failure := _driver_failure():
        return failure
    import onnxruntime as ort

    if CUDA not in ort.get_available_providers():
        return (
            "this ONNX Runtime was built without CUDA.\n"
            'Run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install ".[cuda]"` in a checkout of spscore.'
        )
    from onnx.parser import parse_model

    printed = io.StringIO()
    try:
        with redirect_stdout(printed), _native_stderr_to(printed):
            ort.preload_dlls()
            # The shared arena is sized by asking CUDA, which is not yet known to work.
            session = open_session(parse_model(_PROBE).SerializeToString(), f"cuda:{gpu}", shared_arena=False)
            session.run(None, {"x": np.eye(2, dtype=np.float32)})
    except Exception as error:  # ONNX Runtime's errors share no base class.
        return _explained(error, printed.getvalue(), gpu)
    return None


def _driver_failure() -> str | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return NO_DRIVER
    return NO_GPU if driver.cuInit(0) == NO_DEVICE_STATUS else None


def _explained(error: Exception, printed: str, gpu: int) -> str:
    """ONNX Runtime puts the cause after a long C++ signature, or only prints it."""
    import onnxruntime as ort

    error_text, version = f"{error}\n{printed}", str(getattr(ort, "cuda_version", ""))
    wheel = f"ONNX Runtime {ort.__version__}, built for CUDA {version}"
    if "driver version is insufficient" in error_text:
        return f"the NVIDIA driver is too old for {wheel}.\n{_driver_cure(version[:2])}"
    if "no CUDA-capable device" in error_text:
        return NO_GPU
    if re.search("Invalid device ID|invalid device ordinal", error_text):
        return f"there is no GPU number {gpu}. GPUs are numbered from 0, among those in CUDA_VISIBLE_DEVICES."
    if "no kernel image" in error_text:
        return f"{wheel}, has no kernels for this GPU.\n{_kernel_cure(version[:2])}"
    if is_out_of_memory(error):
        return f"the GPU has no free memory.\n{FREE_THE_GPU}."
    if missing := re.search(r"Failed to load[^\n\x1b]*", error_text):
        return f'{missing[0]}.\nInstall the CUDA libraries: in a checkout of spscore, run pip install ".[cuda]"'
    cause = re.search(r"(CUDA|CUBLAS|CUDNN) (failure|error)[^;\n]*", error_text)
    return f"{cause[0].strip()} ({wheel})." if cause else first_line(error)


def _driver_cure(cuda: str) -> str:
    if cuda not in DRIVER_NEEDED:
        return "Update the driver."
    update = f"CUDA {cuda} needs driver {DRIVER_NEEDED[cuda]} or later. Update the driver."
    return update if cuda == "12" else f"{update} {_cuda_12_cure('Or, with driver 525 or later')}"


def _kernel_cure(cuda: str) -> str:
    """The GPUs are those whose code is in the wheels of ONNX Runtime 1.32 and, for CUDA 12, of 1.26."""
    if cuda == "12":
        return "It has them for the P100 and every later GPU."
    if platform.machine() not in X86_64:
        return f"On ARM it has them for the L4, L40, H100, GH200 and Blackwell GPUs. {_cuda_12_cure('For others')}"
    others = _cuda_12_cure("For a B200, B300, V100 or P100")
    return f"It has them for the T4, A10, A100, L4, L40, H100, H200 and RTX 20 to 50 series. {others}"


def _cuda_12_cure(condition: str) -> str:
    if platform.machine() not in X86_64:
        return "ONNX Runtime's build for the older CUDA 12 exists only on x86-64."
    return f"{condition}, use the build for CUDA 12, which exists only on x86-64: {INSTALL_CUDA_12}"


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
