"""A check on labels that were matched only by their number.

SNLI's 0 is entailment and many NLI models' 0 is contradiction. Nothing in the file shows that, but the
predictions do.
"""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from spscore.data.hints import pairs_flag
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)

LEAST_GAIN = 0.15
STANDARD_ERRORS = 2


def warn_if_another_reading_fits(dump: DumpStream, by_position: Mapping[str, str], is_mapped: bool) -> None:
    """`by_position` gives each class that was matched by number, with that number, and `is_mapped` says that
    --label-map gave those numbers.
    """
    if not by_position or dump.provenance.merged_classes:
        return
    counts = Counter[tuple[str | None, str]]()
    for table in dump.tables():
        for cell in (
            table.group_by(["label", "prediction"], use_threads=False).aggregate([([], "count_all")]).to_pylist()
        ):
            counts[cell["label"], cell["prediction"]] += cell["count_all"]
    warn_of_better_order(dump.name, counts, dump.provenance.conditions.labels, by_position, is_mapped)


def warn_of_better_order(
    file: str,
    counts: Mapping[tuple[str | None, str], int],
    classes: Sequence[str],
    by_position: Mapping[str, str],
    is_mapped: bool,
    gold_labels: int | None = None,
) -> None:
    """`counts` gives the number of rows for each pair of a label and a prediction.

    Where a row may have several of each, `gold_labels` is the number of labels in all.
    """
    labels = [name for name in classes if name in by_position]
    row_of, column_of = ({name: place for place, name in enumerate(names)} for names in (labels, classes))
    confusion = np.zeros((len(labels), len(classes)))
    for (label, prediction), count in counts.items():
        if label in row_of and prediction in column_of:
            confusion[row_of[label], column_of[prediction]] = count
    taken, total = sum(counts.get((name, name), 0) for name in labels), gold_labels or confusion.sum()
    needed = taken + max(LEAST_GAIN * total, STANDARD_ERRORS * math.sqrt(total))
    # No order can beat each label's commonest prediction, and SciPy is slow to import.
    if confusion.max(axis=1).sum() <= needed:
        return
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(confusion, maximize=True)
    if (best := confusion[rows, columns].sum()) > needed:
        mapping = {by_position[labels[r]]: classes[c] for r, c in zip(rows, columns, strict=True)}
        log.warning(
            "%s: %s is %.1f%% with its label numbers read in the model's order, and %.1f%% in another.\n"
            "Unless the set is adversarial, %s %s",
            file,
            "recall" if gold_labels else "accuracy",
            100 * taken / total,
            100 * best / total,
            "in place of yours try" if is_mapped else "try",
            pairs_flag("--label-map", mapping),
        )
