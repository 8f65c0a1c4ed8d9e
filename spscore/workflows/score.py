"""`score`: files to dumps and their measures."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from spscore.calibration.calibrators import open_trainer
from spscore.calibration.decisions import warn_of_decisions, with_group_column
from spscore.calibration.deployment import Deployment
from spscore.calibration.heldout import open_heldout, read_heldout, score_heldout
from spscore.calibration.in_bundle import settings_of, stored_threshold, threshold_problem
from spscore.calibration.stages import large_bundle, note_missing_stage, with_large_model
from spscore.data.dataset import Dataset
from spscore.data.kept import ALL
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, quoted, shell_words
from spscore.estimators.catalog import estimators_named
from spscore.estimators.methods import methods_given
from spscore.estimators.protocol import Estimator
from spscore.metrics.measures import MeasureOptions
from spscore.options.declaration import takes
from spscore.options.forms import Names, each, is_several, names, numbers
from spscore.options.groups import DEFAULT_BASE
from spscore.options.verbs import ScoreOptions
from spscore.outputs.paths import output_paths
from spscore.outputs.replacing import note_replaced_dump, protect_files, require_replaceable
from spscore.outputs.write_output import Presentation, finish, is_sheet, require_room
from spscore.render.result import Result, for_showing
from spscore.scoring.large_model import LargeModel
from spscore.scoring.options import RunOptions
from spscore.scoring.resuming import journals, refuse_busy
from spscore.scoring.scorer import Scorer, open_scorer
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.conditions import Variant
from spscore.store.dump import REFERENCE
from spscore.store.threshold import Rule, StoredThreshold
from spscore.tasks.files import open_any_table
from spscore.tasks.variants import exported, resolve_variant

log = logging.getLogger(__name__)

WITHOUT_THRESHOLD = "Or score without the threshold, by adding --ignore-threshold, and leaving out any --then."


@takes(ScoreOptions)
def score(options: ScoreOptions) -> Result | list[Result]:
    """Run a model over files of examples, write a dump for each, and measure the labelled rows.

    Every input is checked before the model runs, and the same call resumes a run that was stopped. If the bundle has a
    threshold and no `method` is given, the threshold's method and settings are the defaults. If it has a cascade,
    `then` names the large model, and the dump's `stage` says which of the two made each prediction.

    Returns:
        A `Result`, or a list of them for a list of paths. Its `table` is the dump, and its `methods` has each method's
        measures.

    Example:
        >>> result = spscore.score("test.jsonl", method="calib_c", heldout="dev.jsonl")
        >>> result.methods["calib_c"].auc
    """
    measuring = MeasureOptions(options.auc_rule, options.loss, numbers(options.at_risk), numbers(options.at_coverage))
    sources = each(options.data)
    paths = output_paths(sources, options.out)
    protect_files(paths, options, options.force)
    refuse_busy(paths)
    stored = _stored(options.store, paths)
    shape = Presentation("minimal" in stored, options.sort, options.top, options.audit, options.seed)
    shape.require_sheet(paths)

    # Unless a method is named, the run is the one that the bundle's threshold was set for.
    bundle, asked = open_bundle(options.model), methods_given(options.method)
    threshold = None if options.ignore_threshold else _deployed(bundle, RunOptions.of(options).variant)
    deployed = None if asked.names else threshold
    reading = ReadOptions.of(options)
    running = RunOptions.of(options, settings_of(deployed.conditions, bundle) if deployed else {})
    estimators = estimators_named([deployed.method]) if deployed else asked.for_a_run()
    if is_sheet(paths[0]):
        reading = replace(reading, keep=reading.keep or (ALL,), for_sheet=True)
    fitted = [estimator for estimator in estimators if estimator.needs_heldout]
    if options.heldout is not None and not fitted:
        raise InputError("--heldout is for fitted methods, and none was asked for.\nAdd one, such as --method calib_c.")
    if options.heldout is None and options.calib_t_base != DEFAULT_BASE:
        raise InputError("--calib-t-base goes with --heldout. A bundle's own calibrator is already trained.")

    with ExitStack() as resources:
        # Load the model and its deployment, and refuse what they cannot give.
        scorer = open_scorer(bundle, running, options.ray, resources)
        _require_loss(options.loss, scorer)
        shape.require_fit(scorer.task)
        scorer.recording_for(estimators, stored)
        threshold = _usable(threshold, scorer, estimators, options.heldout is not None)
        shape.require_decisions(bundle.path, threshold is not None)
        large = _large_model(options, scorer, threshold, estimators, resources)
        deployment = Deployment.load(bundle, scorer.conditions, estimators, threshold, options.heldout is None)

        # Read every file, before the model runs.
        tables, checked = zip(*(_read(one, reading, scorer, threshold, resources) for one in sources), strict=True)
        for_large = list(map(large.examples, tables, checked)) if large else checked
        require_room(paths[0], checked[0])
        opened = resources.enter_context(journals(paths))

        if options.heldout is not None:
            whole = replace(reading, limit=None, keep=())
            parts = read_heldout(scorer, open_heldout(options.heldout, whole, resources), whole, fitted, labelled=True)
            trainer = open_trainer(fitted, options.calib_t_base, running, paths[0], resources)
            spreading = [one for one in estimators if one.needs_spread and any(own.optional_spread for own in fitted)]
            deployment = deployment.fit(score_heldout(scorer, parts, [*fitted, *spreading], opened[0]), trainer)
        for dataset in checked:
            deployment.require_usable_on(dataset, scorer)

        # Run and judge, deploy, then write and measure.
        recording, results = deployment.recording(scorer, stored), []
        for dataset, examples, journal, path in zip(checked, for_large, opened, paths, strict=True):
            dump = scorer.score(dataset, recording, journal)
            dump = deployment.apply(dump, recording)
            if large:
                dump = with_large_model(dump, large, examples, journal)
            if path:
                # A reviewer may have saved the earlier workbook while the model ran.
                require_replaceable(path, options.force)
                note_replaced_dump(path, dataset.name)
            results.append(for_showing(finish(dump, dataset, path, measuring, shape), options.given, dump, dataset))
            warn_of_decisions(results[-1])
    return results if is_several(options.data) else results[0]


def _large_model(
    options: ScoreOptions,
    scorer: Scorer,
    threshold: StoredThreshold | None,
    estimators: Sequence[Estimator],
    resources: ExitStack,
) -> LargeModel | None:
    """Open the cascade's second stage, if --then names it. Refuse what its dump cannot hold."""
    if options.then is None:
        if threshold and threshold.cascade:
            note_missing_stage(scorer.bundle, threshold.cascade, shell_words([f"--then={threshold.cascade.model}"]))
        return None
    if options.ignore_threshold:
        raise InputError("--then runs the bundle's cascade, which --ignore-threshold turns off.\nLeave out one.")
    stored = _deployed(scorer.bundle, scorer.conditions.variant)
    bundle, settings = large_bundle(options.then, scorer.bundle, stored)
    if stored and {one.name for one in estimators} != {REFERENCE, stored.method}:
        raise InputError(f"--then: the cascade hands rows on by {stored.method}, and no other.\nLeave out --method.")
    if not set(names(options.store)) <= {"minimal"}:
        raise InputError("--then: the two models' samples and hidden states do not fit one dump.\nLeave out --store.")
    large = LargeModel.opened(scorer, bundle, settings, options.ray, resources)
    if options.top and not large.has_same_outputs:
        raise InputError(f"--top does not apply to {large.name}, whose rivals are not of the small model's kind.")
    return large


