"""Whether two sets of scores are of the same rows, and which row is which.

Each side is a `ScoredSet`, whether it comes from a dump or from a stored baseline, and `pair` holds all the rules.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.column_hashes import hashes_of_texts
from spscore.adapters.identity import (
    MIN_SHARED,
    hashes_without_texts,
    identified_by,
    identified_with_groups,
    lost_requests,
    row_names,
    with_texts_of,
)
from spscore.arrays import Ints
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.garbage import collection_paused
from spscore.metrics.figures import confidence_of
from spscore.store.baseline import PAIRED_BY, Label, ScoredSet, label_key
from spscore.store.dump import Dump, Provenance
from spscore.tasks.prompt import Prompt
from spscore.tasks.units import ROW, has_own_rows

log = logging.getLogger(__name__)

MAX_RELABELLED = 0.1
"""A few labels may have been corrected. If more differ, equal ids or positions do not stand for the same rows."""
_UNLABELLED = ("unlabelled", "")
"""No row's label is equal to this, because a list of labels is sorted."""
_ANSWER_RULES = {"squad": "SQuAD's rule", "mlqa": "MLQA's rule", "value": "the rule for texts and numbers"}


@dataclass(frozen=True)
class Pairing:
    """Two sides, and each pair's row in both, in the order of `after`.

    Where each model has rows of its own, such as the entities that it predicted, the examples as a whole are what is
    paired. Each side then keeps all its rows, so a mistake that only one of them makes is counted.
    """

    before: ScoredSet
    after: ScoredSet
    before_rows: Ints
    after_rows: Ints

    @property
    def labelled_rows(self) -> int:
        return int(self.after.labelled[self.after_rows].sum())

    @property
    def lost_rows(self) -> int:
        """The number of labelled rows in `before` that have no partner."""
        return int(self.before.labelled.sum() - self.before.labelled[self.before_rows].sum())

    @property
    def new_rows(self) -> int:
        """The number of labelled rows in `after` that have no partner."""
        return int(self.after.labelled.sum()) - self.labelled_rows


@collection_paused()
def scored_set(name: str, dump: Dump, loss: str | None = None, auc_rule: str | None = None) -> ScoredSet:
    """Return a dump as one side of a comparison. The loss and the AUC rule default to the dump's own."""
    run, labelled = dump.provenance, dump.labelled
    loss = loss or run.loss
    gold_parts = run.totals.true_positives + run.totals.false_negatives if run.totals and has_own_rows(run) else None
    if run.identity == "id" and gold_parts is None:
        _require_distinct_ids(dump)
    label_form, labels = _labels(dump)
    return ScoredSet(
        name=storable(name),
        source=dump.name,
        signature=run.signature,
        paired_by=run.identity,
        data_hash=run.texts.data_hash if run.texts else run.data_hash,
        unit=run.conditions.unit,
        gold_parts=gold_parts,
        label_form=label_form,
        text_columns=run.texts.columns if run.texts else (),
        loss=loss,
        auc_rule=auc_rule or run.auc_rule,
        answer_rule=run.answer_rule,
        keys=_keys(dump, labels),
        identities=_keys(dump, [()] * len(dump)) if run.identifies_content else dump.array("content_hash"),
        labelled=labelled,
        groups=dump.array("group_hash"),
        losses=dump.losses(loss) if labelled.any() else np.ones(len(dump)),
        grades=dump.grades if loss == "f1" and labelled.any() else None,
        confidences={method: confidence_of(dump, method) for method in dump.methods},
        answered=~dump.array("abstain") if dump.has("abstain") else None,
    )


def row_keys(identities: Ints, labels: Sequence[Label]) -> Ints:
    """Hash each row's identity with its label. Copies of a row are numbered, so that each has a key of its own.

    A row whose label was corrected gets a new key, so two models are never judged by different labels.
    """
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    label_numbers = np.array([numbers[label] for label in labels], np.int64)
    order, places = np.lexsort((label_numbers, identities)), np.arange(len(identities))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(identities[order]) != 0) | (np.diff(label_numbers[order]) != 0)
    copies = np.empty(len(order), np.int64)
    copies[order] = places - np.maximum.accumulate(places * is_first)
    return hashes_of_texts(
        pa.array(identities).cast(pa.string()),
        pa.array(copies).cast(pa.string()),
        pa.array(list(numbers), pa.list_(pa.string())).take(label_numbers),
    )


def _keys(dump: Dump, labels: Sequence[Label]) -> Ints:
    """A table's rows that share a text may differ in other ways, so they are paired in the order of their ids."""
    hashes, run = dump.array("content_hash"), dump.provenance
    if not (run.texts and run.paired_by == "id"):
        return row_keys(hashes, labels)
    order = pc.sort_indices(dump.column("id")).to_numpy()
    keys = np.empty(len(dump), np.int64)
    keys[order] = row_keys(hashes[order], [labels[row] for row in order.tolist()])
    return keys


