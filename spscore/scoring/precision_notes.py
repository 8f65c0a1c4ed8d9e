"""Telling the user what a precision costs, and what another one would save."""

import logging
import time
from datetime import timedelta

import numpy as np

from spscore.engine.devices import choose_precision
from spscore.engine.engine import Engine
from spscore.engine.sequences import Sequences
from spscore.errors import InputError
from spscore.store.bundle import Bundle

log = logging.getLogger(__name__)

LONG_SECONDS, LONG_CUDA_SECONDS = 120, 30
WORTHWHILE_SPEEDUP = 1.2
CPU_TRIAL_TOKENS = 256


def warn_of_precision(bundle: Bundle, precision: str, device: str) -> None:
    lower = bundle.manifest.precisions.get(precision)
    if lower and lower.agreement.is_poor:
        moved, rows, same = lower.agreement.mean_change, lower.agreement.rows, lower.agreement.same_predictions
        log.warning(
            "%s\nCompare it with fp32 on rows of your own before you rely on it. export --sample FILE does that.",
            f"{bundle.path}: at export, {precision} moved {moved:.1%} of a row's probability on average, "
            f"and changed {rows - same} of {rows} predictions.",
        )
    if (precision, device) == ("fp16", "cpu"):
        log.warning("fp16 is for CUDA. A CPU gains nothing from it.")


def faster_precision(engine: Engine, seconds_spent: float, seconds_left: float, task: str = "") -> str | None:
    """Return the precision that a long fp32 run should be compared with, if there is one."""
    faster = choose_precision(engine.bundle, engine.device, "fast")
    long = LONG_SECONDS if engine.device == "cpu" else LONG_CUDA_SECONDS
    # A run's first moments are slow, and say little about the rest.
    is_long = seconds_left >= long and seconds_spent >= long / 10
    lower = engine.bundle.manifest.precisions.get(faster)
    could_be_faster = engine.precision == "fp32" and faster != "fp32" and not (lower and task in lower.unfit_for)
    return faster if could_be_faster and is_long and log.isEnabledFor(logging.INFO) else None


def suggest_precision(engine: Engine, faster: str, inputs: Sequences, seconds_left: float) -> None:
    """Say how much time `faster` would save. The gain differs widely between devices, so it is timed on this one."""
    bundle, on_cpu = engine.bundle, engine.device == "cpu"
    rows = (CPU_TRIAL_TOKENS if on_cpu else engine.budget) // inputs.lengths[0]
    batch = inputs.take(np.zeros(max(1, rows), np.int64))
    try:
        speedup = _seconds(engine, "fp32", batch) / _seconds(engine, faster, batch)
    except InputError:
        # The advice is not worth ending the run for, as when memory has no room for a second copy of the model.
        return
    if speedup >= WORTHWHILE_SPEEDUP:
        saved, left = (timedelta(seconds=round(seconds_left * share)) for share in (1 - 1 / speedup, 1))
        lower, flag = bundle.manifest.precisions.get(faster), faster if on_cpu else f"fast ({faster})"
        moved = f" At export it moved {lower.agreement.mean_change:.2%} of a row's probability." if lower else ""
        log.info(
            "%s\nCalibrators and thresholds hold for one precision, so it would need its own",
            f"--precision {flag} would save about {saved} of the {left} left.{moved}",
        )


def _seconds(running: Engine, precision: str, batch: Sequences) -> float:
    """Time one batch. On a CPU only this thread's time counts, so other programs do not disturb the figure."""
    engine = type(running)(running.bundle, running.device, precision, 1, running.budget, single_examples=True)
    clock = time.thread_time if running.device == "cpu" else time.perf_counter
    engine.score(batch)
    started = clock()
    engine.score(batch)
    return max(clock() - started, 1e-9)
