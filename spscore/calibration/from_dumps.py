"""The deployment for dumps that are already made: which of their columns stand, and where the others come from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from spscore.calibration.decisions import (
    given_confidences,
    require_same_model,
    require_same_scale,
    rule_for,
    single_method,
)
from spscore.calibration.deployment import Deployment
from spscore.calibration.heldout import without_trained_rows
from spscore.calibration.in_bundle import mismatch, stored_threshold
from spscore.calibration.probabilities import fit_map, has_rows_for_a_map
from spscore.errors import InputError, listed
from spscore.estimators.catalog import ESTIMATORS, builtin_behind, estimators_named
from spscore.estimators.estimate import require_signals
from spscore.estimators.methods import Methods, asked_methods
from spscore.estimators.protocol import Estimator, fitted_among
from spscore.options.forms import PathLike
from spscore.scoring.dumps import join_dumps
from spscore.store.bundle import MANIFEST, Bundle, bundle_folder, read_manifest
from spscore.store.calibrators import Calibrator, Calibrators, ProbabilityMap
from spscore.store.dump import HASH_DIGITS, NEARNESS, REFERENCE, SPREAD, Dump, require_rows
from spscore.store.threshold import Rule, StoredThreshold
from spscore.tasks.units import in_unit

log = logging.getLogger(__name__)

OWN_HELDOUT = "Give held-out rows of the same model."


def wanted_methods(available: Sequence[str], typed: Sequence[str]) -> list[str]:
    """Return the methods to measure: MaxProb if the dump has it, then those that were asked for."""
    reference = [REFERENCE] if REFERENCE in available else []
    return list(dict.fromkeys([*reference, *asked_methods(available, typed)]))


def deploy_on(
    opened: Sequence[Dump],
    asked: Methods,
    *,
    heldout: Sequence[Dump] = (),
    model: PathLike | None = None,
    threshold: float | Rule | None = None,
    unit: str | None = None,
) -> list[Dump]:
    """Return each dump in `unit`, with the confidences of the wanted methods, its decisions and `p_correct`.

    The calibrators come from `heldout`, or else from the bundle `model`. A `threshold` takes the place of the bundle's.
    """
    dumps = [require_rows(in_unit(dump, unit)) for dump in opened]
    heldout = [in_unit(part, dump.provenance.conditions.unit) for dump in dumps[:1] for part in heldout]
    heldout = [_unseen(part, model) for part in heldout]
    for part, dump in product(heldout, dumps):
        require_same_model(dump, part.provenance.log_model, f"the rows of {part.name}", OWN_HELDOUT)
    bundle = None if model is None else _bundle_in(model)
    wanted = [
        wanted_methods([*_at_hand(*pair), *asked.custom], asked.names) for pair in zip(opened, dumps, strict=True)
    ]
    known = [_estimators(dump, names, asked, bool(heldout)) for dump, names in zip(dumps, wanted, strict=True)]
    fittable = {one.name: one for estimators in known for one in _fittable(estimators)}
    fitted = _fitted_on(heldout, list(fittable.values()), dumps) if heldout and fittable else {}

    done = []
    for dump, names, estimators in zip(dumps, wanted, known, strict=True):
        calibrators = fitted if heldout else _stored_calibrators(dump, _fittable(estimators), bundle)
        joins_models = len(dumps) > 1 and bool(asked.names)
        missing = [one for one in estimators if not _stands(dump, one, calibrators.get(one.name), joins_models)]
        scored = Deployment(missing, calibrators).apply_to_whole(dump, other_dumps=dumps)
        if threshold is not None:
            scored = with_threshold(scored, threshold, asked.names)
        elif bundle and not scored.has("abstain"):
            scored = _with_stored_threshold(scored, bundle)
        if heldout and not fittable:
            scored = Deployment(maps=[_heldout_map(scored, heldout, asked.names)]).apply_to_whole(scored)
        elif bundle and not scored.provenance.p_correct:
            scored = _with_stored_map(scored, bundle)
        deployed = [name for name in scored.methods if name not in (*dump.methods, *names)]
        done.append(scored.only_methods([*names, *deployed]))
    return done


def with_threshold(dump: Dump, threshold: float | Rule, typed: Sequence[str]) -> Dump:
    """Replace the dump's decisions. `typed` are the methods that the user named."""
    return Deployment(rule=rule_for(dump, threshold, typed)).apply_to_whole(dump)


