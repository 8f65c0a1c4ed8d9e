"""What the fitted estimators are told about a tagged row, or about one entity."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Ints
from spscore.data.list_arrays import list_lengths
from spscore.store.dump import Dump
from spscore.tasks.probabilities import LEAST_PROBABILITY, entropy, one_hot
from spscore.tasks.products import Factors, floored_log
from spscore.tasks.token_classification.entity_rows import ENTITY
from spscore.tasks.token_classification.tags import TagSet


def type_numbers(dump: Dump) -> Ints:
    types = pa.array(TagSet.of(dump.provenance.conditions.labels).types, pa.string())
    return np.asarray(pc.index_in(dump.column("prediction"), types).to_numpy(), np.int64)


def for_forests(dump: Dump, words: Factors) -> Floats:
    """Return the logarithm of MaxProb, the least sure word, the entropy and the lengths, and then the unit's own."""
    shared = [words.log_product, words.least(words.of_chosen), words.summed(entropy(words.probabilities))]
    shared += [words.counts, dump.padded("text_lengths", 0)]
    if not dump.provenance.conditions.unit:
        return np.column_stack([*shared, _entity_counts(dump)])
    around = [floored_log(dump.array(name)) for name in ("row_confidence", "neighbour_confidence")]
    characters = pc.utf8_length(dump.column(ENTITY)).to_numpy()
    return np.column_stack([*shared, *around, characters, *_cases(dump), type_numbers(dump)])


def for_auto(dump: Dump, words: Factors) -> Floats:
    lengths = 1.5 * np.log1p(words.counts)
    if not dump.provenance.conditions.unit:
        entities = _entity_counts(dump)
        return np.column_stack([lengths, 1.5 * np.log1p(entities), entities == 0])
    around = [_log_odds(dump.array(name)) / 3 for name in ("row_confidence", "neighbour_confidence")]
    types = one_hot(type_numbers(dump), len(TagSet.of(dump.provenance.conditions.labels).types))
    return np.column_stack([lengths, *around, *_cases(dump), types])


def _entity_counts(dump: Dump) -> Ints:
    return list_lengths(dump.column("entities").combine_chunks())


def _cases(dump: Dump) -> list[Floats]:
    """Return whether each entity is all in lower case, and whether it is all in capitals."""
    text = dump.column(ENTITY)
    return [test(text).to_numpy().astype(np.float64) for test in (pc.utf8_is_lower, pc.utf8_is_upper)]


def _log_odds(probability: Floats) -> Floats:
    bounded = probability.clip(LEAST_PROBABILITY**0.5, 1 - LEAST_PROBABILITY**0.5)
    return np.asarray(np.log(bounded / (1 - bounded)))
