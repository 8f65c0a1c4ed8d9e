"""Finding the dumps in which other models scored the same rows, for an estimator that needs them."""

import logging
from collections.abc import Sequence

import numpy as np

from spscore.arrays import Ints
from spscore.errors import InputError, listed
from spscore.estimators.methods import GIVE_DUMPS
from spscore.estimators.signals import Signals
from spscore.store.dump import Dump
from spscore.store.hashes import record_hash
from spscore.tasks.units import has_own_rows

log = logging.getLogger(__name__)


def dumps_by_model(dump: Dump, others: Sequence[Dump], method: str) -> list[Dump]:
    """Return one dump per model and prompt that scored exactly these rows, with the rows in `dump`'s order."""
    hashes, found, remedy = dump.array("content_hash"), {}, GIVE_DUMPS.format(method)
    for other in (*others, dump):
        if other.provenance.task == dump.provenance.task and (rows := _rows_of(other, dump, hashes)) is not None:
            member, run = other.take(rows), other.provenance
            _require_same_classes(dump, member)
            # External tables are paired by id or position, so two different sets could pass for one.
            if not dump.provenance.scored_by and not dump.column("label").equals(member.column("label")):
                raise InputError(f"{other.name}: its rows have different labels from {dump.name}'s.\n{remedy}")
            # They name no model either, so they are told apart by their numbers.
            model = record_hash(Signals(member).logits.tobytes()) if not run.scored_by else run.conditions.model_hash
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
