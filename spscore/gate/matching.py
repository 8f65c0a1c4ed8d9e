"""Matching the rows of two dumps, each of which may be a table made elsewhere."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.errors import InputError, counted, quoted
from spscore.gate.pairing import MIN_SHARED, Label, ids_of, keys_of, label_keys, require_distinct_ids
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

MAX_RELABELLED = 0.1
"""A few labels may have been corrected. If more differ, equal ids or positions do not stand for the same rows."""


@dataclass(frozen=True)
class Match:
    paired_by: str
    """One of "content", "id" and "position"."""
    first: Ints
    second: Ints
    """Each pair's row in the first dump and in the second, in the second's order."""


def match_rows(first: Dump, second: Dump) -> Match:
    """Pair the rows that have the same identity and the same label, or no label on both sides."""
    dumps = first, second
    paired_by = max((dump.provenance.paired_by for dump in dumps), key=("content", "id", "position").index)
    problem = f"{second.name}: cannot be compared with {first.name}"
    if paired_by == "position" and len(first) != len(second):
        raise InputError(
            f"{problem}: it has {counted(len(second), 'row')} and the other {len(first):,}, "
            "so they cannot be paired by position.\nGive both an id column."
        )
    identities, labels = [_identities(dump, paired_by) for dump in dumps], _labels(first, second)
    keys = [keys_of(*side) for side in zip(identities, labels, strict=True)]
    _, first_rows, second_rows = np.intersect1d(keys[0], keys[1], return_indices=True)
    shared, least = (Counter(identities[0]) & Counter(identities[1])).total(), MIN_SHARED * max(map(len, dumps))
    if shared < least:
        same = "texts" if paired_by == "content" else "ids"
        examples = " and ".join(quoted(dump.array("id")[0]) for dump in dumps)
        raise InputError(
            f"{problem}: {shared:,} of its {counted(len(second), 'row')} are among the other's {len(first):,}, "
            f"and half of each must be.\nRows are paired if their {same} are the same. "
            + ("Score the same file with both models." if paired_by == "content" else f"The first are {examples}.")
        )
    if len(first_rows) < (least if paired_by == "content" else max(least, (1 - MAX_RELABELLED) * shared)):
        raise InputError(
            f"{problem}: of the {counted(shared, 'row')} that they share by {paired_by}, "
            f"{shared - len(first_rows):,} have another label, or a label on one side only.\n"
            f"{_label_remedy(first, second, paired_by)}"
        )
    if paired_by == "position":
        unnamed = next(dump for dump in dumps[::-1] if dump.provenance.paired_by == "position")
        log.warning("%s: has no id column, so rows are paired by their position.", unnamed.name)
    order = second_rows.argsort()
    return Match(paired_by, first_rows[order], second_rows[order])


def _identities(dump: Dump, paired_by: str) -> list[object]:
    if paired_by == "position":
        return list(range(len(dump)))
    if paired_by == "id":
        require_distinct_ids(dump)
        return list(ids_of(dump))
    return list(dump.column("content_hash").to_pylist())


def _labels(first: Dump, second: Dump) -> list[list[Label]]:
    """Return each row's label, from a column that both dumps have in the same form, and whether it is judged."""
    dumps = first, second
    shared = [
        name
        for name in ("gold_answers", "label")
        if all(dump.has(name) for dump in dumps) and len({pa.types.is_nested(d.table[name].type) for d in dumps}) == 1
    ]
    sides = []
    for dump in dumps:
        labels = label_keys(dump.table[shared[0]]) if shared else [()] * len(dump)
        sides.append([("", *label) if judged else () for label, judged in zip(labels, dump.labelled, strict=True)])
    return sides


def _label_remedy(first: Dump, second: Dump, paired_by: str) -> str:
    if unlabelled := [dump.name for dump in (first, second) if not dump.labelled.any()]:
        return f"{unlabelled[0]} has no labels. Score the labelled file with both models."
    if paired_by == "content":
        return "Score the same file with both models, and export both with the same label names."
    return "Give both the same label names, and an id column in which an id stands for the same row."
