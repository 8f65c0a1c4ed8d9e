"""Adding a method's confidences to a dump, with the right calibrator or none."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spscore.arrays import Floats
from spscore.calibration.recorded import reading_signals, require_passes, require_states
from spscore.errors import InputError, counted, listed
from spscore.estimators.calib_t import CalibT
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.custom import OwnMethod
from spscore.estimators.ensemble import Ensemble, mean_probability
from spscore.estimators.fitting import FEW_ROWS, cross_fit, fit
from spscore.estimators.protocol import Estimator, FittedEstimator, conditions_for, state_readers
from spscore.estimators.signals import Signals
from spscore.store.bundle import Bundle
from spscore.store.calibrators import Calibrator, read_calibrator
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, CROSS_FITTED, Dump
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibration:
    calibrator: Calibrator
    origin: str
    """Either "heldout" or "bundle"."""
    folded: bool = False
    """Whether it learnt from two-way labels what is correct."""


def fitted_among(estimators: Iterable[Estimator]) -> list[FittedEstimator]:
    return [estimator for estimator in estimators if isinstance(estimator, FittedEstimator)]


def calibrated_among(estimators: Iterable[Estimator]) -> list[Estimator]:
    """Those that need held-out rows: the ones fitted on a dump's columns, and Calib T."""
    return [estimator for estimator in estimators if isinstance(estimator, FittedEstimator | CalibT)]


def text_model(calibrations: Mapping[str, Calibration]) -> Bundle | None:
    models = (calibration.calibrator.model for calibration in calibrations.values())
    return next((model for model in models if isinstance(model, Bundle)), None)


def applied_in_run(estimators: Sequence[Estimator], calibrations: Mapping[str, Calibration]) -> dict[str, bytes]:
    """The calibrators of the methods that read hidden states, if a run can apply them all and keep no states."""
    names = [reader.name for reader in state_readers(estimators)]
    if any(name not in ESTIMATORS for name in names) or any(
        e.name not in calibrations for e in fitted_among(estimators)
    ):
        return {}
    return {name: model for name in names if isinstance(model := calibrations[name].calibrator.model, bytes)}


def from_heldout(estimators: Iterable[Estimator], heldout: Dump) -> dict[str, Calibration]:
    for estimator in fitted_among(estimators):
        require_passes(heldout, estimator.passes(Signals(heldout).samples), estimator.name)
        require_states(heldout, [estimator])
    return {
        e.name: Calibration(fit(e, heldout), "heldout", bool(heldout.provenance.folded))
        for e in fitted_among(estimators)
    }


def from_bundle(estimators: Iterable[Estimator], bundle: Path, now: Conditions) -> dict[str, Calibration]:
    calibrations = {}
    for estimator in (estimator for estimator in calibrated_among(estimators) if estimator.name in ESTIMATORS):
        if calibrator := read_calibrator(bundle, estimator.name):
            if differences := _differences(estimator, calibrator, now):
                raise InputError(
                    f"{bundle}: its {estimator.name} calibrator was fitted with {differences}.\n"
                    f"Score as it was fitted, or fit it again: spscore calibrate HELDOUT --method {estimator.name}"
                )
            calibrations[estimator.name] = Calibration(calibrator, "bundle")
        elif isinstance(estimator, CalibT):
            raise InputError(
                f"{bundle}: has no calib_t calibrator, and cross-fitting one would train five transformers.\n"
                "Fit it on labelled rows: spscore calibrate HELDOUT --method calib_t"
            )
    return calibrations


def require_use_for_heldout(fitted: Collection[Estimator]) -> None:
    if not fitted:
        raise InputError("--heldout is for fitted methods, and none was asked for.\nAdd one, such as --method calib_c.")


def require_labels(name: str, labelled_groups: int, uncalibrated: Iterable[str]) -> None:
    methods = ",".join(uncalibrated)
    if methods and labelled_groups < 2:
        lack = "its labelled rows all share one text, so it has no folds" if labelled_groups else "has no labels"
        raise InputError(
            f"{name}: {lack} to cross-fit {methods} on, and there is no calibrator.\n"
            f"Fit one on other labelled rows: spscore calibrate HELDOUT --method {methods}"
        )


