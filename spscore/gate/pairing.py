"""Matching a dump's rows with a baseline's."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.errors import InputError, listed, quoted, storable
from spscore.gate.label_key import label_key
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.summary import judged_rows
from spscore.scoring.outputs import longer_names_of
from spscore.store.baseline import BaselineSet
from spscore.store.dump import Dump
from spscore.store.hashes import text_hash

log = logging.getLogger(__name__)

MIN_SHARED = 0.5

Label = tuple[str, ...]


@dataclass(frozen=True)
class Pairing:
    baseline: BaselineSet
    baseline_rows: Ints
    dump_rows: Ints
    """Indices into the dump's labelled rows."""
    rivals: Sequence["Pairing"] = ()
    """The older sets that a table of a new name could just as well be."""
    is_named: bool = True
    """Whether the user named this set, as the baseline itself or by the dump's name."""


def row_keys(dump: Dump) -> Ints:
    """Return a key for each labelled row: a hash of its content (or its id, in an external table) and its label.

    A row whose label was corrected gets a new key, so the two models are never judged by different labels.
    """
    labelled = dump.take(np.flatnonzero(dump.labelled))
    if dump.provenance.paired_by == "id":
        require_distinct_ids(labelled)
    labels: list[Label] = [()] * len(labelled)
    if dump.has("label"):
        labels = label_keys(labelled.column("gold_answers" if dump.has("gold_answers") else "label"))
    return keys_of(labelled.array("content_hash").tolist(), labels)


def label_keys(gold: pa.ChunkedArray) -> list[Label]:
    return [tuple(sorted(one)) if isinstance(one, list) else (label_key(one or ""),) for one in gold.to_pylist()]


def keys_of(contents: Sequence[object], labels: Sequence[Label]) -> Ints:
    """Copies of a row are numbered, so that each has a key of its own."""
    keys, seen = [], Counter[tuple[object, Label]]()
    for content, label in zip(contents, labels, strict=True):
        keys.append(text_hash([str(content), str(seen[content, label]), *label]))
        seen[content, label] += 1
    return np.array(keys, np.int64)


def baseline_set(name: str, dump: Dump, keys: Ints) -> BaselineSet:
    run = dump.provenance
    rows, order = judged_rows(dump, run.loss), np.argsort(keys)
    rankings = {method: Ranking.of(confidence) for method, confidence in rows.confidences.items()}
    return BaselineSet(
        name=storable(name),
        signature=run.signature,
        paired_by=run.paired_by,
        loss=run.loss,
        auc_rule=run.auc_rule,
        aucs={method: POINTS * ranking.curve(rows.loss).auc(run.auc_rule) for method, ranking in rankings.items()},
        keys=keys[order],
        losses=rows.loss[order],
        ranks={method: ranking.level[order] for method, ranking in rankings.items()},
        answered=~dump.array("abstain")[dump.labelled][order] if dump.has("abstain") else None,
    )


def pair(name: str, dump: Dump, sets: Sequence[BaselineSet], given: Collection[str]) -> Pairing:
    """Pair a dump with the set of its name, or else with the set that has its rows. `given` names all the dumps."""
    keys, longer_names = row_keys(dump), [longer for longer in longer_names_of(dump.name) if longer not in given]
    pairings = [_paired(keys, stored) for stored in sets]
    named = [pairing for wanted in (name, *longer_names) for pairing in pairings if pairing.baseline.name == wanted]
    # Ids and positions are alike in many sets, so a table is never paired with a set that is known to be another.
    candidates = named[:1] if named and dump.provenance.is_external else [*named, *pairings]
    fitting = [one for one in candidates if len(one.dump_rows) >= MIN_SHARED * max(len(keys), len(one.baseline.keys))]
    if not fitting:
        raise _too_few_shared(dump, len(keys), max(candidates, key=lambda pairing: len(pairing.dump_rows)))
    if named and fitting[0] is named[0]:
        return fitting[0]
    free = [pairing for pairing in fitting if pairing.baseline.name not in given]
    if dump.provenance.is_external and not free:
        raise unknown_set(name, dump, fitting)
    chosen, *others = free or fitting
    if dump.provenance.is_external or len(free) != 1:
        log.warning(
            "%s: the baseline has no set %s, so it is compared with %s.\nIf it is a new set, add it with --update.",
            *(dump.name, quoted(name), quoted(chosen.baseline.name)),
        )
    return replace(chosen, rivals=others if dump.provenance.is_external else (), is_named=False)


def unknown_set(name: str, dump: Dump, candidates: Sequence[Pairing]) -> InputError:
    names = listed(quoted(pairing.baseline.name) for pairing in candidates)
    return InputError(
        f"{dump.name}: the baseline has no set {quoted(name)}, and its {dump.provenance.paired_by}s do not show "
        f"whether it is {'one of ' if len(candidates) > 1 else ''}{names}.\n"
        "Give the file the name of its set. If it is a new set, add it with --update."
    )


def _too_few_shared(dump: Dump, rows: int, nearest: Pairing) -> InputError:
    stored, paired_by = nearest.baseline, dump.provenance.paired_by
    if stored.paired_by == paired_by:
        same = {"content": "texts", "id": f"ids (such as {quoted(dump.array('id')[0])})"}.get(paired_by, "positions")
        cause = f"Rows are paired if their {same} and any labels are the same."
    else:
        cause = f"The baseline pairs rows by {stored.paired_by}, and this file by {paired_by}."
    return InputError(
        f"{dump.name}: cannot be compared: {len(nearest.dump_rows):,} of its {rows:,} labelled rows are among the "
        f"{len(stored.keys):,} of the baseline's {quoted(stored.name)}, and half of each must be.\n"
        f"{cause} If the set has changed for good, use --update."
    )


def is_superseded(stored: BaselineSet, by: BaselineSet) -> bool:
    """Return whether two sets hold the same rows, as they do after an update from a renamed dump."""
    return stored.paired_by == "content" and np.array_equal(stored.keys, by.keys)


def _paired(keys: Ints, stored: BaselineSet) -> Pairing:
    _, baseline_rows, dump_rows = np.intersect1d(stored.keys, keys, return_indices=True)
    return Pairing(stored, baseline_rows, dump_rows)


def require_distinct_ids(dump: Dump) -> None:
    for identifier, count in Counter(dump.column("id").to_pylist()).most_common(1):
        if count > 1:
            raise InputError(
                f"{dump.name}: the id {quoted(identifier)} is on {count} rows, so they cannot be paired by id."
            )
