"""Confidences for dumps that are already made: which columns stand, and where the others' calibrators come from."""

import logging
from collections.abc import Sequence

from spscore.arguments import Numbers, PathLike, each, numbers
from spscore.calibration.confidence import add_confidences
from spscore.calibration.deciding import (
    Threshold,
    threshold_given,
    with_heldout_probabilities,
    with_stored_probabilities,
    with_stored_threshold,
    with_threshold,
)
from spscore.calibration.dumps import Dumps, open_dump, require_rows
from spscore.calibration.estimate import require_signals
from spscore.calibration.fitting import from_bundle, from_heldout
from spscore.calibration.heldout import join_dumps
from spscore.data.options import ReadOptions
from spscore.errors import listed
from spscore.estimators.catalog import builtin_behind, estimators_named
from spscore.estimators.methods import Methods, asked_methods, methods_given
from spscore.estimators.protocol import Estimator, fitted_among
from spscore.metrics.measures import REFERENCE, MeasureOptions
from spscore.render.result import Result
from spscore.store.bundle import MANIFEST, Bundle, bundle_folder, read_manifest
from spscore.store.calibrators import Calibrator, Calibrators
from spscore.store.dump import GRADED, NEARNESS, Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.units import in_unit

log = logging.getLogger(__name__)


def wanted_methods(available: Sequence[str], typed: Sequence[str]) -> list[str]:
    """Return the methods to measure: MaxProb if the dump has it, then those that were asked for."""
    reference = [REFERENCE] if REFERENCE in available else []
    return list(dict.fromkeys([*reference, *asked_methods(available, typed)]))


def measure_options(
    dump: Dump, loss: str | None, auc_rule: str | None, at_risk: Numbers, at_coverage: Numbers
) -> MeasureOptions:
    """The loss and the AUC rule default to those that the dump was made with."""
    run = dump.provenance
    if dump.is_graded and loss == "error":
        loss = GRADED
    return MeasureOptions(auc_rule or run.auc_rule, loss or run.loss, numbers(at_risk), numbers(at_coverage))


def with_methods(
    sources: Sequence[object],
    asked: Methods,
    heldout: Dumps | None,
    model: PathLike | None,
    reading: ReadOptions,
    threshold: Threshold | None = None,
    unit: str | None = None,
) -> list[Dump]:
    """Open each source, and return it with the confidences of the wanted methods, its decisions and `p_correct`."""
    rule = threshold_given(threshold)
    opened = [open_dump(source, reading) for source in sources]
    dumps = [require_rows(in_unit(dump, unit)) for dump in opened]
    wanted = [
        wanted_methods([*_at_hand(*pair), *asked.custom], asked.names) for pair in zip(opened, dumps, strict=True)
    ]
    known = [_estimators(dump, names, asked) for dump, names in zip(dumps, wanted, strict=True)]
    parts = [] if heldout is None else [open_dump(part, reading) for part in each(heldout, Result)]
    parts = [in_unit(part, dumps[0].provenance.conditions.unit) for part in parts] if dumps else []
    fitted = {one.name: one for estimators in known for one in _fittable(estimators)}
    calibrators = _fit(list(fitted.values()), parts, dumps) if parts and fitted else {}
    bundle = None if model is None else Bundle(bundle_folder(model), read_manifest(bundle_folder(model)))
    done = []
    for dump, names, estimators in zip(dumps, wanted, known, strict=True):
        if heldout is None:
            calibrators = _from_bundle(dump, _fittable(estimators), model)
        missing = [
            one
            for one in estimators
            if one.name not in dump.methods
            or one.is_custom
            or (one.name in calibrators and not _is_applied(dump, one, calibrators[one.name]))
            or (one.needs_other_dumps and len(dumps) > 1 and bool(asked.names))
        ]
        scored = add_confidences(DumpStream.of(dump), missing, calibrators, other_dumps=dumps).whole()
        if rule is not None:
            scored = with_threshold(scored, rule, asked.names)
        elif bundle:
            scored = with_stored_threshold(scored, bundle)
        if parts and not fitted:
            scored = with_heldout_probabilities(scored, join_dumps(parts), asked.names)
        elif bundle:
            scored = with_stored_probabilities(scored, bundle)
        deployed = [name for name in scored.methods if name not in (*dump.methods, *names)]
        done.append(scored.only_methods([*names, *deployed]))
    return done


def open_in_unit(source: object, reading: ReadOptions, unit: str | None) -> Dump:
    """Open a dump as it is, or split it and compute those of its methods that need no fitting."""
    if unit is None:
        return require_rows(open_dump(source, reading))
    return with_methods([source], methods_given(None), None, None, reading, unit=unit)[0]


def _at_hand(opened: Dump, dump: Dump) -> list[str]:
    """Return a dump's methods. If it has just been split, they are those that need only its logits and samples."""
    if dump is opened or not dump.provenance.scored_by:
        return dump.methods
    known = (one for name in opened.methods if (one := builtin_behind(opened, name)))
    return [one.name for one in known if not (one.needs_heldout or one.needs_other_dumps)]


def _estimators(dump: Dump, names: Sequence[str], asked: Methods) -> list[Estimator]:
    """Leave out each method of which there is only the dump's column, so that nothing is computed in its place."""
    known = [name for name in names if name in asked.custom or name not in dump.methods or builtin_behind(dump, name)]
    return [estimator for estimator in estimators_named(known, asked.custom) if estimator.name in names]


def _fittable(estimators: Sequence[Estimator]) -> list[Estimator]:
    return [estimator for estimator in fitted_among(estimators) if not estimator.reads_texts]


def _fit(estimators: Sequence[Estimator], parts: Sequence[Dump], dumps: Sequence[Dump]) -> Calibrators:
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
    earlier = [dump for dump in (*parts, *dumps) if not dump.has_recorded(NEARNESS)]
    if earlier and any(dump.has_recorded(NEARNESS) for dump in (*parts, *dumps)):
        if names := listed(estimator.name for estimator in estimators if estimator.optional_states):
            log.info(
                "%s: has no %s, so %s goes without. Score its file again to use it", earlier[0].name, NEARNESS, names
            )
        joined = joined.without(NEARNESS)
    return from_heldout(estimators, joined)


def _from_bundle(dump: Dump, estimators: Sequence[Estimator], model: PathLike | None) -> Calibrators:
    """A bundle that was not named serves only the methods that the dump lacks, and only if it made the dump."""
    folder, conditions = bundle_folder(model), dump.provenance.conditions
    if model is not None:
        return from_bundle(estimators, folder, conditions)
    lacking = [estimator for estimator in estimators if estimator.name not in dump.methods]
    if lacking and (folder / MANIFEST).is_file() and conditions.holds_for(Bundle(folder, read_manifest(folder))):
        return from_bundle(lacking, folder, conditions)
    return {}


def _is_applied(dump: Dump, estimator: Estimator, calibrator: Calibrator) -> bool:
    """Whether the dump's column came from this calibrator, with hidden states that the dump did not keep."""
    applied = dump.provenance.fits.get(estimator.name), dump.provenance.calibrators.get(estimator.name)
    return estimator.reads_states and not dump.has("hidden") and applied == (calibrator.origin, calibrator.sha256[:8])
