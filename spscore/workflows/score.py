"""`score`: files to dumps and their measures."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, Rows, each, is_several, names, numbers
from spscore.calibration import abstain as deployment
from spscore.calibration import confidence
from spscore.calibration.heldout import open_heldout, read_heldout, run_heldout
from spscore.calibration.in_run import recording_for, with_step
from spscore.calibration.text_training import DEFAULT_BASE, plan_text_training
from spscore.data.options import ReadOptions
from spscore.errors import InputError, require_choice
from spscore.estimators.catalog import estimators_named
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.estimators.protocol import Estimator
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, MeasureOptions
from spscore.metrics.result import Result
from spscore.scoring import outputs
from spscore.scoring.options import Options, RunOptions, split_options
from spscore.scoring.resuming import journals, refuse_busy, training_folder
from spscore.scoring.scorer import Scorer, open_scorer
from spscore.scoring.write_output import finish
from spscore.store.bundle import open_bundle
from spscore.store.dump import Dump
from spscore.store.journal import Journal
from spscore.store.threshold import read_threshold


def score(
    data: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: MethodArgument = None,
    out: PathLike | None = None,
    heldout: PathLike | Sequence[PathLike] | Rows | None = None,
    calib_t_base: PathLike = DEFAULT_BASE,
    keep: Names | None = None,
    store: Names | None = None,
    ray: str | None = None,
    loss: str = "error",
    auc_rule: str = "mean",
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    **options: Unpack[Options],
) -> Result | list[Result]:
    """Runs the bundle `model` over `data`, writes the dump, and measures it where there are labels.

    `data` is a path, a list of dicts, a DataFrame or an Arrow table, and gives one result; a list of
    paths gives a list. Rows passed in memory are written only where `out` is given. Every input is
    checked before the model runs, and the same call resumes a run that was stopped.
    The keywords are the flags of `spscore score`.
    """
    measuring = MeasureOptions(auc_rule, loss, numbers(at_risk), numbers(at_coverage))
    sources = each(data)
    paths = outputs.output_paths(sources, out)
    outputs.refuse_overwriting(paths, [*sources, *each(heldout)])
    refuse_busy(paths)
    bundle = open_bundle(model)
    threshold, asked = read_threshold(bundle.path), methods_given(method)
    by_default = not asked.names
    if threshold and by_default:
        options = deployment.with_settings_of(threshold, bundle, options)
    reading, running = split_options(options, keep)
    estimators = estimators_named([threshold.method]) if threshold and by_default else asked.for_a_run()
    with ExitStack() as resources:
        scorer = open_scorer(bundle, running, ray, resources)
        if loss not in scorer.task.losses:
            raise InputError(f"--loss {loss} does not apply to a {scorer.task.name} model.")
        stored = _stored(store, paths)
        recording = recording_for(estimators, scorer, stored)
        fitted = confidence.calibrated_among(estimators)
        if heldout is None and calib_t_base != DEFAULT_BASE:
            raise InputError("--calib-t-base goes with --heldout. A bundle's own calibrator is already trained.")
        if heldout is not None:
            confidence.require_use_for_heldout(fitted)
        if threshold and not deployment.applies(
            threshold, scorer, estimators, by_default, refitted=heldout is not None
        ):
            threshold = None

        datasets = [scorer.read(source, reading, resources) for source in sources]
        opened = resources.enter_context(journals(paths))
        if heldout is None:
            calibrations = confidence.from_bundle(fitted, bundle.path, scorer.conditions)
        else:
            whole = replace(reading, limit=None, keep=())
            calibrations = _fit(fitted, heldout, scorer, opened[0], whole, calib_t_base, running, resources)
        for dataset in datasets:
            confidence.require_labels(
                dataset.name, dataset.labelled_groups, (e.name for e in fitted if e.name not in calibrations)
            )
        in_run = (
            confidence.applied_in_run(estimators, calibrations) if recording.states and "hidden" not in stored else {}
        )
        recording = with_step(recording, calibrations, in_run)
        results = []
        for dataset, journal, destination in zip(datasets, opened, paths, strict=True):
            scores = confidence.with_confidences(
                scorer.score(dataset, recording, journal), estimators, calibrations, in_run
            )
            scores = scores if "hidden" in stored else scores.map(Dump.without_states)
            scores = deployment.with_abstentions(scores, threshold) if threshold else scores
            results.append(finish(scores, destination, measuring, "minimal" in stored))
    return results if is_several(data) else results[0]


def _fit(
    estimators: Sequence[Estimator],
    heldout: object,
    scorer: Scorer,
    journal: Journal,
    reading: ReadOptions,
    calib_t_base: PathLike,
    running: RunOptions,
    resources: ExitStack,
) -> dict[str, confidence.Calibration]:
    parts = read_heldout(scorer, open_heldout(heldout, reading, resources), reading)
    training = plan_text_training(estimators, parts, calib_t_base, running)
    dump = run_heldout(scorer, parts, estimators, journal)
    calibrations = confidence.from_heldout(estimators, dump)
    if training:
        calibrations |= training.fit(dump, resources.enter_context(training_folder(journal.output)))
    return calibrations


def _stored(store: Names | None, paths: Sequence[Path | None]) -> tuple[str, ...]:
    stored = names(store)
    for name in stored:
        require_choice("--store", name, ("samples", "hidden", "minimal"))
    if "minimal" in stored and len(set(stored)) > 1:
        raise InputError("--store minimal goes with no other --store.")
    if "hidden" in stored and paths[0] and paths[0].suffix.lower() != ".parquet":
        raise InputError(f"{paths[0]}: cannot hold hidden states.\nName a .parquet file.")
    return stored
