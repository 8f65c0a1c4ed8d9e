"""A set of labels, with one sigmoid for each. A row is right if its whole set is."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.labels.gold import NOTHING
from spscore.data.list_arrays import array_column, list_lengths, lists_of, row_sums, zip_columns
from spscore.store.dump import CONFIDENCE, F1_COUNTS, PART, TEXTS, Dump, Provenance, Totals
from spscore.tasks.kinds.base import Arrays, ProductKind, f1_columns, verdict_columns
from spscore.tasks.probabilities import Factors, best_probabilities, one_hot, sigmoid_pairs

NOT = "not "
"""What stands before a label's name in the decision that it does not apply."""
MOST_ENCODED_LABELS = 100
"""With more labels than this, `auto` is not told which one a single decision is about."""


class LabelSet(ProductKind):
    family = "a set of labels"
    columns = (*F1_COUNTS, PART)
    losses = ("error", "f1")
    can_ensemble = True
    has_classes = True
    predicts_labels = False
    unit = "label"

    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        predictions, labels, unlabelled = outputs["prediction"], _without_marker(gold), np.asarray(gold.is_null())
        found = _shared_counts(predictions, labels)
        wrong, missed = list_lengths(predictions) - found, list_lengths(labels) - found
        correct = pa.array(wrong + missed == 0, mask=unlabelled)
        counts = f1_columns(found, wrong, missed, unlabelled)
        return verdict_columns({"label": labels, "correct": correct, **counts}, outputs)

    def is_same(self, prediction: list[str], other: list[str]) -> bool:
        return set(prediction) == set(other)

    def factors(self, dump: Dump) -> Factors:
        return _factors(dump.padded("logits", 0), chosen_labels(dump))

    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        return _factors(dump.padded("samples", 0)[:, :passes].swapaxes(1, 2), chosen_labels(dump))

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        logits = member.padded("logits", 0)
        if not dump.has(PART):
            theirs, ours = ([name.casefold() for name in one.provenance.conditions.labels] for one in (member, dump))
            logits = logits[:, list(map(theirs.index, ours))]
        return _factors(logits, chosen_labels(dump))

    def label_probabilities(self, dump: Dump) -> list[dict[str, float]]:
        pairs = sigmoid_pairs(dump.padded("logits", 0))
        if dump.has(PART):
            rows = zip(dump.array(PART), pairs[:, 0].tolist(), strict=True)
            named = [[(name, yes), (NOT + name, no)] for name, (no, yes) in rows]
        else:
            named = [list(zip(dump.provenance.conditions.labels, row, strict=True)) for row in pairs[..., 1].tolist()]
        return [dict(sorted(row, key=itemgetter(1), reverse=True)) for row in named]

    def split(self, dump: Dump) -> tuple[Ints, dict[str, pa.Array]]:
        """Make one decision of each label of each row: "joy" or "not joy"."""
        classes, chosen = dump.provenance.conditions.labels, chosen_labels(dump).ravel()
        rows, places = np.divmod(np.arange(len(chosen)), len(classes))
        gold, logits = marked_labels(gold_labels(dump), classes).ravel(), dump.padded("logits", 0).reshape(-1, 1)
        columns = {
            PART: pa.array(classes, pa.string()).take(places),
            **_judged_singly(chosen, gold, ~dump.labelled[rows], places, classes),
            "logits": array_column(logits),
        }
        if dump.has(CONFIDENCE + "maxprob"):
            columns[CONFIDENCE + "maxprob"] = pa.array(_factors(logits, chosen).of_chosen)
        if dump.has("samples"):
            columns["samples"] = array_column(dump.padded("samples", 0).swapaxes(1, 2).reshape(len(rows), -1, 1))
        if dump.has("hidden"):
            # Each label repeats its example's states, so only the last is kept.
            columns["hidden"] = array_column(dump.padded("hidden", 0)[rows, -1:])
        if dump.has(TEXTS):
            texts = dump.column(TEXTS).combine_chunks()
            joined = pc.binary_join(texts.cast(pa.list_(pa.string())), " ").take(rows)
            columns[TEXTS] = zip_columns([columns["prediction"], joined], len(rows)).cast(texts.type)
        return rows, columns

    def features(self, dump: Dump) -> Floats:
        """Return each text's length, MaxProb's logarithm, how many labels apply, and the labels' probabilities."""
        factors, chosen = self.factors(dump), chosen_labels(dump)
        probabilities = factors.probabilities[:, 1].reshape(chosen.shape)
        if dump.has(PART):
            further = [_places(dump).astype(np.float64)]
        else:
            doubts = 1 - factors.of_chosen.reshape(chosen.shape)
            further = [best_probabilities(probabilities, 3), best_probabilities(doubts, 3)]
        lengths = dump.padded("text_lengths", 0)
        return np.column_stack([lengths, factors.log_product, chosen.sum(axis=1), probabilities, *further])

    def extra_features(self, dump: Dump) -> Floats:
        """Return which labels are predicted, and whether none or several are."""
        chosen, width = chosen_labels(dump), len(dump.provenance.conditions.labels)
        if dump.has(PART):
            which = one_hot(_places(dump), width if width <= MOST_ENCODED_LABELS else 0)
            return np.column_stack([chosen, which]).astype(np.float64)
        counts = chosen.sum(axis=1)
        return np.column_stack([chosen, 2 * (counts == 0), 2 * (counts > 1)]).astype(np.float64)

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        conditions = replace(dump.provenance.conditions, predict="ensemble", samples=passes)
        run, samples = (
            replace(dump.provenance, conditions=conditions, passes=passes),
            dump.padded("samples", 0)[:, :passes],
        )
        chosen = applies(dump.padded("logits", 0), samples)
        if run.totals:
            before, chosen, labelled = chosen_labels(dump).ravel(), chosen.ravel(), dump.labelled
            gold = before == dump.correct
            changed = _judged_singly(chosen, gold, ~labelled, _places(dump), conditions.labels)
            run = replace(run, totals=_recounted(run.totals, chosen[labelled], gold[labelled]))
        else:
            changed = self.judge({"prediction": named_labels(chosen, conditions.labels)}, gold_labels(dump), run)
        changed["samples"] = array_column(samples)
        columns = {name: changed.get(name, dump.table[name]) for name in dump.table.column_names}
        return Dump(dump.name, pa.table(columns), run)