def _unseen(heldout: Dump, model: PathLike | None) -> Dump:
    """Leave out the rows that the model was trained on, if the bundle that is named or that scored them knows them."""
    run = heldout.provenance
    folder = bundle_folder(model if model or not run.scored_by else run.scored_by.model)
    is_its_bundle = (folder / MANIFEST).is_file() and run.conditions.holds_for(_bundle_in(folder))
    return without_trained_rows(heldout, folder) if is_its_bundle else heldout


def _bundle_in(model: PathLike | None) -> Bundle:
    """No graph is run, so their files are not checked."""
    return Bundle(bundle_folder(model), read_manifest(bundle_folder(model)))


def _at_hand(opened: Dump, dump: Dump) -> list[str]:
    """Return a dump's methods. If it has just been split, they include those that can be computed again."""
    if dump is opened:
        return dump.methods
    known = (one for name in opened.methods if (one := builtin_behind(opened, name)))
    return [
        *dump.methods,
        *(one.name for one in known if not (one.needs_heldout or one.needs_other_dumps or one.needs_spread)),
    ]


def _estimators(dump: Dump, names: Sequence[str], asked: Methods, has_heldout: bool) -> list[Estimator]:
    """Leave out each method of which there is only the dump's column, so that nothing is computed in its place.

    A table's column may have a method's name by chance, unless it has that of one of the paper's calibrators.
    """

    def is_refitted(name: str) -> bool:
        is_calibrator = name.startswith("calib_") and name in ESTIMATORS and name not in dump.provenance.origins
        return is_calibrator and has_heldout and dump.has("logits")

    known = [
        name
        for name in names
        if name in asked.custom or name not in dump.methods or builtin_behind(dump, name) or is_refitted(name)
    ]
    return [estimator for estimator in estimators_named(known, asked.custom) if estimator.name in names]


def _fittable(estimators: Sequence[Estimator]) -> list[Estimator]:
    return [estimator for estimator in fitted_among(estimators) if not estimator.reads_texts]


def _stands(dump: Dump, estimator: Estimator, calibrator: Calibrator | None, joins_models: bool) -> bool:
    """Return whether the dump's own column is what the estimator would give, so that it is not computed again."""
    name, run = estimator.name, dump.provenance
    if name not in dump.methods or estimator.is_custom or (estimator.needs_other_dumps and joins_models):
        return False
    if calibrator is None:
        return True
    # The same calibrator may have read hidden states that the dump did not keep.
    is_same = (run.fits.get(name), run.calibrators.get(name)) == (calibrator.origin, calibrator.sha256[:HASH_DIGITS])
    return is_same and estimator.reads_states and not dump.has("hidden")


def _fitted_on(parts: Sequence[Dump], estimators: Sequence[Estimator], dumps: Sequence[Dump]) -> Calibrators:
    """An estimator that can do without a signal is fitted without it, unless every dump has it."""
    joined, lacking = join_dumps(parts), [dump for dump in (*parts, *dumps) if not dump.has("hidden")]
    if lacking and (readers := [estimator for estimator in estimators if estimator.reads_states]):
        for estimator in readers:
            require_signals(lacking[0], estimator)
        if lacking[0].provenance.scored_by:
            log.warning(
                "%s: has no hidden states, so %s goes without them, and replaces any confidences made with them.\n"
                "`spscore score --store hidden` records them.",
                *(lacking[0].name, listed(estimator.name for estimator in readers)),
            )
        joined = joined.without("hidden")
    for column, remedy in ((NEARNESS, "again"), (SPREAD, "with --method mcd_linear")):
        lacking = [dump for dump in (*parts, *dumps) if not dump.has_recorded(column)]
        if 0 < len(lacking) < len(parts) + len(dumps):
            if names := listed(estimator.name for estimator in estimators if estimator.optional_states):
                note = "%s: has no %s, so %s goes without. Score its file %s to use it"
                log.info(note, lacking[0].name, column, names, remedy)
            joined = joined.without_recorded(column)
    return Deployment(estimators).fit(joined).calibrators


