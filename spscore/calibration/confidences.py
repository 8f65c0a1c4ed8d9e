"""Adding estimators' confidences to a dump, and recording how each was made."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.calibration.calibrators import cross_fit
from spscore.calibration.stages import without_waiting_stage
from spscore.errors import InputError, counted, listed
from spscore.estimators.estimate import estimate
from spscore.estimators.methods import GIVE_DUMPS
from spscore.estimators.protocol import Estimator, fitted_among
from spscore.estimators.signals import Signals
from spscore.store.calibrators import Calibrator, Calibrators
from spscore.store.dump import BUILTIN, CONFIDENCE, CROSS_FITTED, CUSTOM, HASH_DIGITS, P_CORRECT, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import record_hash
from spscore.tasks.units import has_own_rows

log = logging.getLogger(__name__)

FEW_ROWS = 2000


def add_confidences(
    dump: DumpStream,
    estimators: Sequence[Estimator],
    calibrators: Calibrators,
    done: Collection[str] = (),
    other_dumps: Sequence[Dump] = (),
) -> DumpStream:
    """Add a column per estimator, block by block. The run has already computed the columns of the methods in `done`.

    A fitted estimator without a calibrator is cross-fitted. That, and reading `other_dumps`, holds all the rows.
    """
    dump, fits = _from_all_rows(dump, estimators, calibrators, other_dumps)
    run = dump.provenance
    for estimator in estimators:
        name, earlier = estimator.name, run
        if estimator.is_custom:
            # The dump may have a column of this name from another class, or from a built-in method.
            run = run.without_fit(name)
        run = replace(run, origins=run.origins | {name: CUSTOM if estimator.is_custom else BUILTIN})
        if name in fits:
            run = replace(run, fits=run.fits | {name: fits[name]})
        if name in calibrators:
            run = _with_calibrator(run, dump, estimator, calibrators[name])
        is_replaced = estimator.is_custom or run.calibrators != earlier.calibrators
        if is_replaced and run.threshold and run.threshold.method == name:
            dump = without_waiting_stage(dump.map(lambda block: block.without("abstain")))
            run = replace(run, threshold=None, cascade=dump.provenance.cascade)
        if is_replaced and run.p_correct and run.p_correct.method == name:
            dump, run = dump.map(lambda block: block.without(P_CORRECT)), replace(run, p_correct=None)

    def confidences(block: Dump) -> list[Floats]:
        if not len(block):
            return [np.empty(0)] * len(estimators)
        signals = Signals(block)
        return [
            block.array(CONFIDENCE + one.name)
            if one.name in done or one.name in fits
            else estimate(one, signals, calibrators.get(one.name))
            for one in estimators
        ]

    scored = replace(dump.with_columns([CONFIDENCE + one.name for one in estimators], confidences), provenance=run)
    return DumpStream.of(scored.whole().with_unanswered_last()) if run.left_out else scored


def _from_all_rows(
    stream: DumpStream, estimators: Sequence[Estimator], calibrators: Calibrators, other_dumps: Sequence[Dump]
) -> tuple[DumpStream, dict[str, str]]:
    """Add the columns that cannot be computed block by block. Also return how each of them was fitted."""
    crossed = [estimator for estimator in fitted_among(estimators) if estimator.name not in calibrators]
    joint = [estimator for estimator in estimators if estimator.needs_other_dumps]
    if not crossed and not joint:
        return stream, {}
    dump, fits = stream.whole(), {estimator.name: CROSS_FITTED for estimator in crossed}
    for fitted in crossed:
        dump = dump.with_column(CONFIDENCE + fitted.name, cross_fit(fitted, dump))
    if crossed and (labelled := int(dump.labelled.sum())) < FEW_ROWS:
        log.warning(
            "%s: %s cross-fitted on %s. Under %s rows that is pessimistic.\n"
            "Fit on other rows with --heldout or `spscore calibrate`.",
            *(dump.name, listed(fits), counted(labelled, "labelled row"), f"{FEW_ROWS:,}"),
        )
    for estimator in joint:
        members = dumps_by_model(dump, other_dumps, estimator.name)
        dump = dump.with_column(CONFIDENCE + estimator.name, estimate(estimator, Signals(dump, members), None))
        fits[estimator.name] = f"{len(members)}-models"
    return DumpStream.of(dump), fits


def _with_calibrator(run: Provenance, dump: DumpStream, estimator: Estimator, calibrator: Calibrator) -> Provenance:
    """Check that the calibrator holds for the dump, and record it in `run`."""
    name = estimator.name
    if calibrator.has_merged_classes and not run.merged_classes:
        raise InputError(
            f"{dump.name}: is judged three-way, and the held-out rows' labels are two-way.\nFit on three-way labels."
        )
    if run.merged_classes and not calibrator.has_merged_classes:
        log.warning("%s: is judged two-way, and %s learnt from three-way labels.", dump.name, name)
    if differences := calibrator.conditions.differences(run.conditions):
        raise InputError(f"{dump.name}: the held-out rows for {name} were scored with {differences}.")
    if seen := rows_among(dump, calibrator.fitted_rows):
        log.warning(
            "%s: %s was fitted on %s of these %s, and is too sure of itself there.",
            *(dump.name, name, f"{seen:,}", counted(dump.rows, "row")),
        )
    return replace(
        run,
        fits=run.fits | {name: calibrator.origin},
        calibrators=run.calibrators | {name: calibrator.sha256[:HASH_DIGITS]},
        fitted_on=run.fitted_on | {name: seen},
    )


def rows_among(dump: DumpStream, hashes: Ints) -> int:
    """Count the dump's rows that have one of these content hashes. Equal ids or positions are not counted."""
    blocks = dump.blocks() if dump.provenance.identifies_content else ()
    return sum(int(np.isin(block.array("content_hash"), hashes).sum()) for block in blocks)


