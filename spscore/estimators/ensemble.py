"""An ensemble (Lakshminarayanan et al. 2017): several models' mean probability of this one's prediction."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.errors import InputError, listed
from spscore.estimators.signals import Signals
from spscore.store.dump import Dump

HOW = "Give each model's dump of the same rows: spscore eval A.parquet B.parquet --method ensemble"


class Ensemble:
    name = "ensemble"

    def __init__(self, dumps: Sequence[Dump] = ()) -> None:
        self._dumps = dumps

    def passes(self, samples: int) -> int:
        return 0

    def confidence(self, signals: Signals) -> Floats:
        """The members are those of the dumps that hold the same texts, in any order. Takes all of a dump's rows."""
        dump = signals.dump
        hashes = dump.array("content_hash")
        members = {
            _model_of(other): other.take(rows)
            for other in (*self._dumps, dump)
            if other.provenance.task == dump.provenance.task and (rows := _places(hashes, other)) is not None
        }
        if len(members) < 2:
            raise InputError(f"{dump.name}: no dump of another model has its rows, so there is no ensemble.\n{HOW}")
        candidates = signals.task.candidates(dump)
        chosen = [names[number] for names, number in zip(candidates, signals.predicted, strict=True)]
        for other in members.values():
            _require_same_classes(dump, other)
            _require_same_labels(dump, other)
        return np.asarray(np.mean([_probability_of(chosen, Signals(other)) for other in members.values()], axis=0))


def _model_of(dump: Dump) -> str:
    return dump.name if dump.provenance.made_elsewhere else dump.provenance.conditions.model_hash


def _places(hashes: Ints, other: Dump) -> Ints | None:
    """Where `other` has each row, unless it has other rows."""
    theirs = other.array("content_hash")
    held, first = np.unique(theirs, return_index=True)
    return first[held.searchsorted(hashes)] if np.array_equal(held, np.unique(hashes)) else None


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
