"""`calibrate`: estimators and a threshold, fitted on held-out rows and stored in the bundle."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

import numpy as np

from spscore.arguments import Names, PathLike, Rows
from spscore.calibration.confidence import Calibration, add_confidences, calibrated_among, from_heldout, text_model
from spscore.calibration.dumps import require_labelled
from spscore.calibration.heldout import join_dumps, open_heldout, read_heldout, run_heldout
from spscore.calibration.in_run import recording_for, with_logits
from spscore.calibration.text_training import DEFAULT_BASE, plan_text_training
from spscore.data.table import Table
from spscore.errors import InputError, listed
from spscore.estimators.catalog import ESTIMATORS, method_name
from spscore.estimators.fitting import split_in_half
from spscore.estimators.methods import methods_given
from spscore.estimators.protocol import conditions_for
from spscore.external.layout import holds_scores
from spscore.external.score_table import read_score_table
from spscore.metrics.calibrated import Calibrated
from spscore.metrics.drift import profile_of
from spscore.metrics.operating_point import OperatingPoint, Target, operating_point
from spscore.metrics.summary import confidence_of
from spscore.scoring.options import Options, split_options
from spscore.scoring.recording import SecondModel
from spscore.scoring.resuming import journals, training_folder
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.calibrators import write_calibrator
from spscore.store.dump import Dump
from spscore.store.threshold import (
    CALIBRATE_AGAIN,
    THRESHOLD,
    StoredThreshold,
    read_threshold,
    write_threshold,
)
from spscore.tasks.guess import likely_task
from spscore.workflows.eval import asked_methods

log = logging.getLogger(__name__)


def calibrate(
    heldout: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: Names | None = None,
    target_risk: float | None = None,
    target_coverage: float | None = None,
    delta: float = 0.05,
    calib_t_base: PathLike = DEFAULT_BASE,
    **options: Unpack[Options],
) -> Calibrated:
    """Fits the methods on `heldout` (files, dumps or rows), and stores them in the bundle `model`.

    With a target, the method that meets it best is deployed, with its threshold. Where none meets it,
    nothing is stored. For a table of scores made elsewhere, the threshold is only returned.
    """
    reading, running = split_options(options)
    target = Target(target_risk and float(target_risk), target_coverage and float(target_coverage), float(delta))
    if (methods := methods_given(method)).own:
        raise InputError(
            f"{listed(methods.own)}: a bundle holds no code, so your own method cannot be stored in it.\n"
            "Use it with `score`, `eval` or `study`."
        )
    with ExitStack() as resources:
        opened = open_heldout(heldout, reading, resources)
        tables = [part for part in opened if isinstance(part, Table)]
        if len(tables) == len(opened) and all(_is_scored(table, model, reading.columns) for table in tables):
            return _for_scores(
                join_dumps([read_score_table(table, reading) for table in tables]), methods.names, target
            )
        asked = list(dict.fromkeys(map(method_name, methods.names))) or ["maxprob"]
        estimators = methods.for_a_run()
        fitted = calibrated_among(estimators)
        if not fitted and not target:
            choices = listed(estimator.name for estimator in calibrated_among(ESTIMATORS.values()))
            raise InputError(f"there is nothing to fit.\nGive --target-risk R, or a fitted --method: {choices}.")
        if not target and (idle := [name for name in asked if name not in (e.name for e in fitted)]):
            log.info("%s: nothing to fit", listed(idle))
        scorer = Scorer(open_bundle(model), running)
        needed = estimators if target else fitted
        recording_for(needed, scorer)
        parts = read_heldout(scorer, opened, reading, labelled=bool(fitted) or target.risk is not None)
        if any(part.provenance.folded if isinstance(part, Dump) else part.labels.folded for part in parts):
            raise InputError(
                "the held-out labels are two-way, and new rows will be predicted three-way.\n"
                "Use three-way labels, or give these to `spscore score --heldout` with a two-way file."
            )
        training = plan_text_training(fitted, parts, calib_t_base, running)
        place = scorer.bundle.path / f"{'+'.join(asked)} calibration"
        (journal,) = resources.enter_context(journals([place]))
        dump = run_heldout(scorer, parts, needed, journal, texts=training is not None)
        # A calibrator is too sure of the rows that it was fitted on, so a threshold is chosen on others.
        fitting, choosing = split_in_half(dump) if fitted and target else (dump, dump)
        calibrations = from_heldout(fitted, fitting)
        calibrations |= training.fit(fitting, resources.enter_context(training_folder(place))) if training else {}
        points: tuple[OperatingPoint, ...] = ()
        if target:
            if training and (text_bundle := text_model(calibrations)):
                choosing = with_logits(choosing, scorer.classifier(SecondModel(text_bundle)))
            choosing = add_confidences(choosing, estimators, calibrations)
            points = _points(choosing, asked, target)
        done = replace(_outcome(dump, target, points), fitted_rows=int(fitting.labelled.sum()) if fitted else 0)
        return _store(done, scorer.bundle, calibrations, target, choosing)


def _store(
    done: Calibrated, bundle: Bundle, calibrations: Mapping[str, Calibration], target: Target, choosing: Dump
) -> Calibrated:
    if not done.met:
        if (bundle.path / THRESHOLD).exists():
            log.warning("%s: the threshold that it already held stays deployed.", bundle.path)
        return replace(done, fitted_rows=0)
    for calibration in calibrations.values():
        write_calibrator(bundle.path, calibration.calibrator)
    if target:
        write_threshold(bundle.path, _stored(done.thresholds[0], target, choosing, calibrations))
    else:
        _warn_if_threshold_is_stale(bundle, calibrations)
    return replace(done, model=str(bundle.path), fitted=tuple(calibrations))


def _is_scored(table: Table, model: PathLike | None, columns: Mapping[str, str]) -> bool:
    """A table with both scores and texts is scored anew only where a model is named."""
    if columns.keys() & {"confidence", "probabilities", "correct", "prediction", "group"}:
        return True
    return holds_scores(table) and (model is None or likely_task(table) is None)


def _for_scores(dump: Dump, methods: Sequence[str], target: Target) -> Calibrated:
    if not target:
        raise InputError(f"{dump.name}: holds scores made elsewhere.\nGive --target-risk or --target-coverage.")
    asked = asked_methods(dump.methods, methods)
    if missing := [name for name in asked if name not in dump.methods]:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}.\n"
            "A threshold for scores made elsewhere is on a confidence of their own, since no calibrator can be stored."
        )
    log.info("%s: a threshold for a table of scores is not stored. For a bundle, give the file or its dump", dump.name)
    return _outcome(dump, target, _points(dump, asked, target))


def _points(dump: Dump, methods: Sequence[str], target: Target) -> tuple[OperatingPoint, ...]:
    """Best first. Taking the best of several is one more choice made on these rows, so they share delta."""
    if target.risk is not None:
        dump = dump.take(np.flatnonzero(require_labelled(dump).labelled))
    points = [operating_point(dump, name, replace(target, delta=target.delta / len(methods))) for name in methods]
    return tuple(sorted(points, key=lambda p: (not p.met, -p.coverage if target.risk else p.risk or 0)))


def _outcome(dump: Dump, target: Target, points: tuple[OperatingPoint, ...]) -> Calibrated:
    best = points[0] if points and points[0].met else None
    return Calibrated(
        met=best is not None or not target,
        labelled=int(dump.labelled.sum()),
        mistakes=int((dump.labelled & ~dump.correct).sum()),
        target_risk=target.risk,
        target_coverage=target.coverage,
        delta=target.delta,
        method=best.method if best else None,
        threshold=best.threshold if best else None,
        thresholds=points,
    )


def _stored(
    point: OperatingPoint, target: Target, dump: Dump, calibrations: Mapping[str, Calibration]
) -> StoredThreshold:
    assert point.threshold is not None
    calibration = calibrations.get(point.method)
    return StoredThreshold(
        method=point.method,
        threshold=point.threshold,
        target_risk=target.risk,
        target_coverage=target.coverage,
        delta=target.delta,
        rows=point.rows,
        coverage=point.coverage,
        risk=point.risk,
        conditions=conditions_for(ESTIMATORS[point.method], dump.provenance.conditions),
        calibrator_sha256=calibration.calibrator.sha256 if calibration else None,
        profile=profile_of(confidence_of(dump, point.method), dump.group_count()),
    )


def _warn_if_threshold_is_stale(bundle: Bundle, calibrations: Mapping[str, Calibration]) -> None:
    stored = read_threshold(bundle.path)
    if stored and (new := calibrations.get(stored.method)) and new.calibrator.sha256 != stored.calibrator_sha256:
        log.warning(
            "the threshold was set for the earlier %s calibrator, and will be refused.\n%s",
            stored.method,
            CALIBRATE_AGAIN,
        )
