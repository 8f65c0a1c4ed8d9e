"""Matching a dump's rows with a baseline's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Ints
from spscore.data.synonyms import meaning
from spscore.errors import InputError, listed, quoted, storable
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.summary import judged_rows
from spscore.store.baseline import BaselineSet
from spscore.store.dump import Dump
from spscore.store.hashes import text_hash

LEAST_SHARED = 0.5


@dataclass(frozen=True)
class Pairing:
    baseline: BaselineSet
    baseline_rows: Ints
    dump_rows: Ints
    """Places among the dump's labelled rows."""


def row_keys(dump: Dump) -> Ints:
    """One for each labelled row: a hash of its content and its label, or of its id in a table made elsewhere.

    A row whose label was corrected gets a new key, so the two models are never judged by different labels.
    """
    labelled = dump.take(np.flatnonzero(dump.labelled))
    if dump.provenance.paired_by == "content":
        gold = labelled.column("gold_answers" if dump.has("gold_answers") else "label").to_pylist()
        labels = [tuple(sorted(label)) if isinstance(label, list) else (meaning(label),) for label in gold]
    else:
        _require_distinct_ids(labelled)
        labels = [()] * len(labelled)
    keys, seen = [], Counter[tuple[int, tuple[str, ...]]]()
    for row in zip(labelled.array("content_hash").tolist(), labels, strict=True):
        keys.append(text_hash([str(row[0]), str(seen[row]), *row[1]]))
        seen[row] += 1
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
    )


def matching_sets(name: str, keys: Ints, sets: Sequence[BaselineSet]) -> list[Pairing]:
    """The sets that share enough rows with a dump; only the one of its name, where that is among them."""
    pairings = [_paired(keys, stored) for stored in sets]
    enough = [p for p in pairings if len(p.dump_rows) >= LEAST_SHARED * max(len(keys), len(p.baseline.keys))]
    return [pairing for pairing in enough if pairing.baseline.name == name] or enough


def pair(name: str, dump: Dump, keys: Ints, sets: Sequence[BaselineSet]) -> Pairing:
    matches = matching_sets(name, keys, sets)
    if len(matches) > 1:
        names = listed(match.baseline.name for match in matches)
        raise InputError(f"{dump.name}: its rows fit several of the baseline's sets ({names}).\nName it after one.")
    if matches:
        return matches[0]
    nearest = max((_paired(keys, stored) for stored in sets), key=lambda p: (len(p.dump_rows), p.baseline.name == name))
    stored, paired_by = nearest.baseline, dump.provenance.paired_by
    cause = (
        "Rows pair where their texts and labels are the same. If the set has changed for good, use --update."
        if stored.paired_by == paired_by == "content"
        else f"The baseline pairs rows by {stored.paired_by}, and this file by {paired_by}."
    )
    raise InputError(
        f"{dump.name}: cannot be compared: {len(nearest.dump_rows):,} of its {len(keys):,} labelled rows are among the "
        f"{len(stored.keys):,} of the baseline's {quoted(stored.name)}, and half of each must be.\n{cause}"
    )


def _paired(keys: Ints, stored: BaselineSet) -> Pairing:
    _, baseline_rows, dump_rows = np.intersect1d(stored.keys, keys, return_indices=True)
    return Pairing(stored, baseline_rows, dump_rows)


def _require_distinct_ids(dump: Dump) -> None:
    for identifier, count in Counter(dump.column("id").to_pylist()).most_common(1):
        if count > 1:
            raise InputError(
                f"{dump.name}: the id {quoted(identifier)} is on {count} rows, so they cannot be paired by id."
            )
