"""The deployments that a bundle holds: finding a run's threshold, and saying why something does not hold."""

import logging
from dataclasses import replace

from spscore.errors import InputError, listed, shell_words
from spscore.options.forms import PathLike
from spscore.store.bundle import Bundle
from spscore.store.calibrators import ProbabilityMap, calibrated_methods, read_calibrator
from spscore.store.conditions import OWN_TASK, THRESHOLD, Conditions, Variant, calibrate_command, stored_variants
from spscore.store.dump import HASH_DIGITS
from spscore.store.threshold import StoredThreshold, read_threshold
from spscore.tasks.catalog import task_named
from spscore.tasks.units import ROW
from spscore.tasks.variants import exported, resolve_variant

log = logging.getLogger(__name__)

LISTED_VARIANTS = 5


def stored_threshold(bundle: Bundle, variant: Variant) -> StoredThreshold | None:
    """Return a variant's threshold, or None. Refuse a variant that narrowly misses one.

    Wholly other labels are another use of the bundle, for which nothing is deployed.
    """
    if stored := read_threshold(bundle.path, variant):
        return stored
    alike = [one for one in _with_thresholds(bundle) if (one.task, one.unit) == (variant.task, variant.unit)]
    near = [one for one in alike if not variant.labels or set(one.labels) & set(variant.labels)]
    others = "".join(f"\nIt has one for: {shell_words(one.flags)}" for one in (near or alike)[:LISTED_VARIANTS])
    if near:
        raise InputError(f"{bundle.path}: its threshold is for other labels or another prompt.{others}")
    other_unit = None if variant.unit else task_named(variant.task or bundle.manifest.task).output.unit
    if _has_threshold(bundle, replace(variant, unit=other_unit)):
        unit = other_unit or ROW
        raise InputError(f"{bundle.path}: its threshold is for each {unit}.\nScore with --unit {unit}.")
    if alike:
        log.warning("%s: has no threshold for these labels and this prompt, so no row abstains.%s", bundle.path, others)
    return None


def require_threshold(bundle: Bundle, asked: Variant) -> StoredThreshold:
    """The error names the bundle's other thresholds by their keywords, since only `Predictor` needs one."""
    variant = resolve_variant(exported(bundle), asked)
    if stored := read_threshold(bundle.path, variant):
        return stored
    command = f"spscore calibrate HELDOUT {shell_words([f'--model={bundle.path}', *variant.flags])} --target-risk R"
    others = "".join(
        "\nIt has one for: " + ", ".join(f"{name}={value!r}" for name, value in one.keywords.items())
        for one in _with_thresholds(bundle)[:LISTED_VARIANTS]
    )
    scope = " for this task" if others or variant.keywords else ""
    raise InputError(f"{bundle.path}: has no threshold{scope}.\nSet one: {command}{others}")


def _with_thresholds(bundle: Bundle) -> list[Variant]:
    return [one for one in stored_variants(bundle.path) if _has_threshold(bundle, one)]


def _has_threshold(bundle: Bundle, variant: Variant) -> bool:
    return (variant.folder(bundle.path) / THRESHOLD).exists()


def settings_of(conditions: Conditions, bundle: Bundle) -> dict[str, object]:
    """Return the options of an earlier run, such as a threshold's, or none if it was not a run of this bundle."""
    return conditions.settings | conditions.variant.keywords if conditions.holds_for(bundle) else {}


def mismatch(fitted: StoredThreshold | ProbabilityMap, now: Conditions, calibrator_sha256: str | None) -> str:
    """Say what a threshold or a map was made with that a method's confidences were not. The text is empty if it holds.

    `calibrator_sha256` is the hash of the calibrator that made those confidences, or its start.
    """
    if differences := fitted.conditions.differences(now):
        return differences
    if (fitted.calibrator_sha256 or "")[:HASH_DIGITS] != (calibrator_sha256 or "")[:HASH_DIGITS]:
        return f"another {fitted.method} calibrator"
    return ""


def threshold_problem(stored: StoredThreshold, bundle: Bundle, now: Conditions) -> str | None:
    """Return why the bundle's threshold does not hold for a run, with how to set it again. Return None if it holds."""
    calibrator = read_calibrator(bundle.path, stored.method, stored.conditions.variant)
    if not (cause := mismatch(stored, now, calibrator.sha256 if calibrator else None)):
        return None
    deployed = stored.conditions.precision
    if deployed != now.precision and not stored.conditions.holds_for(bundle):
        cause = f"the {deployed} graph of an earlier export"
        # After a new export a run falls back on fp32, so the hint names the precision that was deployed.
        if now.precision == "fp32" and deployed in {"tf32", *bundle.manifest.precisions}:
            now = replace(now, precision=deployed)
    return f"{bundle.path}: its threshold was set with {cause}.\n{set_threshold_again(bundle.path, stored, now)}"


def set_threshold_again(model: PathLike, stored: StoredThreshold, conditions: Conditions) -> str:
    """Advise the stored threshold's method and target, for runs under `conditions`."""
    return f"Set it again: {calibrate_command(model, conditions, stored.method, shell_words(stored.target_flags))}"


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
    if conditions.precision and not bundle.manifest.runs_in(conditions.precision):
        conditions = replace(conditions, precision=None)
    return [f"--model={bundle.path}", *(flag for flag in conditions.flags if flag != f"--max-length={limit}")]
