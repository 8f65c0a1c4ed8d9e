"""Opening the two dumps of a comparison, and choosing the method and the threshold of each."""

import logging
from collections.abc import Sequence

from spscore.calibration.decisions import single_method, threshold_given
from spscore.calibration.from_dumps import deploy_on, with_threshold
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import Methods, asked_methods
from spscore.options.forms import Threshold
from spscore.scoring.dumps import open_dump
from spscore.store.dump import REFERENCE, Dump
from spscore.store.threshold import Rule

log = logging.getLogger(__name__)


def open_sides(
    sources: Sequence[object],
    asked: Methods,
    threshold: Threshold | Sequence[Threshold] | None,
    reading: ReadOptions,
    unit: str | None,
) -> tuple[list[Dump], list[str]]:
    """Return the two dumps with their decisions, and the method that each is judged by."""
    rules = _rules(threshold)
    dumps = [deploy_on([open_dump(source, reading)], asked, unit=unit)[0] for source in sources]
    deployed = [
        rule if isinstance(rule, Rule) else dump.provenance.threshold for dump, rule in zip(dumps, rules, strict=True)
    ]
    methods = _methods(dumps, [rule.method if rule else None for rule in deployed], asked.names)
    dumps = [
        dump if rule is None else with_threshold(dump, rule, [method])
        for dump, rule, method in zip(dumps, rules, methods, strict=True)
    ]
    if undecided := [dump.name for dump in dumps if not dump.has("abstain")]:
        message = "%s: has no abstain column, so coverage and risk are not compared. --threshold T gives both one"
        log.log(logging.INFO if len(undecided) == 2 else logging.WARNING, message, undecided[0])
    if dumps[0].provenance.answer_rule != dumps[1].provenance.answer_rule:
        message = "%s: its answers are judged by another rule than those of %s, which alone can move the figures."
        log.warning(message, dumps[1].name, dumps[0].name)
    return dumps, methods


def _rules(threshold: Threshold | Sequence[Threshold] | None) -> list[float | Rule | None]:
    given = list(threshold) if isinstance(threshold, Sequence) and not isinstance(threshold, str) else [threshold]
    if len(given) not in (1, 2):
        raise InputError(f"--threshold takes one threshold for both dumps, or one for each, not {len(given)}.")
    return [threshold_given(one) for one in (given[0], given[-1])]


def _methods(dumps: Sequence[Dump], deployed: Sequence[str | None], typed: Sequence[str]) -> list[str]:
    """Judge each side by its deployed method. If either has none, judge both by a method that they share."""
    offered = [asked_methods(dump.methods, typed) for dump in dumps]
    own = [name for name, names in zip(deployed, offered, strict=True) if name in names]
    if len(own) == 2:
        return own
    if shared := [name for name in (*own, REFERENCE, *offered[0]) if all(name in names for names in offered)]:
        return [shared[0]] * 2
    return [single_method(dump, typed, "`compare` judges") for dump in dumps]
