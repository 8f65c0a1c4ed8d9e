"""`score`: files to dumps and their measures."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from spscore.errors import InputError, require_choice
from spscore.estimators.catalog import estimators_named
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, MeasureOptions
from spscore.metrics.result import Result, dump_of
from spscore.metrics.summary import summarise
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.dump import CONFIDENCE, Dump
from spscore.store.threshold import read_threshold
from spscore.workflows import confidence, deployment, outputs
from spscore.workflows.arguments import Names, PathLike, Rows, each, is_several, names, numbers
from spscore.workflows.heldout import open_heldout, read_heldout, run_heldout
from spscore.workflows.options import Options, split_options
from spscore.workflows.runner import Recording, Runner
from spscore.workflows.text_training import DEFAULT_BASE, plan_text_training


def score(
    data: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: Names | None = None,
    out: PathLike | None = None,
    heldout: PathLike | Sequence[PathLike] | Rows | None = None,
    calib_t_base: PathLike = DEFAULT_BASE,
    keep: Names | None = None,
    store: Names | None = None,
    loss: str = "error",
    auc_rule: str = "mean",
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    **options: Unpack[Options],
) -> Result | list[Result]:
    """Runs the bundle `model` over `data`, writes the dump, and measures it where there are labels.

    `data` is a path, a list of dicts, a DataFrame or an Arrow table, and gives one result; a list of
    paths gives a list. Rows passed in memory are written only where `out` is given. Every input is
    checked before the model runs. The keywords are the flags of `spscore score`.
    """
    measuring = MeasureOptions(auc_rule, loss, numbers(at_risk), numbers(at_coverage))
    sources = each(data)
    paths = outputs.output_paths(sources, out)
    outputs.refuse_overwriting(paths, [*sources, *each(heldout)])
    bundle = open_bundle(model)
    threshold, asked = read_threshold(bundle.path), names(method)
    if threshold and not asked:
        options = deployment.with_settings_of(threshold, bundle, options)
    reading, running = split_options(options, keep)
    estimators = estimators_named(asked or ([threshold.method] if threshold else []))
    runner = Runner(bundle, running)
    if loss not in runner.task.losses:
        raise InputError(f"--loss {loss} does not apply to a {runner.task.name} model.")
    stored = _stored(store, bundle)
    passes = runner.passes(estimators, all_samples="samples" in stored)
    fitted = confidence.calibrated_among(estimators)
    if heldout is not None:
        confidence.require_use_for_heldout(fitted)
    if threshold and not deployment.applies(
        threshold, runner, estimators, by_default=not asked, refitted=heldout is not None
    ):
        threshold = None

    with ExitStack() as resources:
        datasets = [runner.read(source, reading, resources) for source in sources]
        for path in filter(None, paths):
            outputs.check_writable(path)
        if heldout is None:
            calibrations = confidence.from_bundle(fitted, bundle.path, runner.conditions)
        else:
            whole = replace(reading, limit=None, keep=())
            parts = read_heldout(runner, open_heldout(heldout, whole, resources), whole)
            training = plan_text_training(fitted, parts, calib_t_base, running)
            dump = run_heldout(runner, parts, runner.passes(fitted))
            calibrations = confidence.from_heldout(fitted, dump)
            if training:
                calibrations |= training.fit(dump, Path(resources.enter_context(TemporaryDirectory())))
        recording = Recording(passes, confidence.text_model(calibrations))
        for dataset in datasets:
            confidence.require_labels(
                dataset.name, dataset.labelled_groups, (e.name for e in fitted if e.name not in calibrations)
            )
        results = []
        for dataset, destination in zip(datasets, paths, strict=True):
            dump = confidence.add_confidences(runner.run(dataset, recording), estimators, calibrations)
            dump = deployment.with_abstentions(dump, threshold) if threshold else dump
            results.append(_written(summarise(dump, measuring), destination, "minimal" in stored))
    return results if is_several(data) else results[0]


def _stored(store: Names | None, bundle: Bundle) -> tuple[str, ...]:
    stored = names(store)
    for name in stored:
        require_choice("--store", name, ("samples", "hidden", "minimal"))
    if "minimal" in stored and len(set(stored)) > 1:
        raise InputError("--store minimal goes with no other --store.")
    if "hidden" in stored:
        raise InputError(f"{bundle.path}: its graphs give no hidden states, so --store hidden cannot be done.")
    return stored


def _written(result: Result, path: Path | None, minimal: bool) -> Result:
    dump = _minimal(dump_of(result)) if minimal else dump_of(result)
    if path is not None:
        outputs.write_output(path, dump)
    return replace(result, out=None if path is None else str(path), _dump=dump)


def _minimal(dump: Dump) -> Dump:
    confidences = [CONFIDENCE + method for method in dump.methods]
    return dump.select(["id", "prediction", *dump.provenance.kept, *confidences, "abstain"])
