"""Matching a dump's rows with a baseline's."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.errors import InputError, listed, quoted, storable
from spscore.gate.label_key import label_key
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.figures import judged_rows
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import UnpairedRows
from spscore.outputs.paths import longer_names_of
from spscore.store.baseline import BaselineSet
from spscore.store.dump import PART, Dump
from spscore.store.hashes import text_hash
from spscore.tasks.units import has_own_rows

log = logging.getLogger(__name__)

MIN_SHARED = 0.5
SAME_EXAMPLES = (
    "Entities are compared only on the same texts with the same gold entities and type names, in two dumps or in two "
    "tables. Score the same file with both models."
)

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

    @classmethod
    def of_own_rows(cls, baseline: BaselineSet, dump: Dump) -> "Pairing":
        return cls(baseline, np.arange(len(baseline.keys)), np.arange(dump.labelled.sum()))

    def groups(self, dump: Dump) -> Groups:
        ours, theirs = dump.array("group_hash")[dump.labelled][self.dump_rows], self.baseline.groups
        return Groups(ours) if theirs is None else UnpairedRows(theirs, ours)


def examples_key(dump: Dump) -> str | None:
    """Return what identifies a dump's examples, if it has rows of its own. A table's `data_hash` holds no labels."""
    run = dump.provenance
    if not (run.totals and has_own_rows(run)):
        return None
    return f"{run.paired_by}:{run.data_hash}:{run.totals.true_positives + run.totals.false_negatives}"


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
        examples=examples_key(dump),
        groups=rows.groups[order] if has_own_rows(run) else None,
    )


def pair(name: str, dump: Dump, sets: Sequence[BaselineSet], given: Collection[str]) -> Pairing:
    """Pair a dump with the set of its name, or else with the set that has its rows. `given` names all the dumps."""
    keys, longer_names = row_keys(dump), [longer for longer in longer_names_of(dump.name) if longer not in given]
    if examples := examples_key(dump):
        alike = sorted((one for one in sets if one.examples == examples), key=lambda one: one.name != name)
        if not alike:
            raise InputError(
                f"{dump.name}: cannot be compared: the baseline has no entities of these examples.\n"
                f"{SAME_EXAMPLES} If the set has changed for good, use --update."
            )
        return Pairing.of_own_rows(alike[0], dump)
    pairings = [_paired(keys, stored) for stored in sets]
    named = [pairing for wanted in (name, *longer_names) for pairing in pairings if pairing.baseline.name == wanted]
    # Ids and positions are alike in many sets, so a table is never paired with a set that is known to be another.
    candidates = named[:1] if named and not dump.provenance.identifies_content else [*named, *pairings]
    fitting = [one for one in candidates if len(one.dump_rows) >= MIN_SHARED * max(len(keys), len(one.baseline.keys))]
    if not fitting:
        raise _too_few_shared(dump, len(keys), max(candidates, key=lambda pairing: len(pairing.dump_rows)))
    if named and fitting[0] is named[0]:
        return fitting[0]
    free = [pairing for pairing in fitting if pairing.baseline.name not in given]
    if not dump.provenance.identifies_content and not free:
        raise unknown_set(name, dump, fitting)
    chosen, *others = free or fitting
    if not dump.provenance.identifies_content or len(free) != 1:
        log.warning(
            "%s: the baseline has no set %s, so it is compared with %s.\nIf it is a new set, add it with --update.",
            *(dump.name, quoted(name), quoted(chosen.baseline.name)),
        )
    return replace(chosen, rivals=others if not dump.provenance.identifies_content else (), is_named=False)


def unknown_set(name: str, dump: Dump, candidates: Sequence[Pairing]) -> InputError:
    names = listed(quoted(pairing.baseline.name) for pairing in candidates)
    return InputError(
        f"{dump.name}: the baseline has no set {quoted(name)}, and its {dump.provenance.paired_by}s do not show "
        f"whether it is {'one of ' if len(candidates) > 1 else ''}{names}.\n"
        "Give the file the name of its set. If it is a new set, add it with --update."
    )


def _too_few_shared(dump: Dump, rows: int, nearest: Pairing) -> InputError:
    stored, paired_by = nearest.baseline, dump.provenance.paired_by
    if unit := re.search(r"\|unit:(\w+)\|", "" if dump.provenance.conditions.unit else stored.signature):
        cause = f"The baseline has a row for each {unit[1]}, so add --unit {unit[1]}."
    elif stored.paired_by == paired_by:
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


def ids_of(dump: Dump) -> list[tuple[str, ...]]:
    """The parts of an example share its id, so each is named by its `part` too."""
    names = ("id", PART) if dump.provenance.conditions.unit else ("id",)
    return list(zip(*(dump.column(name).to_pylist() for name in names), strict=True))


def require_distinct_ids(dump: Dump) -> None:
    for (identifier, *_), count in Counter(ids_of(dump)).most_common(1):
        if count > 1:
            raise InputError(
                f"{dump.name}: the id {quoted(identifier)} is on {count} rows, so they cannot be paired by id."
            )
