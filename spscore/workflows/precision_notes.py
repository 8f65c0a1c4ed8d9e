"""Telling the user what a precision costs, and what another would save."""

import datetime
import logging
import time
from collections.abc import Sequence

from spscore.engine.batching import Tokens
from spscore.engine.engine import Engine
from spscore.store.bundle import Bundle

log = logging.getLogger(__name__)

LONG_SECONDS = 120
WORTHWHILE_SPEEDUP = 1.2
TRIAL_TOKENS = 256


def warn_of_precision(bundle: Bundle, precision: str, device: str) -> None:
    lower = bundle.manifest.precisions.get(precision)
    if lower and lower.agreement.is_poor:
        log.warning(
            "%s: at export, %s moved %.1f%% of a row's probability on average, and changed %d of %d predictions.\n"
            "Compare it with fp32 on rows of your own before you rely on it.",
            *(bundle.path, precision, 100 * lower.agreement.mean_change),
            *(lower.agreement.rows - lower.agreement.same_predictions, lower.agreement.rows),
        )
    if (precision, device) == ("fp16", "cpu"):
        log.warning("fp16 is for CUDA. On a CPU it is slower than fp32.")


def suggest_int8(bundle: Bundle, example: Tokens, seconds_left: float) -> None:
    """For an fp32 run on a CPU. The gain differs much between CPUs, so it is timed on this one."""
    lower = bundle.manifest.precisions.get("int8")
    if lower is None or lower.agreement.is_poor or seconds_left < LONG_SECONDS or not log.isEnabledFor(logging.INFO):
        return
    batch = [example] * max(1, TRIAL_TOKENS // len(example))
    speedup = _seconds(bundle, "fp32", batch) / _seconds(bundle, "int8", batch)
    if speedup >= WORTHWHILE_SPEEDUP:
        log.info(
            "--precision int8 would save about %s of the %s left. At export it moved %.2f%% of a row's probability",
            *(
                datetime.timedelta(seconds=round(seconds))
                for seconds in (seconds_left * (1 - 1 / speedup), seconds_left)
            ),
            100 * lower.agreement.mean_change,
        )


def _seconds(bundle: Bundle, precision: str, batch: Sequence[Tokens]) -> float:
    """Of this thread alone, since the run goes on meanwhile."""
    engine = Engine(bundle, precision=precision, threads=1, single_examples=True)
    engine.run(batch)
    started = time.thread_time()
    engine.run(batch)
    return max(time.thread_time() - started, 1e-9)