def _require_loss(loss: str, scorer: Scorer) -> None:
    if loss not in scorer.task.output.losses:
        raise InputError(f"--loss {loss} does not apply to a {scorer.task.name} model.")
    if loss != "error" and scorer.conditions.unit:
        raise InputError(f"--loss {loss} does not go with --unit, where each row is simply right or wrong.")


def _deployed(bundle: Bundle, asked: Variant) -> StoredThreshold | None:
    variant = resolve_variant(exported(bundle), asked)
    try:
        return stored_threshold(bundle, variant)
    except InputError as error:
        raise InputError(f"{error}\n{WITHOUT_THRESHOLD}") from error


def _usable(
    stored: StoredThreshold | None, scorer: Scorer, estimators: Sequence[Estimator], refitted: bool
) -> StoredThreshold | None:
    """Return the threshold if the run has its method. Refuse it if it does not hold for the run."""
    if stored is None:
        return None
    if stored.method not in (estimator.name for estimator in estimators if not estimator.is_custom):
        log.info("the threshold is for %s, which was not asked for, so there is no abstain column", stored.method)
        return None
    problem = threshold_problem(stored, scorer.bundle, scorer.conditions)
    if refitted and stored.calibrator_sha256:
        problem = (
            f"--heldout replaces the {stored.method} calibrator that the threshold was set for.\nLeave out --heldout."
        )
    if problem:
        raise InputError(f"{problem}\n{WITHOUT_THRESHOLD}")
    return stored


def _read(
    source: object, reading: ReadOptions, scorer: Scorer, rule: Rule | None, resources: ExitStack
) -> tuple[Table, Dataset]:
    """Check a file, with the column that the rule picks thresholds by."""
    with_column = with_group_column(reading, rule.per if rule else None, scorer.conditions.unit)
    table = open_any_table(source, with_column, resources, scorer.task)
    if with_column == reading:
        return table, scorer.check(table, reading)
    with suppress(InputError):
        return table, scorer.check(table, with_column)
    # Any other fault of the file is raised here.
    scorer.check(table, reading)
    raise InputError(
        f"{table.name}: has no column {quoted(with_column.keep[-1])}, which picks each row's threshold.\n"
        f"Add that column.\n{WITHOUT_THRESHOLD}"
    )


def _stored(store: Names | None, paths: Sequence[Path | None]) -> tuple[str, ...]:
    stored = names(store)
    if "minimal" in stored and len(set(stored)) > 1:
        raise InputError("--store minimal goes with no other --store.")
    if "hidden" in stored and paths[0] and paths[0].suffix.lower() != ".parquet":
        raise InputError(f"{paths[0]}: cannot hold hidden states.\nName a .parquet file.")
    return stored