def _stored_calibrators(dump: Dump, estimators: Sequence[Estimator], bundle: Bundle | None) -> Calibrators:
    """A bundle that was not named serves only the methods that the dump lacks, and only if it made the dump."""
    conditions = dump.provenance.conditions
    if bundle is None:
        estimators = [estimator for estimator in estimators if estimator.name not in dump.methods]
        if not (estimators and (bundle_folder(None) / MANIFEST).is_file()):
            return {}
        if not conditions.holds_for(bundle := _bundle_in(None)):
            return {}
    return Deployment.load(bundle, conditions, estimators).calibrators


def _with_stored_threshold(dump: Dump, bundle: Bundle) -> Dump:
    """Apply the bundle's threshold, computing its method if the dump lacks it. Refuse one that does not hold."""
    try:
        stored = stored_threshold(bundle, dump.provenance.conditions.variant)
        return dump if stored is None else _deployment_of(stored, dump, bundle).apply_to_whole(dump)
    except InputError as error:
        raise InputError(f"{error}\nOr go without the bundle's threshold, by leaving out --model.") from error


def _deployment_of(stored: StoredThreshold, dump: Dump, bundle: Bundle) -> Deployment:
    run, method = dump.provenance, stored.method
    if not run.scored_by:
        raise InputError(f"{dump.name}: was not scored by {bundle.path}.\nFor a table of scores, use --threshold.")
    deployment = Deployment.load(bundle, run.conditions, [] if method in dump.methods else [ESTIMATORS[method]], stored)
    again = "Score the file again with that bundle."
    if method in dump.methods and not builtin_behind(dump, method):
        raise InputError(f"{dump.name}: its {method} is your own method, and not the bundle's.\n{again}")
    if method in dump.methods and mismatch(stored, run.conditions, run.calibrators.get(method)):
        raise InputError(
            f"{dump.name}: its {method} is not from the calibrator that the threshold was set for.\n{again}"
        )
    return replace(deployment, maps=())


def _with_stored_map(dump: Dump, bundle: Bundle) -> Dump:
    builtins = [estimator for name in dump.methods if (estimator := builtin_behind(dump, name))]
    stored = Deployment.load(bundle, dump.provenance.conditions, builtins, with_calibrators=False)
    return Deployment(maps=stored.maps).apply_to_whole(dump)


def _heldout_map(dump: Dump, parts: Sequence[Dump], typed: Sequence[str]) -> ProbabilityMap:
    """Fit a map to `p_correct` on the held-out rows' confidences, and check that it holds for the dump."""
    method, run = single_method(dump, typed, "p_correct is mapped from"), dump.provenance
    heldout = join_dumps(parts)
    if method not in heldout.methods:
        raise InputError(f"{heldout.name}: has {listed(heldout.methods)} but not {method}, to fit p_correct on.")
    if not has_rows_for_a_map(heldout):
        raise InputError(f"{heldout.name}: has too few labelled rows to fit p_correct on.")
    for part in parts:
        require_same_scale(dump, method, given_confidences(part, method), part.name, "")
    fitted = fit_map(heldout, method, heldout.provenance.calibrators.get(method))
    if cause := mismatch(fitted, run.conditions, run.calibrators.get(method)):
        raise InputError(f"{dump.name}: the held-out rows were scored with {cause}.")
    if fitted.merged_classes != run.merged_classes:
        raise InputError(f"{dump.name}: does not go with {heldout.name}: only one has two-way labels.")
    return fitted
