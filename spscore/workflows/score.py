"""`score`: files to dumps and their measures."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, Rows, each, is_several, names, numbers
from spscore.calibration import abstain
from spscore.calibration.fitting import from_bundle, from_heldout, require_folds
from spscore.calibration.group_column import keeping
from spscore.calibration.heldout import open_heldout, read_heldout, require_use_for_heldout, score_heldout
from spscore.calibration.in_run import EstimatorRun, recording_for
from spscore.calibration.probabilities import stored_map, with_probabilities
from spscore.calibration.second_model import DEFAULT_BASE, open_trainer
from spscore.calibration.variants import threshold_for
from spscore.data.kept import ALL
from spscore.errors import InputError, require_choice
from spscore.estimators.catalog import estimators_named
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, MeasureOptions
from spscore.outputs.paths import output_paths, refuse_overwriting
from spscore.outputs.write_output import Presentation, finish, is_sheet, require_room
from spscore.render.result import Result
from spscore.scoring.options import Options, split_options, with_shared_options
from spscore.scoring.resuming import journals, refuse_busy
from spscore.scoring.scorer import open_scorer
from spscore.store.bundle import open_bundle
from spscore.tasks.guess import open_any_table


@with_shared_options
def score(
    data: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: MethodArgument = None,
    out: PathLike | None = None,
    heldout: PathLike | Sequence[PathLike] | Rows | None = None,
    calib_t_base: PathLike = DEFAULT_BASE,
    keep: Names | None = None,
    sort: str | None = None,
    top: int | None = None,
    store: Names | None = None,
    ray: str | None = None,
    loss: str = "error",
    auc_rule: str = "mean",
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    **options: Unpack[Options],
) -> Result | list[Result]:
    """Run a model over files of examples, write a dump for each, and measure the labelled rows.

    Every input is checked before the model runs, and the same call resumes a run that was stopped. If the bundle has a
    threshold and no `method` is given, the threshold's method and settings are the defaults.

    Args:
        data: A path, a list of paths, or rows in memory: a list of dicts, a DataFrame, an Arrow table or a
            `datasets.Dataset`.
        model: The bundle's folder. The default is `$SPSCORE_MODEL`, or else "artifacts/model".
        method: The confidence estimators, as a list or as "a,b". One may be your own class, an instance of it, or
            "file.py:Class". MaxProb is always included.
        out: A .parquet, .csv or .jsonl file, an .xlsx sheet for reviewers, or a folder. The default is
            "artifacts/<stem>.parquet". Rows in memory are written only if it is given.
        heldout: Labelled rows, files or dumps to fit the methods on, in place of the bundle's calibrators. They are
            read whole, whatever `limit` is.
        calib_t_base: The encoder that `calib_t` fine-tunes on the held-out rows: a hub id or a folder.
        keep: Columns of the input to copy to the output, or "all", which is the default for an .xlsx file.
        sort: "confidence" puts the least confident rows first. The default is the input's order.
        top: The number of candidates to give for each row: the prediction, and then its runners-up.
        store: "samples" to record every dropout pass, "hidden" to record the hidden states, or "minimal" to write only
            the id, the prediction, kept columns, confidences and `abstain`.
        ray: The address of a Ray cluster to score on, or "auto" for the cluster that this node is in.
        loss: "error", or "f1" to count 1 − F1 as the risk of an extracted answer.
        auc_rule: How the area under the risk-coverage curve is summed: "mean" or "trapezoid".
        at_risk: The risks at which to report the coverage.
        at_coverage: The coverages at which to report the risk.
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
        A `Result`, or a list of them for a list of paths. Its `table` is the dump, and its `methods` has each method's
        measures.

    Example:
        >>> result = spscore.score("test.jsonl", method="calib_c", heldout="dev.jsonl")
        >>> result.methods["calib_c"].auc
    """
    measuring = MeasureOptions(auc_rule, loss, numbers(at_risk), numbers(at_coverage))
    sources = each(data)
    paths = output_paths(sources, out)
    refuse_overwriting(paths, [*sources, *each(heldout)])
    refuse_busy(paths)
    bundle = open_bundle(model)
    threshold, asked = threshold_for(bundle, options), methods_given(method)
    deployed = None if asked.names else threshold
    reading, running = split_options(
        abstain.with_settings_of(deployed.conditions, bundle, options) if deployed else options, keep
    )
    if is_sheet(paths[0]):
        reading = replace(reading, keep=reading.keep or (ALL,), for_sheet=True)
    estimators = estimators_named([deployed.method]) if deployed else asked.for_a_run()
    fitted, stored = [estimator for estimator in estimators if estimator.needs_heldout], _stored(store, paths)
    shape = Presentation("minimal" in stored, sort, top)
    if heldout is not None:
        require_use_for_heldout(fitted)
    elif calib_t_base != DEFAULT_BASE:
        raise InputError("--calib-t-base goes with --heldout. A bundle's own calibrator is already trained.")
    with ExitStack() as resources:
        scorer = open_scorer(bundle, running, ray, resources)
        if loss not in scorer.task.losses:
            raise InputError(f"--loss {loss} does not apply to a {scorer.task.name} model.")
        if loss != "error" and scorer.conditions.unit:
            raise InputError(f"--loss {loss} does not go with --unit, where each row is simply right or wrong.")
        shape.require_fit(scorer.task)
        # What the bundle cannot give is refused now, before the files are read.
        recording_for(estimators, scorer, stored)
        if threshold and not abstain.applies(threshold, scorer, estimators, bool(deployed), heldout is not None):
            threshold = None

        with_groups = keeping(reading, threshold.per if threshold else None, scorer.conditions.unit)
        tables = (open_any_table(source, with_groups, resources, scorer.task) for source in sources)
        checked = [abstain.read_for(threshold, scorer, table, reading, bool(deployed)) for table in tables]
        require_room(paths[0], checked[0][0])
        opened = resources.enter_context(journals(paths))
        if heldout is None:
            calibrators = from_bundle(fitted, bundle.path, scorer.conditions)
        else:
            whole = replace(reading, limit=None, keep=())
            parts = read_heldout(scorer, open_heldout(heldout, whole, resources), whole, fitted, labelled=True)
            trainer = open_trainer(fitted, calib_t_base, running, paths[0], resources)
            calibrators = from_heldout(fitted, score_heldout(scorer, parts, fitted, opened[0]), trainer)
        for dataset, _ in checked:
            uncalibrated = [estimator for estimator in fitted if estimator.name not in calibrators]
            require_folds(dataset.name, dataset.labelled_groups, uncalibrated, bundle.path, scorer.conditions)

        run, results = EstimatorRun(scorer, estimators, calibrators, stored), []
        for (dataset, rule), journal, path in zip(checked, opened, paths, strict=True):
            scores = run.score(dataset, journal)
            scores = abstain.with_abstentions(scores, rule) if rule else scores
            if to_probability := stored_map(bundle.path, scores.provenance, estimators):
                scores = with_probabilities(scores, to_probability)
            results.append(finish(scores, dataset, path, measuring, shape))
            abstain.warn_of_decisions(results[-1])
    return results if is_several(data) else results[0]


def _stored(store: Names | None, paths: Sequence[Path | None]) -> tuple[str, ...]:
    stored = names(store)
    for name in stored:
        require_choice("--store", name, ("samples", "hidden", "minimal"))
    if "minimal" in stored and len(set(stored)) > 1:
        raise InputError("--store minimal goes with no other --store.")
    if "hidden" in stored and paths[0] and paths[0].suffix.lower() != ".parquet":
        raise InputError(f"{paths[0]}: cannot hold hidden states.\nName a .parquet file.")
    return stored