def applies(logits: Floats32 | Floats, ensemble: Floats32 | None = None) -> Bools:
    """Mark the labels with a probability of at least 0.5, without dropout or on average over an `ensemble`."""
    return np.asarray(logits >= 0 if ensemble is None else sigmoid_pairs(ensemble)[..., 1].mean(axis=1) >= 0.5)


def marked_labels(labels: pa.ListArray, classes: Sequence[str]) -> Bools:
    """Return [rows, classes], which marks each row's labels. One that is out of scope has no column."""
    places = pc.index_in(labels.flatten(), pa.array(classes, pa.string())).fill_null(-1).to_numpy()
    marked = np.zeros((len(labels), len(classes)), bool)
    marked[pc.list_parent_indices(labels).to_numpy()[places >= 0], places[places >= 0]] = True
    return marked


def _judged_singly(
    chosen: Bools, gold: Bools, unlabelled: Bools, places: Ints, classes: Sequence[str]
) -> dict[str, pa.Array]:
    """Judge decisions on single labels. `places` has each one's position among the classes."""
    names = pa.array([*(NOT + name for name in classes), *classes], pa.string())
    return {
        "prediction": names.take(places + len(classes) * chosen),
        "label": names.take(pa.array(places + len(classes) * gold, mask=unlabelled)),
        "correct": pa.array(chosen == gold, mask=unlabelled),
    }


def named_labels(chosen: Bools, classes: Sequence[str]) -> pa.ListArray:
    """Return the names of each row's `chosen` labels. They are sorted, as the gold ones are."""
    order = sorted(range(len(classes)), key=classes.__getitem__)
    return lists_of(pa.array(sorted(classes), pa.string()).take(np.nonzero(chosen[:, order])[1]), chosen.sum(axis=1))


def chosen_labels(dump: Dump) -> Bools:
    """Mark what is predicted: [rows, labels]. A table made elsewhere may have had other cut-offs than one half."""
    predictions, conditions = dump.column("prediction").combine_chunks(), dump.provenance.conditions
    if dump.has(PART):
        return np.asarray(pc.equal(predictions, dump.column(PART).combine_chunks()))[:, None]
    return marked_labels(predictions, conditions.labels)


def gold_labels(dump: Dump) -> pa.ListArray:
    return dump.table["label"].combine_chunks() if dump.has("label") else pa.nulls(len(dump), pa.list_(pa.string()))


def _recounted(totals: Totals, chosen: Bools, gold: Bools) -> Totals:
    """Count other predictions of the same labels. A gold label that is out of scope has no row, and stays missed."""
    found, all_gold = int((chosen & gold).sum()), totals.true_positives + totals.false_negatives
    return Totals(totals.examples, found, int(chosen.sum()) - found, all_gold - found)


def _places(dump: Dump) -> Ints:
    """Return the position among the classes of each single decision's label."""
    return np.asarray(pc.index_in(dump.column(PART), pa.array(dump.provenance.conditions.labels)), np.int64)


def _factors(logits: Floats32, chosen: Bools) -> Factors:
    """`logits` is [rows, labels], or [rows, labels, passes]."""
    rows, labels, *passes = logits.shape
    pairs = sigmoid_pairs(logits.reshape(rows * labels, *passes))
    return Factors(pairs, np.full(rows, labels), chosen.ravel().astype(np.int64))


def _without_marker(gold: pa.ListArray) -> pa.ListArray:
    """Return the gold with an empty list in place of `NOTHING`."""
    is_label = np.asarray(pc.not_equal(gold.flatten(), NOTHING[0]).fill_null(True))
    return lists_of(gold.flatten().filter(is_label), row_sums(is_label, list_lengths(gold)), np.asarray(gold.is_null()))


def _shared_counts(predictions: pa.ListArray, labels: pa.ListArray) -> Ints:
    """Count each row's predictions that are among its labels."""
    names = predictions.flatten().unique()

    def keys(lists: pa.ListArray) -> Ints:
        places = pc.index_in(lists.flatten(), names).fill_null(len(names)).to_numpy()
        return np.asarray(pc.list_parent_indices(lists).to_numpy() * (len(names) + 1) + places)

    return row_sums(np.isin(keys(predictions), keys(labels)), list_lengths(predictions))
