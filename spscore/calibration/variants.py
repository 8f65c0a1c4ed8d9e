"""Finding the threshold for a run's task, labels, prompt and unit, among those that a bundle holds."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spscore.errors import InputError, shell_words
from spscore.scoring.options import split_options
from spscore.store.bundle import Bundle
from spscore.store.threshold import THRESHOLD, StoredThreshold, read_threshold
from spscore.store.variant import Variant, stored_variants
from spscore.tasks.catalog import task_named
from spscore.tasks.resolve import exported, resolve_variant
from spscore.tasks.units import ROW

log = logging.getLogger(__name__)

LISTED_VARIANTS = 5


def threshold_for(bundle: Bundle, options: Mapping[str, Any]) -> StoredThreshold | None:
    """Return the threshold for what `options` ask. If only other labels, prompts or units have one, say so."""
    variant = _asked(bundle, options)
    if stored := read_threshold(bundle.path, variant):
        return stored
    other_unit = None if variant.unit else task_named(variant.task or bundle.manifest.task).unit
    if near := [one for one in _with_thresholds(bundle) if (one.task, one.unit) == (variant.task, variant.unit)]:
        others = "".join(f"\nIt has one for: {shell_words(one.flags)}" for one in near[:LISTED_VARIANTS])
        log.warning("%s: has no threshold for these labels and this prompt, so no row abstains.%s", bundle.path, others)
    elif _has_threshold(bundle, replace(variant, unit=other_unit)):
        log.info(
            "%s: its threshold is for --unit %s, so nothing is withheld in this run.", bundle.path, other_unit or ROW
        )
    return None


def require_threshold(bundle: Bundle, options: Mapping[str, Any]) -> StoredThreshold:
    """The error names the bundle's other thresholds by their keywords, since only `Predictor` needs one."""
    variant = _asked(bundle, options)
    if stored := read_threshold(bundle.path, variant):
        return stored
    command = f"spscore calibrate HELDOUT {shell_words([f'--model={bundle.path}', *variant.flags])} --target-risk R"
    others = "".join(
        "\nIt has one for: " + ", ".join(f"{name}={value!r}" for name, value in one.keywords.items())
        for one in _with_thresholds(bundle)[:LISTED_VARIANTS]
    )
    scope = " for this task" if others or variant.keywords else ""
    raise InputError(f"{bundle.path}: has no threshold{scope}.\nSet one: {command}{others}")


def _asked(bundle: Bundle, options: Mapping[str, Any]) -> Variant:
    return resolve_variant(exported(bundle), split_options(options)[1].variant)


def _with_thresholds(bundle: Bundle) -> list[Variant]:
    return [one for one in stored_variants(bundle.path) if _has_threshold(bundle, one)]


def _has_threshold(bundle: Bundle, variant: Variant) -> bool:
    return (variant.folder(bundle.path) / THRESHOLD).exists()
