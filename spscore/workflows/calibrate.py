"""`calibrate`: estimators and a threshold, fitted on held-out rows and stored in the bundle."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from spscore.adapters.reading import is_log
from spscore.adapters.roles import holds_scores
from spscore.adapters.row_texts import read_identified
from spscore.adapters.tagged_scores import tagged_roles
from spscore.calibration.calibrators import Trainer, open_trainer
from spscore.calibration.decisions import with_group_column
from spscore.calibration.deployment import Deployment
from spscore.calibration.heldout import open_heldout, read_heldout, score_heldout
from spscore.calibration.in_bundle import settings_of
from spscore.calibration.probabilities import FEWEST_GROUPS, maps_for
from spscore.calibration.thresholds import (
    can_spare_half,
    choose_threshold,
    refuse_labels,
    require_label_order,
    require_whole_draw,
    split_in_half,
    threshold_for_tables,
    threshold_to_store,
)
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed
from spscore.estimators.catalog import estimators_named
from spscore.estimators.methods import asked_methods, methods_given
from spscore.estimators.protocol import Estimator
from spscore.metrics.labelling import with_drawn_labels
from spscore.metrics.operating_point import Calibrated, Target
from spscore.options.declaration import takes
from spscore.options.forms import PathLike
from spscore.options.verbs import CalibrateOptions
from spscore.scoring.gold import GoldLabels, with_fair_labels
from spscore.scoring.options import RunOptions
from spscore.scoring.resuming import journals
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.conditions import Variant
from spscore.store.dump import REFERENCE, Dump, require_labelled
from spscore.store.threshold import read_threshold
from spscore.tasks.files import likely_task
from spscore.tasks.units import in_unit

log = logging.getLogger(__name__)


@takes(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> Calibrated:
    """Fit methods and a threshold on held-out rows, and store them in the bundle.

    With a target or with costs, the best method is deployed with its threshold. If none meets the target, nothing is
    stored. Nor is it, without `force`, if the held-out rows show that the result is wrong or of no use.
    Each method also gets a map from its confidence to `p_correct`, the chance that a prediction is right.
    The settings that a dump was scored with, such as its precision, are the defaults. For a table of scores made
    elsewhere, the threshold is only returned.

    Returns:
        An object whose attributes are the JSON keys of `spscore calibrate`, such as `method` and `threshold`. It is
        false if the target was not met.

    Example:
        >>> done = spscore.calibrate("dev.jsonl", method="calib_c", target_risk=0.05)
        >>> done.met, done.threshold
        >>> spscore.calibrate("pool.parquet", gold="to_label.xlsx", target_risk=0.03)
    """
    reading, running = ReadOptions.of(options), RunOptions.of(options)
    costs = options.cost_wrong, options.cost_review
    target = Target(options.target_risk, options.target_coverage, options.delta, *costs, options.per, options.force)
    if target.per is not None:
        refuse_labels(target.per, reading.columns)
    if (methods := methods_given(options.method)).custom:
        raise InputError(
            f"{listed(methods.custom)}: a bundle holds no code, so your own method cannot be stored in it.\n"
            "Use it with `score`, `eval` or `study`."
        )
    with ExitStack() as resources:
        opened = open_heldout(options.heldout, reading, resources)
        gold, tables = GoldLabels(reading, resources), [part for part in opened if isinstance(part, Table)]
        tables = [table for table in tables if _is_scored(table, options.model, reading)]
        if len(tables) == len(opened):
            # The tables may be shards that share one gold file.
            others = [[other for other in tables if other is not one] for one in tables]
            read = [read_identified(one, gold.for_tables, rest)[0] for one, rest in zip(tables, others, strict=True)]
            labelled = gold.joined(read, [False] * len(read))
            return threshold_for_tables([in_unit(dump, running.unit) for dump in labelled], methods.names, target)
        opened = _with_gold(opened, gold, is_given=options.gold is not None)
        asked, estimators = asked_methods([REFERENCE], methods.names), methods.for_a_run()
        fitted = [estimator for estimator in estimators if estimator.needs_heldout]
        bundle = open_bundle(options.model)
        # A dump stands for a run that the user has chosen, so its settings are the defaults.
        if dumps := [part for part in opened if isinstance(part, Dump)]:
            running = RunOptions.of(options, settings_of(dumps[0].provenance.conditions, bundle))
        scorer = Scorer(bundle, running)
        # What the bundle cannot give is refused now, before the files are read.
        scorer.recording_for(estimators)
        needs_labels = bool(fitted) or target.coverage is None
        with_groups = with_group_column(reading, target.per, scorer.conditions.unit)
        for dump in dumps if needs_labels else ():
            require_whole_draw(dump)
        parts = read_heldout(scorer, opened, with_groups, estimators, labelled=needs_labels)
        if any((part.provenance if isinstance(part, Dump) else part.labels).merged_classes for part in parts):
            raise InputError(
                "the held-out labels are two-way, and new rows will be predicted three-way.\n"
                "Use three-way labels, or give these to `spscore score --heldout` with a two-way file."
            )

        output = scorer.bundle.path / f"{'+'.join(asked)} calibration"
        (journal,) = resources.enter_context(journals([output]))
        trainer = open_trainer(fitted, options.calib_t_base, running, output, resources)
        dump = score_heldout(scorer, parts, estimators, journal)
        require_label_order(dump, options.force)
        if needs_labels and len(dumps) < len(parts) and not dump.labelled.all():
            # A file's labels can be told from a random part of its rows only once they have confidences.
            require_labelled(with_fair_labels(Deployment(estimators_named([REFERENCE])).apply_to_whole(dump)))
        deployment, outcome = _fit(estimators, asked, dump, target, scorer, trainer)
        earlier = _earlier_threshold(bundle, scorer.conditions.variant)
        if not outcome.met:
            if earlier:
                log.warning("%s: the threshold that it already held stays deployed.", bundle.path)
            return outcome
        deployment.save(bundle, scorer.conditions, options.force)
        if earlier and deployment.rule:
            log.info("%s: replaced %s", bundle.path, earlier)
            outcome = replace(outcome, replaced=earlier)
    mapped = tuple(one.method for one in deployment.maps)
    return replace(outcome, model=str(bundle.path), fitted=tuple(deployment.calibrators), p_correct=mapped)


def _with_gold(opened: Sequence[Table | Dump], gold: GoldLabels, is_given: bool) -> list[Table | Dump]:
    if is_given and (unscored := next((part for part in opened if isinstance(part, Table)), None)) is not None:
        raise InputError(
            f"{unscored.name}: holds no scores, and --gold is only for dumps and for scores made elsewhere.\n"
            "Name its dump from `spscore score`, or its scores with --columns logprobs=NAME or confidence=NAME."
        )
    dumps = [part for part in opened if isinstance(part, Dump)]
    labelled = iter(gold.joined(dumps, [True] * len(dumps)))
    return [next(labelled) if isinstance(part, Dump) else part for part in opened]


def _earlier_threshold(bundle: Bundle, variant: Variant) -> str | None:
    """Describe the threshold that the bundle holds. Calibrating again is the remedy for a damaged one."""
    with suppress(InputError):
        stored = read_threshold(bundle.path, variant)
        return stored.description if stored else None
    return "a threshold that could not be read"


def _fit(
    estimators: Sequence[Estimator],
    asked: Sequence[str],
    heldout: Dump,
    target: Target,
    scorer: Scorer,
    trainer: Trainer | None,
) -> tuple[Deployment, Calibrated]:
    """Fit the calibrators, then choose the best threshold among the methods `asked`, then fit the maps."""
    has_fitted = any(estimator.needs_heldout for estimator in estimators)
    # A calibrator is too sure of the rows that it was fitted on, so the threshold is chosen on other rows.
    is_split = has_fitted and bool(target) and can_spare_half(heldout, target)
    fitting, choosing = split_in_half(heldout) if is_split else (with_drawn_labels(heldout), heldout)
    deployment = Deployment(estimators).fit(fitting, trainer)
    applied = deployment if is_split else Deployment([one for one in estimators if not one.needs_heldout])
    choosing = applied.apply_to_whole(applied.with_second_logits(choosing.only_methods([]), scorer.classifier))
    outcome = choose_threshold(
        heldout, choosing, [one for one in asked if one in choosing.methods] or [REFERENCE], target
    )
    if not outcome.met:
        return deployment, outcome
    maps = maps_for(choosing, estimators, deployment.calibrators)
    if not (target or has_fitted or maps):
        raise InputError(f"{heldout.name}: has too few labelled rows to fit p_correct on. It takes {FEWEST_GROUPS}.")
    rule = threshold_to_store(outcome, scorer.conditions, deployment.calibrators)
    outcome = replace(outcome, fitted_rows=int(fitting.labelled.sum()) if has_fitted else 0)
    return replace(deployment, rule=rule, maps=maps), outcome


def _is_scored(table: Table, model: PathLike | None, reading: ReadOptions) -> bool:
    """A table with both scores and texts is scored again only if a model is named."""
    columns = reading.columns
    if reading.classes or columns.keys() & {"uncertainty", "classes", "logits"}:
        return True
    if columns.keys() & {"confidence", "probabilities", "correct", "prediction", "label_set", "group", "logprobs"}:
        return True
    if model is None and "label" in (tagged_roles(table, columns) or ()):
        return True
    has_gold = bool(reading.gold)
    return (model is None or likely_task(table) is None) and (holds_scores(table, has_gold) or is_log(table))
