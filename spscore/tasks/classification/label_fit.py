"""A check on labels that were matched only by their number.

SNLI's 0 is entailment and many NLI models' 0 is contradiction. Nothing in the file shows that, but the
predictions do.
"""

import logging
import math
from collections.abc import Mapping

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
    from scipy.optimize import linear_sum_assignment

    classes = dump.provenance.conditions.labels
    labels = [name for name in classes if name in by_position]
    confusion = np.zeros((len(labels), len(classes)))
    counts = (
        table.group_by(["label", "prediction"], use_threads=False).aggregate([([], "count_all")])
        for table in dump.tables()
    )
    for cell in (cell for table in counts for cell in table.to_pylist()):
        if cell["label"] in by_position:
            confusion[labels.index(cell["label"]), classes.index(cell["prediction"])] += cell["count_all"]
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    best = confusion[rows, columns].sum()
    taken = confusion[rows, [classes.index(name) for name in labels]].sum()
    total = confusion.sum()
    if best - taken > max(LEAST_GAIN * total, STANDARD_ERRORS * math.sqrt(total)):
        mapping = {by_position[labels[r]]: classes[c] for r, c in zip(rows, columns, strict=True)}
        log.warning(
            "%s: accuracy is %.1f%% with its label numbers read in the model's order, and %.1f%% in another.\n"
            "Unless the set is adversarial, %s %s",
            dump.name,
            100 * taken / total,
            100 * best / total,
            "in place of yours try" if is_mapped else "try",
            pairs_flag("--label-map", mapping),
        )
