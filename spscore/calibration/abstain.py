"""Applying a bundle's threshold."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from spscore.calibration.group_column import keeping
from spscore.calibration.hints import set_threshold_again
from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, counted, printable, quoted
from spscore.estimators.protocol import Estimator
from spscore.metrics.answering import abstentions
from spscore.metrics.decisions import UNSEEN
from spscore.metrics.drift import has_drifted
from spscore.metrics.figures import confidence_of
from spscore.metrics.slices import slice_column
from spscore.render.result import Result
from spscore.render.summary import broken_target_text
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle
from spscore.store.calibrators import read_calibrator
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, AppliedThreshold, Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.threshold import Rule, StoredThreshold

log = logging.getLogger(__name__)

DRIFT_ROWS = 100_000


def with_settings_of(conditions: Conditions, bundle: Bundle, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Fill the options that were not given from an earlier run of the same bundle, such as a threshold's."""
    if not conditions.holds_for(bundle):
        return options
    given = {name: value for name, value in options.items() if value is not None}
    return conditions.settings | conditions.variant.keywords | given


def mismatch(stored: StoredThreshold, bundle: Bundle, now: Conditions) -> str | None:
    """Return why the threshold does not hold for a run, or None if it holds."""
    if stored.conditions.precision != now.precision and not stored.conditions.holds_for(bundle):
        return f"{bundle.path}: its threshold was set for the {stored.conditions.precision} graph of an earlier export"
    if differences := stored.conditions.differences(now.for_method(stored.conditions.samples is not None)):
        return f"{bundle.path}: its threshold was set with {differences}"
    calibrator = read_calibrator(bundle.path, stored.method, stored.conditions.variant)
    if stored.calibrator_sha256 != (calibrator and calibrator.sha256):
        return f"{bundle.path}: its threshold was set for another {stored.method} calibrator than the one it now holds"
    return None


def hint_for_mismatch(stored: StoredThreshold, bundle: Bundle, now: Conditions) -> str:
    """After a new export a run falls back on fp32, so the hint names the precision that was deployed."""
    deployed = stored.conditions.precision
    if not stored.conditions.holds_for(bundle) and deployed in {"tf32", *bundle.manifest.precisions}:
        now = replace(now, precision=deployed) if now.precision == "fp32" else now
    return set_threshold_again(bundle.path, stored, now)


def applies(
    stored: StoredThreshold, scorer: Scorer, estimators: Sequence[Estimator], by_default: bool, refitted: bool
) -> bool:
    """Return whether a run gets an `abstain` column. A run that relies on the threshold fails if it does not hold."""
    if stored.method not in (estimator.name for estimator in estimators if not estimator.is_custom):
        log.info("the threshold is for %s, which was not asked for, so there is no abstain column", stored.method)
        return False
    problem = mismatch(stored, scorer.bundle, scorer.conditions)
    if refitted and stored.calibrator_sha256:
        problem = f"--heldout replaces the {stored.method} calibrator that the threshold was set for"
    if problem and by_default:
        again = hint_for_mismatch(stored, scorer.bundle, scorer.conditions)
        remedy = "Leave out --heldout." if refitted and stored.calibrator_sha256 else again
        raise InputError(f"{problem}.\n{remedy}\nOr score without the threshold, by naming a --method.")
    if problem:
        log.warning("%s, so there is no abstain column.", problem)
    return problem is None


def read_for(
    rule: Rule | None, scorer: Scorer, table: Table, reading: ReadOptions, by_default: bool
) -> tuple[Dataset, Rule | None]:
    """Check a file, with the column that the rule picks thresholds by. Return it with the rule, if that can apply."""
    with_column = keeping(reading, rule.per if rule else None, scorer.conditions.unit)
    if rule is None or with_column == reading:
        return scorer.check(table, reading), rule
    with suppress(InputError):
        return scorer.check(table, with_column), rule
    # Any other fault of the file is raised here.
    dataset = scorer.check(table, reading)
    problem = f"{table.name}: has no column {quoted(with_column.keep[-1])}, which picks each row's threshold"
    if by_default:
        raise InputError(f"{problem}.\nAdd that column, or score without the threshold, by naming a --method.")
    log.warning("%s, so there is no abstain column.", problem)
    return dataset, None


def with_abstentions(dump: DumpStream, rule: Rule) -> DumpStream:
    """Add the `abstain` column, and warn if the rows have drifted from those that the rule was chosen on."""
    if rule.per:
        rule = replace(rule, per=slice_column(next(dump.blocks()), rule.per, "its threshold"))

    def abstaining(block: Dump) -> Dump:
        return block.with_column("abstain", abstentions(block, rule))

    drifted = None
    if rule.profile and dump.rows:
        # Evenly spaced rows show a drift as well as millions would.
        step, columns = math.ceil(dump.rows / DRIFT_ROWS), [CONFIDENCE + rule.method, "group_hash", "abstain"]
        sample = dump.map(lambda block: abstaining(block.take(np.arange(0, len(block), step))).select(columns)).whole()
        groups = sample.group_count() if sample.has("group_hash") else len(sample)
        if drifted := has_drifted(rule.profile, confidence_of(sample, rule.method), groups):
            warn_of_drift(dump.name, rule, 1 - float(sample.array("abstain").mean()))
    applied = AppliedThreshold(**rule.rule_fields(), drifted=bool(drifted), drift_tested=drifted is not None)
    return dump.map(abstaining, replace(dump.provenance, threshold=applied))


def warn_of_drift(name: str, rule: Rule, coverage: float) -> None:
    promise = "guarantee" if rule.target_risk else "cost" if rule.cost_wrong else "coverage"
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
