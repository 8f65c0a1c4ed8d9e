"""`calibrate`: estimators and a threshold, fitted on held-out rows and stored in the bundle."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

from spscore.arguments import Gold, Names, PathLike, Rows, number, optional_number
from spscore.calibration.calibrators import DEFAULT_BASE, Trainer, open_trainer
from spscore.calibration.decisions import with_group_column
from spscore.calibration.deployment import Deployment
from spscore.calibration.heldout import open_heldout, read_heldout, score_heldout
from spscore.calibration.in_bundle import with_settings_of
from spscore.calibration.probabilities import FEWEST_GROUPS, maps_for
from spscore.calibration.thresholds import (
    choose_threshold,
    refuse_labels,
    split_in_half,
    threshold_for_table,
    threshold_to_store,
)
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.estimators.methods import asked_methods, methods_given
from spscore.estimators.protocol import Estimator
from spscore.external.layout import holds_scores
from spscore.external.reading import is_log, read_scores
from spscore.external.tagged_scores import tagged_roles
from spscore.metrics.calibrated import Calibrated
from spscore.metrics.target import Target
from spscore.scoring.dumps import join_dumps
from spscore.scoring.options import Options, split_options, with_gold, with_shared_options
from spscore.scoring.resuming import journals
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle
from spscore.store.dump import REFERENCE, Dump
from spscore.store.threshold import read_threshold
from spscore.tasks.guess import likely_task
from spscore.tasks.units import in_unit

log = logging.getLogger(__name__)


@with_shared_options
def calibrate(
    heldout: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: Names | None = None,
    target_risk: float | None = None,
    target_coverage: float | None = None,
    delta: float = 0.05,
    per: str | None = None,
    cost_wrong: float | None = None,
    cost_review: float | None = None,
    calib_t_base: PathLike = DEFAULT_BASE,
    gold: Gold | None = None,
    **options: Unpack[Options],
) -> Calibrated:
    """Fit methods and a threshold on held-out rows, and store them in the bundle.

    With a target or with costs, the best method is deployed with its threshold. If none meets the target, nothing is
    stored. Each method also gets a map from its confidence to `p_correct`, the chance that a prediction is right.
    The settings that a dump was scored with, such as its precision, are the defaults. For a table of scores made
    elsewhere, the threshold is only returned.

    Args:
        heldout: Labelled files, their dumps, or rows in memory. A coverage target alone needs no labels.
        model: The bundle's folder. The default is `$SPSCORE_MODEL`, or else "artifacts/model".
        method: The built-in methods to fit or to choose between, as a list or as "a,b". The default is MaxProb.
        target_risk: Choose the threshold with the most coverage whose risk is guaranteed to be at most this share.
        target_coverage: Choose the threshold that answers this share of the rows.
        delta: The chance that the guarantee on the risk may fail.
        per: Set a threshold for each value of this column, or for each "prediction". The guarantee covers them all.
        cost_wrong: The cost of a wrong answer. With `cost_review`, choose the threshold that costs the least.
        cost_review: The cost of reviewing a row, in the same unit.
        calib_t_base: The encoder that `calib_t` fine-tunes on the held-out rows: a hub id or a folder.
        gold: Gold answers or verdicts, to join by id to a log or a table of scores: files, rows, or a dict by id.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.
        limit: Read only the first `limit` examples of each file.
        task: "zero-shot-classification" for an NLI model, or "multiple-choice" or "text-generation" for a language
            model. `labels` alone makes either a classifier.
        labels: The labels that such a classifier chooses from, as a list or as "a,b".
        prompt: A language model's prompt, with columns in braces, or an NLI model's hypothesis for each label. The
            default is the bundle's, and then for an NLI model "This example is {label}.".
        chat: Whether to wrap a language model's prompt in its chat template. The default is the bundle's.
        stop: The texts that end a generated answer: one, or a list. The default is the bundle's.
        max_new_tokens: Maximum tokens per generated answer. The default is the bundle's, or 32.
        unit: What is answered or withheld: "row" (the default), a tagger's "entity" or a multi-label model's "label".
        device: "cpu", "cuda", "cuda:N" for one GPU of several, or the default, "auto", which takes CUDA if it works.
        precision: "fp32" (the default), "tf32" or "fp16" for CUDA, "int8" for a CPU, or "fast", which takes the fastest
            faithful graph for the device.
        samples: The number of dropout passes per row, up to 1,000. The default is 30.
        seed: The seed of the dropout masks. The default is 0.
        predict: "plain" (the default) predicts from the dropout-free pass, and "ensemble" from the mean of the dropout
            passes.
        max_length: Maximum tokens per input. The default is the bundle's limit.
        threads: The number of CPU threads for the model. The default is one per core.
        batch_tokens: Maximum tokens per batch, including padding. The default depends on the device.

    Returns:
        An object whose attributes are the JSON keys of `spscore calibrate`, such as `method` and `threshold`. It is
        false if the target was not met.

    Example:
        >>> done = spscore.calibrate("dev.jsonl", method="calib_c", target_risk=0.05)
        >>> done.met, done.threshold
    """
    reading, running = split_options(options)
    risk, coverage, wrong, review = map(optional_number, (target_risk, target_coverage, cost_wrong, cost_review))
    target = Target(risk, coverage, number(delta), wrong, review, _one_column(per))
    if target.per is not None:
        refuse_labels(target.per, reading.columns)
    if (methods := methods_given(method)).custom:
        raise InputError(
            f"{listed(methods.custom)}: a bundle holds no code, so your own method cannot be stored in it.\n"
            "Use it with `score`, `eval` or `study`."
        )
    with ExitStack() as resources:
        opened = open_heldout(heldout, reading, resources)
        tables = [part for part in opened if isinstance(part, Table) and _is_scored(part, model, reading.columns)]
        if len(tables) == len(opened):
            reading = with_gold(reading, gold)
            scores = join_dumps([in_unit(read_scores(table, reading)[0], running.unit) for table in tables])
            return threshold_for_table(scores, methods.names, target)
        if gold is not None:
            other = next(part for part in opened if not any(part is table for table in tables))
            raise InputError(
                f"{other.name}: holds no scores made elsewhere, and --gold is only for those.\n"
                "Name its scores with --columns logprobs=NAME or confidence=NAME, or put the labels in the file itself."
            )
        asked, estimators = asked_methods([REFERENCE], methods.names), methods.for_a_run()
        fitted = [estimator for estimator in estimators if estimator.needs_heldout]
        bundle = open_bundle(model)
        # A dump stands for a run that the user has chosen, so its settings are the defaults.
        if dumps := [part for part in opened if isinstance(part, Dump)]:
            _, running = split_options(with_settings_of(dumps[0].provenance.conditions, bundle, options))
        scorer = Scorer(bundle, running)
        # What the bundle cannot give is refused now, before the files are read.
        scorer.recording_for(estimators)
        needs_labels = bool(fitted) or target.coverage is None
        with_groups = with_group_column(reading, target.per, scorer.conditions.unit)
        parts = read_heldout(scorer, opened, with_groups, estimators, labelled=needs_labels)
        if any((part.provenance if isinstance(part, Dump) else part.labels).merged_classes for part in parts):
            raise InputError(
                "the held-out labels are two-way, and new rows will be predicted three-way.\n"
                "Use three-way labels, or give these to `spscore score --heldout` with a two-way file."
            )

        output = scorer.bundle.path / f"{'+'.join(asked)} calibration"
        (journal,) = resources.enter_context(journals([output]))
        trainer = open_trainer(fitted, calib_t_base, running, output, resources)
        dump = score_heldout(scorer, parts, estimators, journal)
        deployment, outcome = _fit(estimators, asked, dump, target, scorer, trainer)
        if not outcome.met:
            if read_threshold(bundle.path, scorer.conditions.variant):
                log.warning("%s: the threshold that it already held stays deployed.", bundle.path)
            return outcome
        deployment.save(bundle, scorer.conditions)
    mapped = tuple(one.method for one in deployment.maps)
    return replace(outcome, model=str(bundle.path), fitted=tuple(deployment.calibrators), p_correct=mapped)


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
    fitting, choosing = split_in_half(heldout) if has_fitted and target else (heldout, heldout)
    deployment = Deployment(estimators).fit(fitting, trainer)
    applied = deployment if target else Deployment([one for one in estimators if not one.needs_heldout])
    choosing = applied.apply_to_whole(applied.with_second_logits(choosing.only_methods([]), scorer.classifier))
    outcome = choose_threshold(heldout, choosing, asked, target)
    if not outcome.met:
        return deployment, outcome
    maps = maps_for(choosing, estimators, deployment.calibrators)
    if not (target or has_fitted or maps):
        raise InputError(f"{heldout.name}: has too few labelled rows to fit p_correct on. It takes {FEWEST_GROUPS}.")
    rule = threshold_to_store(outcome, scorer.conditions, deployment.calibrators)
    outcome = replace(outcome, fitted_rows=int(fitting.labelled.sum()) if has_fitted else 0)
    return replace(deployment, rule=rule, maps=maps), outcome


def _one_column(per: str | None) -> str | None:
    if per is not None and not (isinstance(per, str) and per.strip()):
        raise InputError(f"--per takes the name of one column, or prediction, not {quoted(per)}.")
    return per


def _is_scored(table: Table, model: PathLike | None, columns: Mapping[str, str]) -> bool:
    """A table with both scores and texts is scored again only if a model is named."""
    if columns.keys() & {"confidence", "probabilities", "correct", "prediction", "label_set", "group", "logprobs"}:
        return True
    if model is None and "label" in (tagged_roles(table, columns) or ()):
        return True
    return (model is None or likely_task(table) is None) and (holds_scores(table) or is_log(table))
