"""From logits to a set of labels, and how that set compares with the gold one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import list_lengths, lists_of, row_sums
from spscore.store.dump import F1_COUNTS
from spscore.tasks.multi_label.label_lists import NO_LABELS
from spscore.tasks.probabilities import sigmoid_pairs

NOT = "not "
"""What stands before a label's name in the decision that it does not apply."""


def applies(logits: Floats32 | Floats, ensemble: Floats32 | None = None) -> Bools:
    """Mark the labels with a probability of at least 0.5, without dropout or on average over an `ensemble`."""
    return np.asarray(logits >= 0 if ensemble is None else sigmoid_pairs(ensemble)[..., 1].mean(axis=1) >= 0.5)


def without_marker(gold: pa.ListArray) -> pa.ListArray:
    """Return the examples' gold with an empty list in place of `NO_LABELS`."""
    is_label = np.asarray(pc.not_equal(gold.flatten(), NO_LABELS[0]))
    return lists_of(gold.flatten().filter(is_label), row_sums(is_label, list_lengths(gold)), np.asarray(gold.is_null()))


def membership(labels: pa.ListArray, classes: Sequence[str]) -> Bools:
    """Return [rows, classes], which marks each row's labels. One that is out of scope has no column."""
    places = pc.index_in(labels.flatten(), pa.array(classes, pa.string())).fill_null(-1).to_numpy()
    marked = np.zeros((len(labels), len(classes)), bool)
    marked[pc.list_parent_indices(labels).to_numpy()[places >= 0], places[places >= 0]] = True
    return marked


def judged(chosen: Bools, labels: pa.ListArray, classes: Sequence[str]) -> dict[str, pa.Array]:
    """Return the dump's columns for the predicted sets. Their labels are sorted, as the gold ones are."""
    order, unlabelled = sorted(range(len(classes)), key=classes.__getitem__), np.asarray(labels.is_null())
    names = pa.array(sorted(classes), pa.string()).take(np.nonzero(chosen[:, order])[1])
    found = (chosen & membership(labels, classes)).sum(axis=1)
    wrong, missed = chosen.sum(axis=1) - found, list_lengths(labels) - found
    return {
        "prediction": lists_of(names, chosen.sum(axis=1)),
        "label": labels,
        "correct": pa.array(wrong + missed == 0, mask=unlabelled),
        **f1_columns(found, wrong, missed, unlabelled),
    }


def judged_singly(
    chosen: Bools, gold: Bools, unlabelled: Bools, places: Ints, classes: Sequence[str]
) -> dict[str, pa.Array]:
    """Return the same for decisions on single labels. `places` has each one's position among the classes."""
    names = pa.array([*(NOT + name for name in classes), *classes], pa.string())
    return {
        "prediction": names.take(places + len(classes) * chosen),
        "label": names.take(pa.array(places + len(classes) * gold, mask=unlabelled)),
        "correct": pa.array(chosen == gold, mask=unlabelled),
    }


def f1_columns(found: Ints, wrong: Ints, missed: Ints, unlabelled: Bools) -> dict[str, pa.Array]:
    """Return each row's F1, which is 1 where both sets are empty, and the counts that micro F1 is made from."""
    f1 = np.where(wrong + missed == 0, 1, 2 * found / np.maximum(2 * found + wrong + missed, 1))
    counts = (pa.array(count, pa.int32(), mask=unlabelled) for count in (found, wrong, missed))
    return {"f1": pa.array(f1, pa.float64(), mask=unlabelled), **dict(zip(F1_COUNTS, counts, strict=True))}
