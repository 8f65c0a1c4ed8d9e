"""`eval`: estimators and measures from dumps alone."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Unpack

from spscore.arguments import PathLike, each, is_path, is_several, numbers
from spscore.calibration import confidence
from spscore.calibration.dumps import Dumps, open_dump
from spscore.calibration.heldout import join_dumps
from spscore.calibration.recorded import require_states
from spscore.data.options import ReadOptions
from spscore.estimators.catalog import ESTIMATORS, estimators_named, method_name
from spscore.estimators.ensemble import Ensemble
from spscore.estimators.methods import MethodArgument, Methods, methods_given
from spscore.estimators.protocol import Estimator, StateReader, state_readers
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, REFERENCE, MeasureOptions
from spscore.metrics.result import Result
from spscore.metrics.summary import summarise
from spscore.scoring.options import TableOptions, table_options
from spscore.store.bundle import MANIFEST, Bundle, bundle_folder, read_manifest
from spscore.store.dump import Dump
from spscore.store.dump_file import DumpFile, is_dump

log = logging.getLogger(__name__)


def eval(
    dump: Dumps,
    *,
    method: MethodArgument = None,
    heldout: Dumps | None = None,
    model: PathLike | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    **options: Unpack[TableOptions],
) -> Result | list[Result]:
    """Measures a dump, a result of `score` or a table of scores, without running a model. A list gives a list.

    Without `method`, the dump's own methods are measured. A fitted method takes its calibrator from the
    `heldout` dump, else from the bundle `model`, else keeps the dump's confidences, else takes the default
    bundle's, else is cross-fitted.
    """
    reading, sources = table_options(options), each(dump, Result)
    methods = methods_given(method)
    computes = (
        heldout is not None or model is not None or methods.own or Ensemble.name in map(method_name, methods.names)
    )
    files = [None if computes else _as_it_is(source, methods.names) for source in sources]
    others = [source for source, file in zip(sources, files, strict=True) if file is None]
    estimates = iter(estimated(others, methods, heldout, model, reading))
    results = []
    for file in files:
        one, whole = (next(estimates), None) if file is None else _measurable(file, methods.names)
        one.column("correct")
        results.append(summarise(one, measure_options(one, loss, auc_rule, at_risk, at_coverage), whole))
    return results if is_several(dump, Result) else results[0]


def _as_it_is(source: object, typed: Sequence[str]) -> DumpFile | None:
    """A dump's file, where it already has every method that is asked for, and so need not be read whole."""
    if not is_path(source) or not is_dump(Path(source)):
        return None
    file = DumpFile.of(Path(source))
    return file if set(_wanted(file.methods, typed)) <= set(file.methods) else None


def _measurable(file: DumpFile, typed: Sequence[str]) -> tuple[Dump, Callable[[], Dump]]:
    file.verify()
    methods = _wanted(file.methods, typed)
    return file.to_measure(methods).only_methods(methods), lambda: file.read().only_methods(methods)


def measure_options(
    dump: Dump,
    loss: str | None,
    auc_rule: str | None,
    at_risk: float | Sequence[float],
    at_coverage: float | Sequence[float],
) -> MeasureOptions:
    run = dump.provenance
    return MeasureOptions(auc_rule or run.auc_rule, loss or run.loss, numbers(at_risk), numbers(at_coverage))


