"""`calibrate`: estimators and a threshold, fitted on held-out rows and stored in the bundle."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from spscore.adapters.reading import is_log
from spscore.adapters.roles import holds_scores
from spscore.adapters.row_texts import read_identified
from spscore.adapters.tagged_scores import tagged_roles
from spscore.calibration.calibrators import Trainer, open_trainer
from spscore.calibration.cascade_choice import HeldoutRun, choose_cascade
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
from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed
from spscore.estimators.catalog import estimators_named
from spscore.estimators.methods import asked_methods, methods_given
from spscore.estimators.protocol import Estimator
from spscore.metrics.labelling import with_drawn_labels
from spscore.metrics.operating_point import Calibrated, Target
from spscore.options.declaration import takes
from spscore.options.forms import PathLike, is_path
from spscore.options.verbs import CalibrateOptions
from spscore.scoring.gold import GoldLabels, with_fair_labels
from spscore.scoring.large_model import LargeModel, is_bundle, variant_behind
from spscore.scoring.large_scores import LargeScores, reading_of_answers
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Recording
from spscore.scoring.resuming import journals
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.calibrators import calibrated_methods
from spscore.store.conditions import Variant
from spscore.store.dump import REFERENCE, Dump, require_labelled
from spscore.store.journal import Journal
from spscore.store.threshold import read_threshold
from spscore.tasks.files import likely_task
from spscore.tasks.units import in_unit

log = logging.getLogger(__name__)

Chooser = Callable[[Dump, Dump, Sequence[str], Target], Calibrated]
"""Takes all the held-out rows, those to choose on, the methods to choose among, and the target."""


@takes(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> Calibrated:
    """Fit methods and a threshold on held-out rows, and store them in the bundle.

    With a target or with costs, the best method is deployed with its threshold. If none meets the target, nothing is
    stored. Nor is it, without `force`, if the held-out rows show that the result is wrong or of no use.
    Each method also gets a map from its confidence to `p_correct`, the chance that a prediction is right.
    The settings that a dump was scored with, such as its precision, are the defaults. For a table of scores made
    elsewhere, the threshold is only returned.
    With `then`, the threshold is a cascade's: the rows below it are handed to that large model.

    Returns:
        An object whose attributes are the JSON keys of `spscore calibrate`, such as `method` and `threshold`. It is
        false if the target was not met.

    Example:
        >>> done = spscore.calibrate("dev.jsonl", method="calib_c", target_risk=0.05)
        >>> done.met, done.threshold
        >>> spscore.calibrate("pool.parquet", gold="to_label.xlsx", target_risk=0.03)
        >>> spscore.calibrate("pool.jsonl", model="small", then="large", target_agreement=0.97).cascade.cascade
    """
    reading, running = ReadOptions.of(options), RunOptions.of(options)
    costs = options.cost_wrong, options.cost_review
    target = Target(options.target_risk, options.target_coverage, options.delta, *costs, options.per, options.force)
    target = replace(target, agreement=options.target_agreement, cost_then=options.cost_then)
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
        if tables and options.then is not None:
            raise InputError(
                f"{tables[0].name}: holds scores made elsewhere, and a cascade is stored in the small model's bundle.\n"
                "Name a file of texts, and the bundle with --model."
            )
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
        stored = _stored_calibrators(scorer, estimators) if target.agreement and fitted else None
        needs_labels = (bool(fitted) and not stored) or not (target.coverage or target.agreement)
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
        second = _second_stage(options, scorer, opened, parts, journal, resources)
        trainer = open_trainer([] if stored else fitted, options.calib_t_base, running, output, resources)
        if second:
            # Loading is no part of the time per row.
            scorer.load(scorer.recording_for(estimators))
        dump = score_heldout(scorer, parts, estimators, journal)
        require_label_order(dump, options.force)
        if needs_labels and len(dumps) < len(parts) and not dump.labelled.all():
            # A file's labels can be told from a random part of its rows only once they have confidences.
            require_labelled(with_fair_labels(Deployment(estimators_named([REFERENCE])).apply_to_whole(dump)))
        choose = (
            partial(choose_cascade, second=second, seconds_per_row=scorer.seconds_per_row)
            if second
            else choose_threshold
        )
        if stored:
            deployment, outcome = _with_stored(stored, asked, dump, target, scorer, choose)
        else:
            deployment, outcome = _fit(estimators, asked, dump, target, scorer, trainer, choose)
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


def _second_stage(
    options: CalibrateOptions,
    scorer: Scorer,
    opened: Sequence[Table | Dump],
    parts: Sequence[Dataset | Dump],
    journal: Journal,
    resources: ExitStack,
) -> HeldoutRun | LargeScores | None:
    """Open what --then names, and check it against the held-out files, before any model runs."""
    if (then := options.then) is None:
        return None
    if scorer.conditions.unit:
        raise InputError("--unit does not go with --then, since a row is handed on as a whole.\nLeave it out.")
    if not (is_path(then) and is_bundle(then)):
        if options.then_precision or options.then_prompt:
            raise InputError("--then-precision and --then-prompt are for a bundle, and --then names none.")
        return LargeScores.opened(then, reading_of_answers(ReadOptions.of(options), options.then_columns))
    if options.then_columns is not None:
        raise InputError(f"--then-columns is for a log or a table, and {then} is a bundle.\nLeave it out.")
    bundle = open_bundle(then)
    settings: dict[str, object] = {"precision": options.then_precision or options.precision}
    settings |= variant_behind(scorer, bundle, options.then_prompt).keywords
    large, examples = LargeModel.opened(scorer, bundle, settings, None, resources), []
    if large.conditions == scorer.conditions:
        raise InputError(f"--then {then}: is the small model itself.\nName a larger one.")
    for table, part in zip(opened, parts, strict=True):
        if isinstance(table, Dump) or isinstance(part, Dump):
            raise InputError(
                f"{part.name}: {then} needs the texts, which a dump does not hold.\n"
                "Name the file itself, or give --then the large model's dump of the same rows."
            )
        examples.append(large.examples(table, part))
    large.scorer.load(Recording())
    return HeldoutRun(large, examples, journal)


def _stored_calibrators(scorer: Scorer, estimators: Sequence[Estimator]) -> Deployment | None:
    """Agreement needs no labels, so it uses the calibrators that the bundle holds, if it holds them all."""
    fitted = [one.name for one in estimators if one.needs_heldout]
    if not set(fitted) <= set(calibrated_methods(scorer.bundle.path, scorer.conditions.variant)):
        return None
    return replace(Deployment.load(scorer.bundle, scorer.conditions, estimators), maps=())


def _with_stored(
    stored: Deployment, asked: Sequence[str], heldout: Dump, target: Target, scorer: Scorer, choose: Chooser
) -> tuple[Deployment, Calibrated]:
    """Choose the threshold on the rows that no calibrator was fitted on, and store nothing else."""
    fitted_rows = np.concatenate([one.fitted_rows for one in stored.calibrators.values()])
    unseen = heldout.take(np.flatnonzero(~np.isin(heldout.array("content_hash"), fitted_rows)))
    if not len(unseen):
        raise InputError(
            f"{heldout.name}: {listed(stored.calibrators)} was fitted on all its rows.\n"
            "Give other rows, which need no labels."
        )
    choosing = stored.apply_to_whole(stored.with_second_logits(unseen.only_methods([]), scorer.classifier))
    outcome = choose(heldout, choosing, asked, target)
    return Deployment(rule=threshold_to_store(outcome, scorer.conditions, stored.calibrators)), outcome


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
    choose: Chooser,
) -> tuple[Deployment, Calibrated]:
    """Fit the calibrators, then choose the best threshold among the methods `asked`, then fit the maps."""
    has_fitted = any(estimator.needs_heldout for estimator in estimators)
    # A calibrator is too sure of the rows that it was fitted on, so the threshold is chosen on other rows.
    is_split = has_fitted and bool(target) and can_spare_half(heldout, target)
    fitting, choosing = split_in_half(heldout) if is_split else (with_drawn_labels(heldout), heldout)
    deployment = Deployment(estimators).fit(fitting, trainer)
    applied = deployment if is_split else Deployment([one for one in estimators if not one.needs_heldout])
    choosing = applied.apply_to_whole(applied.with_second_logits(choosing.only_methods([]), scorer.classifier))
    outcome = choose(heldout, choosing, [one for one in asked if one in choosing.methods] or [REFERENCE], target)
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
