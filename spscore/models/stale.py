"""The calibrators and the threshold that an export has kept, and that do not hold for the new bundle."""

import logging
from dataclasses import replace

from spscore.errors import InputError, listed, shell_words
from spscore.store.bundle import Bundle
from spscore.store.calibrators import calibrated_methods, read_calibrator
from spscore.store.conditions import Conditions
from spscore.store.threshold import read_threshold
from spscore.store.variant import OWN_TASK, Variant, stored_variants

log = logging.getLogger(__name__)


def warn_of_stale_calibration(bundle: Bundle, earlier_max_length: int) -> None:
    """Name what will be refused, with the commands that fit it again under the settings that it had."""
    for variant in (OWN_TASK, *stored_variants(bundle.path)):
        _warn_of_variant(bundle, variant, earlier_max_length)


def _warn_of_variant(bundle: Bundle, variant: Variant, earlier_max_length: int) -> None:
    names, commands = [], {}

    def command(method: str, conditions: Conditions, *target: str) -> str:
        flags = _flags(conditions, bundle, earlier_max_length)
        return shell_words(["spscore", "calibrate", "HELDOUT", "--method", method, *target, *flags])

    for method in calibrated_methods(bundle.path, variant):
        try:
            calibrator = read_calibrator(bundle.path, method, variant)
        except InputError as error:
            log.warning("%s", error)
            continue
        if calibrator and not calibrator.conditions.holds_for(bundle):
            names.append(f"the {method} calibrator")
            commands[method] = command(method, calibrator.conditions)
    try:
        threshold = read_threshold(bundle.path, variant)
    except InputError as error:
        log.warning("%s", error)
        threshold = None
    if threshold and not threshold.conditions.holds_for(bundle):
        names.append("the threshold")
        # Setting a threshold also fits its method's calibrator.
        commands[threshold.method] = command(threshold.method, threshold.conditions, *threshold.target_flags)
    if names:
        log.warning(
            "these were kept, but will be refused, since the bundle's graphs, weights or settings have changed: %s.\n"
            "Fit them again on your held-out rows:\n%s",
            *(listed(names), "\n".join(commands.values())),
        )


def _flags(conditions: Conditions, bundle: Bundle, earlier_max_length: int) -> list[str]:
    limit = bundle.manifest.max_length
    # A length that was only the earlier bundle's default gives way to the new one's.
    if (conditions.max_length or limit) >= min(earlier_max_length, limit):
        conditions = replace(conditions, max_length=limit)
    if conditions.precision in bundle.manifest.missing_precisions:
        conditions = replace(conditions, precision="fp32")
    return [f"--model={bundle.path}", *(flag for flag in conditions.flags if flag != f"--max-length={limit}")]
