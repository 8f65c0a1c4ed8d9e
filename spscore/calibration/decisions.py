"""Answering or abstaining by a rule: the `abstain` column, and the warnings that go with it."""

import json
import logging
import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from spscore.arrays import Floats
from spscore.data.columns import plain
from spscore.data.options import ReadOptions
from spscore.errors import InputError, counted, listed, printable, quoted
from spscore.estimators.catalog import probability_methods
from spscore.estimators.methods import asked_methods
from spscore.metrics.answering import abstentions, without_unanswered
from spscore.metrics.decisions import UNSEEN
from spscore.metrics.drift import drift_of
from spscore.metrics.figures import confidence_of
from spscore.metrics.operating_point import Calibrated, rule_of
from spscore.metrics.scale import are_on_other_scales, scale_of
from spscore.metrics.slices import slice_column
from spscore.options.forms import PathLike, Threshold, is_path
from spscore.render.result import Result
from spscore.render.summary import broken_target_text
from spscore.store.conditions import THRESHOLD
from spscore.store.dump import CONFIDENCE, PART, UNANSWERED, AppliedThreshold, Dump, kept_name
from spscore.store.dump_stream import DumpStream
from spscore.store.threshold import Rule
from spscore.tasks.units import ROW

log = logging.getLogger(__name__)

DRIFT_ROWS = 100_000
LOGIT_ROUNDING = 4e-7
"""The share of a probability, or of its complement, that is lost by storing it as a float32 logit."""


def threshold_given(threshold: Threshold | None) -> float | Rule | None:
    if threshold is None:
        return None
    if is_path(threshold):
        threshold = _number_or_file(threshold)
    if isinstance(threshold, Calibrated):
        if (rule := rule_of(threshold)) is None:
            raise InputError("--threshold: that run of `calibrate` found no threshold.")
        if rule.cascade:
            raise InputError("--threshold: that run of `calibrate` set a cascade.\nGive its bundle to `eval --model`.")
        return rule
    if not isinstance(threshold, numbers.Real) or isinstance(threshold, bool) or not math.isfinite(threshold):
        raise InputError(f"--threshold takes a number, such as 0.9, not {quoted(threshold)}.")
    return float(threshold)


def _number_or_file(given: PathLike) -> float | Calibrated:
    path, usage = Path(given), "--threshold takes a number, or a file that holds what `calibrate --json` printed"
    try:
        # PowerShell's `>` writes UTF-16 or a byte-order mark, which `json` detects.
        return msgspec.convert(json.loads(path.read_bytes()), Calibrated) if path.is_file() else float(str(given))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = "holds something else" if path.is_file() else "is not a number, and there is no such file"
        hint = "\nFor a bundle's threshold, give its folder to `eval --model`." if path.name == THRESHOLD else ""
        raise InputError(f"{usage}. {quoted(given)} {cause}.{hint}") from error


def rule_for(dump: Dump, threshold: float | Rule, typed: Sequence[str]) -> Rule:
    """Return the rule that `--threshold` stands for. A number keeps the dump's target, to be compared with."""
    if isinstance(threshold, Rule):
        if threshold.method not in dump.methods:
            raise InputError(
                f"{dump.name}: has {listed(dump.methods)}, and the threshold is for {threshold.method}.\n"
                "Name that method with --method."
            )
        _require_same_kind(dump, threshold)
        return threshold
    method, earlier = single_method(dump, typed, "--threshold applies to"), dump.provenance.threshold
    confidence = confidence_of(dump, method)
    if threshold > 1 and confidence.max() <= 1:
        message = "%s: no row is answered, because --threshold is %g and %s is never above 1. For 90%%, give 0.9."
        log.warning(message, dump.name, threshold, printable(method))
    rounding = 0.0 if dump.provenance.scored_by else _rounding(confidence, threshold, dump.has("logits"))
    rule = Rule(method=method, threshold=threshold, rounding=rounding)
    if earlier is None:
        return rule
    return replace(
        rule,
        target_risk=earlier.target_risk,
        cost_wrong=earlier.cost_wrong,
        cost_review=earlier.cost_review,
        reviews_truncated=earlier.reviews_truncated,
    )


def _rounding(confidence: Floats, threshold: float, through_logits: bool) -> float:
    """Return how far below the threshold its own value was stored. 0.9 is below 0.9 in float32, or as a logit."""
    with np.errstate(over="ignore"):
        as_float32 = float(np.float32(threshold))
    error = (LOGIT_ROUNDING if through_logits else 1e-12) * min(abs(threshold), max(abs(1 - threshold), 1e-4))
    is_equal = (abs(confidence - threshold) <= error) | (abs(confidence - as_float32) <= error)
    return threshold - float(confidence[is_equal].min(initial=threshold))


def _require_same_kind(dump: Dump, rule: Rule) -> None:
    """Refuse rows of another unit, another log's model or another scale than those that the rule was chosen on."""
    run, again = dump.provenance, "Calibrate on rows like these, or give --threshold a number."
    if rule.unit and rule.unit != (unit := run.conditions.unit or ROW):
        remedy = f"Add --unit {rule.unit}" if unit == ROW else f"Calibrate with --unit {unit}"
        raise InputError(f"{dump.name}: the threshold is for --unit {rule.unit}, and not for each {unit}.\n{remedy}.")
    require_same_model(dump, rule.log_model, "the threshold's held-out rows", again)
    if rule.profile:
        require_same_scale(dump, rule.method, np.array(rule.profile.quantiles), "the threshold's held-out rows", again)