def _labels(dump: Dump) -> tuple[str, list[Label]]:
    """Return the form in which the dump gives its labels, and each row's label as its key hashes it."""
    form, labels = "none", [Label()] * len(dump)
    if dump.has("label"):
        column = "gold_answers" if dump.has("gold_answers") else "label"
        form = "labels" if column == "label" and pa.types.is_nested(dump.table[column].type) else column
        cells = dump.table[column].to_pylist()
        labels = [tuple(sorted(cell)) if isinstance(cell, list) else (label_key(cell or ""),) for cell in cells]
    return form, [
        label if is_judged else _UNLABELLED for label, is_judged in zip(labels, dump.labelled.tolist(), strict=True)
    ]


def _require_distinct_ids(dump: Dump) -> None:
    for (identifier, *_), count in Counter(row_names(dump)).most_common(1):
        if count > 1:
            raise InputError(
                f"{dump.name}: the id {quoted(identifier)} is on {count} rows, so they cannot be paired by id."
            )


def weaker_identity(first: str, second: str) -> str:
    return max(first, second, key=PAIRED_BY.index)


def on_common_terms(first: Dump, second: Dump) -> tuple[Dump, Dump]:
    """Return two dumps with only the identity and the label column that both have."""
    if first.has("gold_answers") != second.has("gold_answers"):
        first, second = first.without("gold_answers"), second.without("gold_answers")
    runs = first.provenance, second.provenance
    names = weaker_identity("id", weaker_identity(runs[0].paired_by, runs[1].paired_by))
    if not all(run.identifies_content for run in runs):
        # Hashes that already match need no common terms, whatever each side says that they were computed from.
        if runs[0].identity != runs[1].identity and _share_any(first, second, "content_hash"):
            known = next(run for run in runs if run.identifies_content)
            first, second = (_known_as(dump, known) for dump in (first, second))
            return first, second
        return identified_by(first, names), identified_by(second, names)
    first = with_texts_of(first, second)
    second = with_texts_of(second, first)
    # Where the hashes cannot be compared, the ids count only beside a shared text or a common file.
    if has_own_rows(runs[0]) or _share_any(first, second, "content_hash") or not _hash_other_columns(first, second):
        return first, second
    are_grouped_by_text = all(run.scored_by or (run.texts and run.texts.give_groups) for run in runs)
    if are_grouped_by_text and _share_any(first, second, "group_hash"):
        return identified_with_groups(first, names), identified_with_groups(second, names)
    if all(run.scored_by for run in runs) and (runs[0].source, len(first)) == (runs[1].source, len(second)):
        return identified_by(first, names), identified_by(second, names)
    return first, second


def with_lost_requests_paired(stored: ScoredSet, after: ScoredSet, dump: Dump) -> ScoredSet:
    """Give the rows that either side lost the keys of their partners in a stored set, which holds no ids.

    `after` is the dump's own set. A request that the stored set lost has a key that was made from its id. Those that
    the dump lost are all alike, being wrong and last, so it does not matter which takes which of the rows left over.
    """
    if not (dump.provenance.texts and stored.paired_by == after.paired_by == "content") or after.has_own_rows:
        return after
    lost, keys = lost_requests(dump), after.keys.copy()
    unpaired = after.labelled & ~np.isin(keys, stored.keys)
    if not unpaired.any():
        return after
    keys_if_lost = row_keys(hashes_without_texts(dump), _labels(dump)[1])
    were_lost = unpaired & np.isin(keys_if_lost, stored.keys)
    # Ids are alike in many sets, so the rows that have texts on both sides must show that this is the same one.
    with_texts = after.labelled & ~lost & ~were_lost
    if not with_texts.any() or (~unpaired[with_texts]).mean() < MIN_SHARED:
        return after
    keys[were_lost] = keys_if_lost[were_lost]
    left_over, rows = np.flatnonzero(~np.isin(stored.keys, keys)), np.flatnonzero(lost & unpaired & ~were_lost)
    # If rows were also taken out of the set, the stored set's right answers go first, so that no fall is hidden.
    partners = left_over[stored.losses[left_over].argsort(kind="stable")][: len(rows)]
    keys[rows[: len(partners)]] = stored.keys[partners]
    return replace(after, keys=keys)


def _known_as(dump: Dump, other: Provenance) -> Dump:
    return replace(dump, provenance=replace(dump.provenance, paired_by=other.paired_by, texts=other.texts))


def _share_any(first: Dump, second: Dump, column: str) -> bool:
    return bool(np.isin(first.array(column), second.array(column)).any())


def _hash_other_columns(first: Dump, second: Dump) -> bool:
    """Return whether the same example would have different hashes, as it has under prompts that name other columns."""
    return _hashed_columns(first) != _hashed_columns(second) and any(
        dump.provenance.texts or dump.provenance.conditions.prompt for dump in (first, second)
    )


def _hashed_columns(dump: Dump) -> object:
    """Return the fields of a dump's prompt with the labels that fill them, or else how many texts each row has."""
    run = dump.provenance
    if run.texts:
        return len(run.texts.columns)
    if run.conditions.prompt:
        fields = Prompt.parse(run.conditions.prompt, unnamed="label").fields
        return run.task, fields, run.conditions.labels if "choices" in fields else ()
    return len(dump.column("text_lengths")[0]) if len(dump) else 0


