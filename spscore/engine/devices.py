"""Settling which device a run takes, and in which precision."""

import logging

from spscore.engine.cuda_probe import ABSENT, cuda_failure
from spscore.engine.sessions import gpu_number
from spscore.errors import InputError
from spscore.store.bundle import Bundle

log = logging.getLogger(__name__)


def require_device(device: str, precision: str = "fp32") -> None:
    """Check what was asked for, without looking at this machine."""
    if precision == "int8" and device.startswith("cuda"):
        raise InputError("--precision int8 is for a CPU.\nOn CUDA, use fp16.")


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
    return fastest if lower and not lower.agreement.is_poor else otherwise