def require_same_model(dump: Dump, log_model: str | None, others: str, remedy: str) -> None:
    """Refuse a log that names another model than the log of the `others` did."""
    if log_model and (own := dump.provenance.log_model) and own != log_model:
        raise InputError(
            f"{dump.name}: is a log of {quoted(own)}, and {others} are from {quoted(log_model)}.\n{remedy}"
        )


def require_same_scale(dump: Dump, method: str, heldout: Floats, others: str, remedy: str) -> None:
    """Refuse confidences that are on another scale than those of the `others`, which are given as `heldout`."""
    if method in dump.provenance.origins and method not in probability_methods(dump):
        # An estimator such as a distance has no bounds, so its leaving a range is a drift and not a slip.
        return
    if are_on_other_scales(heldout, own := given_confidences(dump, method)):
        raise InputError(
            f"{dump.name}: its {printable(method)} is on a scale {scale_of(own)}, and that of {others} is on one "
            f"{scale_of(heldout)}.\nPut both on one scale. {remedy}".rstrip()
        )


def given_confidences(dump: Dump, method: str) -> Floats:
    return confidence_of(without_unanswered(dump.select([CONFIDENCE + method, UNANSWERED])), method)


def single_method(dump: Dump, typed: Sequence[str], purpose: str) -> str:
    """Return the one method that was named, or else the dump's leading one. Refuse a choice that would be arbitrary."""
    named, rule = asked_methods(dump.methods, typed), dump.provenance.threshold
    if len(named) == 1:
        return named[0]
    leading = dump.leading_method()
    if rule and rule.method == leading and leading in named:
        return leading
    if typed or not dump.has_clear_leader:
        raise InputError(f"{dump.name}: {purpose} one method, and it has {listed(named)}.\nName one with --method.")
    log.info("%s: %s %s. To use another method, name it with --method", dump.name, purpose, leading)
    return leading


def with_group_column(reading: ReadOptions, per: str | None, unit: str | None = None) -> ReadOptions:
    """Return options that also copy the column that picks a threshold to the dump.

    `per` is its name in the input or in a dump.
    """
    if per is None or plain(per) == "prediction" or (unit and plain(per) == PART):
        return reading
    bare = per.removeprefix("input_")
    name = bare if kept_name(bare) == per else per
    return reading if plain(name) in map(plain, reading.keep) else replace(reading, keep=(*reading.keep, name))


def with_abstentions(dump: DumpStream, rule: Rule) -> DumpStream:
    """Add the `abstain` column, and warn if the rows have drifted from those that the rule was chosen on."""
    if rule.per:
        rule = replace(rule, per=slice_column(next(dump.blocks()), rule.per, "its threshold"))

    def abstaining(block: Dump) -> Dump:
        return block.with_column("abstain", abstentions(block, rule))

    drifted, profile, earlier = None, rule.profile, dump.provenance.threshold
    if profile and dump.rows:
        # Evenly spaced rows show a drift as well as millions would.
        step = math.ceil(dump.rows / DRIFT_ROWS)
        columns = [CONFIDENCE + rule.method, "group_hash", "abstain", UNANSWERED]
        sample = dump.map(lambda block: abstaining(block.take(np.arange(0, len(block), step))).select(columns)).whole()
        if drifted := drift_of(sample, rule.method, profile).drifted:
            warn_of_drift(dump.name, rule, 1 - float(sample.array("abstain").mean()))
    elif earlier and (earlier.method == rule.method or dump.provenance.has_two_models):
        # Whether the confidences have drifted does not depend on the threshold.
        drifted, profile = earlier.drifted if earlier.drift_tested else None, earlier.profile
    fields = replace(rule, profile=profile).rule_fields()
    applied = AppliedThreshold(**fields, drifted=bool(drifted), drift_tested=drifted is not None)
    return dump.map(abstaining, replace(dump.provenance, threshold=applied))


def warn_of_drift(name: str, rule: Rule, coverage: float) -> None:
    promise = (
        "guarantee"
        if rule.target_risk
        else "cost"
        if rule.cost_wrong
        else "coverage"
        if rule.target_coverage
        else "target"
    )
    log.warning(
        "%s: confidences have drifted from the held-out set's: %.1f%% are answered here, and %.1f%% were there.\n"
        "The threshold's %s holds only for data like that set. Calibrate again on rows like these.",
        *(name, 100 * coverage, 100 * (rule.coverage or 0), promise),
    )


def warn_of_decisions(result: Result) -> None:
    """Warn if labelled rows break the target beyond noise, or if rows went to review because their group is new."""
    answered = result.answered
    if answered is None:
        return
    for unseen in (group for group in answered.per_group if group.value == UNSEEN):
        log.warning(
            "%s: %s went to review, because the held-out rows had no such %s.",
            *(result.source, counted(unseen.rows, "row"), printable(unseen.column)),
        )
    if answered.target_broken:
        log.warning("%s: %s.\nCalibrate again on rows like these.", result.source, broken_target_text(answered))