def pair(before: ScoredSet, after: ScoredSet, remedy: str = "") -> Pairing:
    """Pair the rows that have the same identity and the same label, or no label on both sides.

    Raise an `InputError` if the two sides are not of the same rows. `remedy` is added to its message.
    """
    pairing = matching_rows(before, after)
    if problem := why_not_paired(pairing):
        if columns := after.text_columns or before.text_columns:
            remedy += (
                f"\nA table's rows are known by their {listed(columns)}. If that is not what the model read, "
                "name the right column with --columns text=NAME, or pair by id with --columns text="
            )
        raise InputError(f"{after.source}: cannot be compared with {before.source}: {problem}{remedy}")
    if after.paired_by == "position" and not after.has_own_rows:
        message = "%s and %s: without an id column on both sides, rows are paired by their position."
        log.warning(message, before.source, after.source)
    if before.answer_rule != after.answer_rule:
        log.warning(
            "%s: its answers are judged by %s and the baseline's by %s, which alone can move the figures.\n"
            "Make it and %s with the same version of spscore.",
            after.source,
            *(_ANSWER_RULES.get(side.answer_rule, side.answer_rule) for side in (after, before)),
            before.source,
        )
    return pairing


def matching_rows(before: ScoredSet, after: ScoredSet) -> Pairing:
    """Return the rows that match, however few they are."""
    if before.has_own_rows and after.has_own_rows:
        return Pairing(before, after, np.arange(len(before)), np.arange(len(after)))
    keys = before.keys, after.keys
    if before.label_form != after.label_form and before.identities is not None and after.identities is not None:
        # The labels cannot be compared, as when one table says only which rows are right.
        keys = before.identities, after.identities
    _, before_rows, after_rows = np.intersect1d(*keys, return_indices=True)
    order = after_rows.argsort()
    order = order[before.labelled[before_rows[order]] == after.labelled[after_rows[order]]]
    return Pairing(before, after, before_rows[order], after_rows[order])


def why_not_paired(pairing: Pairing) -> str | None:
    """Return why the two sides cannot be taken for the same rows, with what to do about it, or None if they can."""
    before, after = pairing.before, pairing.after
    if before.unit != after.unit:
        units = f"its unit is {after.unit or ROW}, and the other's is {before.unit or ROW}"
        return f"{units}.\nAdd --unit {before.unit or after.unit}."
    if before.has_own_rows or after.has_own_rows:
        if len({(side.paired_by, side.data_hash, side.gold_parts) for side in (before, after)}) == 1:
            return None
        return (
            "they are not of the same examples.\nEntities are compared only on the same texts with the same gold "
            "entities and type names, in two dumps or in two tables. Score the same file with both models."
        )
    if before.paired_by != after.paired_by:
        return (
            f"its rows are known only by {after.paired_by}, and the other's only by {before.paired_by}.\n"
            "Name the earlier dump or table itself with --baseline."
        )
    # The hash of the positions depends only on how many there are, and counts the unlabelled rows too.
    if after.paired_by == "position" and before.data_hash != after.data_hash:
        return "they do not have equally many rows, so they cannot be paired by position.\nGive both an id column."
    return _too_many_relabelled(pairing) or _too_few_shared(pairing)


def _too_many_relabelled(pairing: Pairing) -> str | None:
    before, after = pairing.before, pairing.after
    # Without identities a relabelled row looks like a replaced one, and counts as missing.
    if after.paired_by == "content" or before.identities is None or after.identities is None:
        return None
    shared = np.intersect1d(before.identities[before.labelled], after.identities[after.labelled])
    relabelled = len(shared) - pairing.labelled_rows
    if relabelled <= MAX_RELABELLED * (pairing.labelled_rows + relabelled):
        return None
    return (
        f"of {counted(pairing.labelled_rows + relabelled, 'row')} with the same {after.paired_by}, "
        f"{relabelled:,} have another label.\n"
        "Give both the same label names, and an id column in which an id stands for the same row."
    )


def _too_few_shared(pairing: Pairing) -> str | None:
    """Only the labelled rows are counted, since a baseline holds no others, unless neither side has any."""
    before, after = pairing.before, pairing.after
    theirs, ours = int(before.labelled.sum()), int(after.labelled.sum())
    if bool(theirs) != bool(ours):
        return f"{(after if theirs else before).source} has no labels.\nScore the labelled file with both models."
    shared, noun = pairing.labelled_rows, "labelled row"
    if not ours:
        theirs, ours, shared, noun = len(before), len(after), len(pairing.after_rows), "row"
    if shared >= MIN_SHARED * max(theirs, ours):
        return None
    same = "texts" if after.paired_by == "content" else f"{after.paired_by}s"
    return (
        f"{shared:,} of its {counted(ours, noun)} are among the other's {theirs:,}, and half of each must be.\n"
        f"Rows are paired if their {same} and any labels are the same. "
        "Score the same file with both models, under the same label names."
    )
