"""An ensemble (Lakshminarayanan et al. 2017): several models' mean probability of this one's prediction."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.errors import InputError, listed
from spscore.estimators.signals import Signals
from spscore.store.dump import Dump
from spscore.store.hashes import record_hash

HOW = "Give each model's dump of the same rows: spscore eval A.parquet B.parquet --method ensemble"


class Ensemble:
    name = "ensemble"

    def __init__(self, dumps: Sequence[Dump] = ()) -> None:
        self._dumps = dumps

    def passes(self, samples: int) -> int:
        return 0

    def members(self, dump: Dump) -> list[Dump]:
        """One dump for each model that scored the same rows, in `dump`'s order. Takes all of its rows."""
        hashes, found = dump.array("content_hash"), {}
        for other in (*self._dumps, dump):
            if other.provenance.task == dump.provenance.task and (rows := _places(hashes, other)) is not None:
                member = other.take(rows)
                _require_same_classes(dump, member)
                _require_same_labels(dump, member)
                found[_model_of(member)] = member
        if len(found) < 2:
            raise InputError(f"{dump.name}: no dump of another model has its rows, so there is no ensemble.\n{HOW}")
        return list(found.values())

    def confidence(self, signals: Signals) -> Floats:
        return mean_probability(signals, self.members(signals.dump))


def mean_probability(signals: Signals, members: Sequence[Dump]) -> Floats:
    candidates = signals.task.candidates(signals.dump)
    chosen = [names[number] for names, number in zip(candidates, signals.predicted, strict=True)]
    return np.asarray(np.mean([_probability_of(chosen, Signals(member)) for member in members], axis=0))


def _model_of(dump: Dump) -> str:
    """A table made elsewhere names no model, and is known by its numbers."""
    run = dump.provenance
    return record_hash(Signals(dump).logits.tobytes()) if run.made_elsewhere else run.conditions.model_hash


def _places(hashes: Ints, other: Dump) -> Ints | None:
    """Where `other` has each row, unless it has other rows. Rows that repeat are paired in order."""
    theirs = other.array("content_hash")
    our_order, their_order = (np.argsort(side, kind="stable") for side in (hashes, theirs))
    return their_order[np.argsort(our_order)] if np.array_equal(hashes[our_order], theirs[their_order]) else None


def _require_same_classes(dump: Dump, other: Dump) -> None:
    ours, theirs = (
        {name.casefold() for name in one.provenance.folded or one.provenance.conditions.labels} for one in (dump, other)
    )
    if ours != theirs:
        raise InputError(
            f"{other.name}: its labels ({listed(sorted(theirs))}) are not {dump.name}'s ({listed(sorted(ours))}).\n"
            "Export each model with the same --labels."
        )


def _require_same_labels(dump: Dump, other: Dump) -> None:
    """Tables made elsewhere are paired by id or position, so two different sets could pass for one."""
    if dump.provenance.made_elsewhere and not dump.column("label").equals(other.column("label")):
        raise InputError(f"{other.name}: its rows have other labels than {dump.name}'s.\n{HOW}")


def _probability_of(chosen: Sequence[str], member: Signals) -> Floats:
    """0 for an answer that is not among the member's best."""
    rows = zip(chosen, member.task.candidates(member.dump), member.probabilities, strict=True)
    return np.array([row[names.index(name)] if name in names else 0 for name, names, row in rows])
