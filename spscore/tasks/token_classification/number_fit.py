"""A check on tags that were matched only by their number.

CoNLL-2003's 1 is B-PER, and many of its models' 1 is B-MISC. Nothing in the file shows that, but the predictions do.
"""

import logging
import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.hints import pairs_flag
from spscore.store.dump_stream import DumpStream
from spscore.tasks.token_classification.entities import Entities
from spscore.tasks.token_classification.gold_types import NAME_THE_NUMBERS
from spscore.tasks.token_classification.tags import TagSet, are_word_by_word, parse_tag

log = logging.getLogger(__name__)

LEAST_GAIN = 0.15
LEAST_FOUND = 0.4


def warn_if_another_order_fits(dump: DumpStream, by_position: Mapping[str, str]) -> None:
    """`by_position` gives each tag that was matched by number, with that number."""
    if not by_position:
        return
    from scipy.optimize import linear_sum_assignment

    labels = dump.provenance.conditions.labels
    types = TagSet.of(labels).types
    confusion, total = np.zeros((len(types), len(types))), 0
    for table in dump.tables():
        found, gold = (Entities.of_column(table[name].combine_chunks()) for name in ("entities", "gold_entities"))
        pairs = gold.type, found.type.take(gold.positions_in(found, with_type=False))
        numbers = np.column_stack([pc.index_in(side, pa.array(types)).fill_null(-1).to_numpy() for side in pairs])
        np.add.at(confusion, tuple(numbers[numbers.min(axis=1) >= 0].T), 1)
        total += len(gold)
    _, better = linear_sum_assignment(confusion, maximize=True)
    taken, best = confusion.trace(), confusion[np.arange(len(types)), better].sum()
    problem = f"{dump.name}: {taken / max(total, 1):.1%} of its entities are found with its tag numbers read in the"
    if best >= LEAST_FOUND * total and best - taken > max(LEAST_GAIN * total, math.sqrt(total)):
        mapping = {}
        for tag, number in by_position.items():
            kind = parse_tag(tag, are_word_by_word(labels)).type
            mapping[number] = tag if kind is None else types[better[types.index(kind)]].join(tag.rsplit(kind, 1))
        flag = pairs_flag("--label-map", mapping)
        log.warning("%s model's order, and %.1f%% in another.\nTry %s", problem, 100 * best / total, flag)
    elif taken < LEAST_FOUND * total:
        log.warning("%s model's order, so the file's order may be another.\n%s", problem, NAME_THE_NUMBERS)