def estimated(
    sources: Sequence[object], asked: Methods, heldout: Dumps | None, model: PathLike | None, reading: ReadOptions
) -> list[Dump]:
    """Each source with the confidences of MaxProb and the named methods, and of no others."""
    dumps = [open_dump(source, reading) for source in sources]
    wanted = [_wanted([*dump.methods, *asked.own], asked.names) for dump in dumps]
    own = {**asked.own, Ensemble.name: Ensemble(dumps)}
    known = [
        estimators_named((name for name in names if name in asked.own or not _is_foreign(name, dump)), own)
        for dump, names in zip(dumps, wanted, strict=True)
    ]
    fitted = {e.name: e for estimators in known for e in confidence.fitted_among(estimators)}.values()
    calibrations = {}
    if heldout is not None:
        confidence.require_use_for_heldout(fitted)
        parts = [open_dump(part, reading) for part in each(heldout, Result)]
        for part in parts:
            require_states(part, fitted)
        calibrations = confidence.from_heldout(fitted, _with_shared_signals(join_dumps(parts), dumps, fitted))
    done = []
    for dump, methods, estimators in zip(dumps, wanted, known, strict=True):
        if heldout is None:
            calibrations = _from_bundle(dump, estimators, model)
        fresh = {*asked.own, *(name for name, one in calibrations.items() if not _already_applied(dump, one))}
        if len(dumps) > 1 and Ensemble.name in map(method_name, asked.names):
            fresh.add(Ensemble.name)
        missing = [e for e in estimators if e.name in methods and (e.name not in dump.methods or e.name in fresh)]
        done.append(confidence.add_confidences(dump, missing, calibrations).only_methods(methods))
    return done


def _is_foreign(method: str, dump: Dump) -> bool:
    """Whether the dump's column is all there is to the method, so that nothing may be computed in its place.

    So it is for a method that this release does not have. In a table made elsewhere, a column may also bear
    a method's name by chance, and only the paper's calibrators are fitted anew.
    """
    if method not in dump.methods or (method in dump.provenance.fits and method in ESTIMATORS):
        return False
    return method not in ESTIMATORS or (dump.provenance.made_elsewhere and not method.startswith("calib_"))


def _with_shared_signals(heldout: Dump, dumps: Sequence[Dump], fitted: Collection[Estimator]) -> Dump:
    """A method that can do without hidden states does, unless every dump has them."""
    readers, lacking = state_readers(fitted), [dump for dump in (heldout, *dumps) if not dump.has("hidden")]
    if not (readers and lacking):
        return heldout
    require_states(lacking[0], fitted)
    if not lacking[0].provenance.made_elsewhere:
        log.warning(
            "%s: has no hidden states, so auto goes without, also in place of confidences that were made with them.\n"
            "`spscore score --store hidden` records them.",
            lacking[0].name,
        )
    return heldout.without_states()


def _already_applied(dump: Dump, calibration: confidence.Calibration) -> bool:
    """Then the dump's confidences stand, and the hidden states that they took need not have been kept."""
    run, calibrator = dump.provenance, calibration.calibrator
    applied = run.fits.get(calibrator.method), run.calibrators.get(calibrator.method)
    lacks_states = isinstance(ESTIMATORS.get(calibrator.method), StateReader) and not dump.has("hidden")
    return lacks_states and applied == (calibration.origin, calibrator.sha256[:8])


def _from_bundle(
    dump: Dump, estimators: Sequence[Estimator], model: PathLike | None
) -> dict[str, confidence.Calibration]:
    """A bundle that was not named serves only the methods that the dump lacks, and only if it made the dump."""
    folder, conditions = bundle_folder(model), dump.provenance.conditions
    if model is not None:
        read_manifest(folder)
        return confidence.from_bundle(confidence.fitted_among(estimators), folder, conditions)
    lacking = confidence.fitted_among(estimator for estimator in estimators if estimator.name not in dump.methods)
    if lacking and (folder / MANIFEST).is_file() and conditions.holds_for(Bundle(folder, read_manifest(folder))):
        return confidence.from_bundle(lacking, folder, conditions)
    return {}


def asked_methods(held: Sequence[str], typed: Sequence[str]) -> list[str]:
    """The methods named, or else all that a dump holds."""
    return list(dict.fromkeys(name if name in held else method_name(name) for name in typed)) or list(held)


def _wanted(held: Sequence[str], typed: Sequence[str]) -> list[str]:
    reference = [REFERENCE] if REFERENCE in held else []
    return list(dict.fromkeys([*reference, *asked_methods(held, typed)]))
