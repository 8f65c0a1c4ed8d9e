"""Telling the user what a precision costs, and what another would save."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from spscore.engine.batching import Tokens
from spscore.engine.engine import Engine
from spscore.errors import InputError
from spscore.store.bundle import Bundle

log = logging.getLogger(__name__)

LONG_SECONDS = 120
WORTHWHILE_SPEEDUP = 1.2
TRIAL_TOKENS = 256


def warn_of_precision(bundle: Bundle, precision: str, device: str) -> None:
    lower = bundle.manifest.precisions.get(precision)
    if lower and lower.agreement.is_poor:
        moved, rows, same = lower.agreement.mean_change, lower.agreement.rows, lower.agreement.same_predictions
        log.warning(
            "%s\nCompare it with fp32 on rows of your own before you rely on it.",
            f"{bundle.path}: at export, {precision} moved {moved:.1%} of a row's probability on average, "
            f"and changed {rows - same} of {rows} predictions.",
        )
    if (precision, device) == ("fp16", "cpu"):
        log.warning("fp16 is for CUDA. A CPU gains nothing from it.")


def suggest_int8(bundle: Bundle, example: Tokens, seconds_left: float) -> None:
    """For an fp32 run on a CPU. The gain differs much between CPUs, so it is timed on this one."""
    lower = bundle.manifest.precisions.get("int8")
    if lower is None or lower.agreement.is_poor or seconds_left < LONG_SECONDS or not log.isEnabledFor(logging.INFO):
        return
    batch = [example] * max(1, TRIAL_TOKENS // len(example))
    try:
        speedup = _seconds(bundle, "fp32", batch) / _seconds(bundle, "int8", batch)
    except InputError:
        # Advice is not worth a run, as where memory has no room for a second copy of the model.
        return
    if speedup >= WORTHWHILE_SPEEDUP:
        saved, left = (timedelta(seconds=round(seconds_left * share)) for share in (1 - 1 / speedup, 1))
        log.info(
            "%s\nCalibrators and thresholds hold for one precision, so it would need its own",
            f"--precision int8 would save about {saved} of the {left} left. "
            f"At export it moved {lower.agreement.mean_change:.2%} of a row's probability.",
        )


def _seconds(bundle: Bundle, precision: str, batch: Sequence[Tokens]) -> float:
    """Of this thread alone, since the run goes on meanwhile."""
    engine = Engine(bundle, precision=precision, threads=1, single_examples=True)
    engine.run(batch)
    started = time.thread_time()
    engine.run(batch)
    return max(time.thread_time() - started, 1e-9)