def dumps_by_model(dump: Dump, others: Sequence[Dump], method: str) -> list[Dump]:
    """Return one dump per model and prompt that scored exactly these rows, with the rows in `dump`'s order."""
    hashes, found, remedy = dump.array("content_hash"), {}, GIVE_DUMPS.format(method)
    for other in (*others, dump):
        if other.provenance.task == dump.provenance.task and (rows := _rows_of(other, dump, hashes)) is not None:
            member, run = other.take(rows), other.provenance
            _require_same_classes(dump, member)
            # Two different sets that are paired by id or position could pass for one.
            if not dump.provenance.identifies_content and not dump.column("label").equals(member.column("label")):
                raise InputError(f"{other.name}: its rows have different labels from {dump.name}'s.\n{remedy}")
            # Tables name no model, so they are told apart by their numbers.
            model = run.conditions.model_hash or record_hash(Signals(member).logits.tobytes())
            found[model, run.conditions.prompt] = member
    members = list(found.values())
    if len(members) < 2:
        raise InputError(f"{dump.name}: no dump of another model has its rows, so there is no {method}.\n{remedy}")
    log.info("%s: the %s is of %s", dump.name, method, listed(member.name for member in members))
    precisions = set(filter(None, (member.provenance.conditions.precision for member in members)))
    # A model hash covers one precision's graphs, so nothing shows that two precisions came from one checkpoint.
    if len(precisions) > 1:
        log.warning(
            "%s: its %s mixes %s, and a model counts once for each precision.\nGive one dump of each model.",
            *(dump.name, method, listed(sorted(precisions))),
        )
    return members


def _rows_of(other: Dump, dump: Dump, hashes: Ints) -> Ints | None:
    """Where each model has its own rows, the examples must be the same, and the task pairs the rows."""
    ours, theirs = ((run.data_hash, run.conditions.unit) for run in (dump.provenance, other.provenance))
    if has_own_rows(dump.provenance):
        return np.arange(len(other)) if ours == theirs else None
    return _positions(hashes, other)


def _positions(hashes: Ints, other: Dump) -> Ints | None:
    """Return where `other` has each row, or None if its rows differ. Repeated rows are paired in order."""
    theirs = other.array("content_hash")
    our_order, their_order = (np.argsort(side, kind="stable") for side in (hashes, theirs))
    return their_order[np.argsort(our_order)] if np.array_equal(hashes[our_order], theirs[their_order]) else None


def _require_same_classes(dump: Dump, other: Dump) -> None:
    ours, theirs = (
        {name.casefold() for name in one.provenance.merged_classes or one.provenance.conditions.labels}
        for one in (dump, other)
    )
    if ours != theirs:
        raise InputError(
            f"{other.name}: its labels ({listed(sorted(theirs))}) are not {dump.name}'s ({listed(sorted(ours))}).\n"
            "Export each model with the same --labels."
        )
