"""`calibrate`: estimators and a threshold, fitted on held-out rows and stored in the bundle."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

from spscore.arguments import Gold, Names, PathLike, Rows, number, optional_number
from spscore.calibration.abstain import with_settings_of
from spscore.calibration.choosing import choose_threshold, split_in_half, threshold_for_table
from spscore.calibration.confidence import add_confidences
from spscore.calibration.fitting import from_heldout
from spscore.calibration.group_column import keeping, refuse_labels
from spscore.calibration.heldout import join_dumps, open_heldout, read_heldout, score_heldout
from spscore.calibration.in_run import recording_for
from spscore.calibration.probabilities import FEWEST_GROUPS, maps_for
from spscore.calibration.second_model import DEFAULT_BASE, logits_of, open_trainer, second_models, with_logits
from spscore.calibration.thresholds import store_in_bundle
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.estimators.methods import asked_methods, methods_given
from spscore.external.layout import holds_scores
from spscore.external.reading import is_log, read_scores
from spscore.external.tagged_scores import tagged_roles
from spscore.metrics.measures import REFERENCE
from spscore.metrics.operating_point import Calibrated, Target
from spscore.scoring.options import Options, split_options, with_gold, with_shared_options
from spscore.scoring.resuming import journals
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle, updating
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.guess import likely_task
from spscore.tasks.units import in_unit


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
        recording_for(estimators, scorer)
        needs_labels = bool(fitted) or target.coverage is None
        with_groups = keeping(reading, target.per, scorer.conditions.unit)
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
        # A calibrator is too sure of the rows that it was fitted on, so the threshold is chosen on other rows.
        fitting, choosing = split_in_half(dump) if fitted and target else (dump, dump)
        calibrators = from_heldout(fitted, fitting, trainer)
        if target:
            for declared, second in second_models(fitted, calibrators).items():
                choosing = with_logits(choosing, declared, logits_of(choosing, declared, scorer.classifier(second)))
        scored = [one for one in estimators if target or not one.needs_heldout]
        choosing = add_confidences(DumpStream.of(choosing.only_methods([])), scored, calibrators).whole()
        outcome = choose_threshold(dump, choosing, asked, target)
        outcome = replace(outcome, fitted_rows=int(fitting.labelled.sum()) if fitted else 0)
        maps = maps_for(choosing, estimators, calibrators) if outcome.met else []
        if not (target or fitted or maps):
            raise InputError(f"{dump.name}: has too few labelled rows to fit p_correct on. It takes {FEWEST_GROUPS}.")
        with updating(bundle):
            return store_in_bundle(bundle.path, outcome, calibrators, maps, choosing)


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