def add_confidences(dump: Dump, estimators: Iterable[Estimator], calibrations: Mapping[str, Calibration]) -> Dump:
    """A fitted method that is not among `calibrations` is cross-fitted."""
    crossed = []
    for estimator in estimators:
        name, run = estimator.name, dump.provenance
        if isinstance(estimator, OwnMethod):
            # An earlier class of this name may have been fitted otherwise.
            run = run.without_fit(name)
            dump = replace(dump, provenance=run)
        require_passes(dump, estimator.passes(Signals(dump).samples), name)
        require_states(dump, [estimator])
        if isinstance(estimator, FittedEstimator) and name not in calibrations:
            dump.column("correct")
            require_labels(dump.name, dump.group_count(labelled_only=True), [name])
            confidence = cross_fit(estimator, dump)
            dump = replace(
                dump.with_column(CONFIDENCE + name, confidence),
                provenance=replace(run, fits=run.fits | {name: CROSS_FITTED}),
            )
            crossed.append(name)
        elif isinstance(estimator, Ensemble):
            dump = _with_ensemble(dump, estimator.members(dump))
        else:
            with reading_signals(dump, name):
                dump = with_confidences(DumpStream.of(dump), [estimator], calibrations).whole()
        if run.threshold and run.threshold.method == name and run.calibrators != dump.provenance.calibrators:
            # The abstentions were those of the calibrator that has just been replaced.
            dump = Dump(dump.name, dump.table.drop_columns("abstain"), replace(dump.provenance, threshold=None))
    if crossed and dump.labelled.sum() < FEW_ROWS:
        log.warning(
            "%s: %s cross-fitted on %s. Under %s rows that is pessimistic.\n"
            "Fit on other rows with --heldout or `spscore calibrate`.",
            dump.name,
            listed(crossed),
            counted(int(dump.labelled.sum()), "labelled row"),
            f"{FEW_ROWS:,}",
        )
    return dump


def with_confidences(
    dump: DumpStream,
    estimators: Sequence[Estimator],
    calibrations: Mapping[str, Calibration],
    done: Collection[str] = (),
) -> DumpStream:
    """Block by block; only cross-fitting needs all the rows at once. The run itself has applied those in `done`."""
    if any(estimator.name not in calibrations for estimator in fitted_among(estimators)):
        return DumpStream.of(add_confidences(dump.whole(), estimators, calibrations))
    run = dump.provenance
    for estimator in estimators:
        if calibration := calibrations.get(name := estimator.name):
            _check_calibration(dump, estimator, calibration)
            run = replace(
                run,
                fits=run.fits | {name: calibration.origin},
                calibrators=run.calibrators | {name: calibration.calibrator.sha256[:8]},
                fitted_on=run.fitted_on | {name: _seen_rows(dump, calibration.calibrator)},
            )

    def estimated(block: Dump) -> Dump:
        signals = Signals(block)
        for estimator in estimators:
            column, calibration = CONFIDENCE + estimator.name, calibrations.get(estimator.name)
            confidence = block.array(column) if estimator.name in done else applied(estimator, signals, calibration)
            block = block.with_column(column, confidence)
        return block

    return dump.map(estimated, run)


def _check_calibration(dump: DumpStream, estimator: Estimator, calibration: Calibration) -> None:
    if calibration.folded and not dump.provenance.folded:
        raise InputError(
            f"{dump.name}: is judged three-way, and the held-out rows' labels are two-way.\nFit on three-way labels."
        )
    if dump.provenance.folded and not calibration.folded:
        log.warning("%s: is judged two-way, and %s learnt from three-way labels.", dump.name, estimator.name)
    if differences := _differences(estimator, calibration.calibrator, dump.provenance.conditions):
        raise InputError(f"{dump.name}: the held-out rows for {estimator.name} were scored with {differences}.")


def applied(estimator: Estimator, signals: Signals, calibration: Calibration | None) -> Floats:
    """The confidences, with nothing checked or recorded."""
    if not isinstance(estimator, FittedEstimator):
        return estimator.confidence(signals)
    assert calibration is not None
    assert isinstance(calibration.calibrator.model, bytes)
    return estimator.confidence(signals, calibration.calibrator.model)


def _seen_rows(dump: DumpStream, calibrator: Calibrator) -> int:
    # In tables made elsewhere, equal ids or positions need not be the same rows.
    blocks = () if dump.provenance.made_elsewhere else dump.blocks()
    seen = sum(int(np.isin(block.array("content_hash"), calibrator.fitted_rows).sum()) for block in blocks)
    if seen:
        log.warning(
            "%s: %s was fitted on %s of these %s, and is too sure of itself there.",
            *(dump.name, calibrator.method, f"{seen:,}", counted(dump.rows, "row")),
        )
    return seen


def _differences(estimator: Estimator, calibrator: Calibrator, now: Conditions) -> str:
    return calibrator.conditions.differences(conditions_for(estimator, now))


def _with_ensemble(dump: Dump, members: Sequence[Dump]) -> Dump:
    log.info("%s: the ensemble is of %s", dump.name, listed(member.name for member in members))
    precisions = {member.provenance.conditions.precision for member in members if not member.provenance.made_elsewhere}
    # A dump's model hash covers its own precision's graphs, so nothing shows that two came from one checkpoint.
    if len(precisions) > 1:
        log.warning(
            "%s: its ensemble mixes %s, and a model counts once for each precision.\nGive one dump of each model.",
            dump.name,
            listed(sorted(precisions)),
        )
    run = dump.provenance
    return replace(
        dump.with_column(CONFIDENCE + Ensemble.name, mean_probability(Signals(dump), members)),
        provenance=replace(run, fits=run.fits | {Ensemble.name: f"{len(members)}-models"}),
    )
