"""A set of typed spans, such as a sentence's entities. Its logits are a list for each word."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import first_items, list_lengths, lists_of, offsets_of, zip_columns
from spscore.engine.sequences import spans
from spscore.store.dump import CONFIDENCE, TEXTS, Dump, Provenance
from spscore.tasks.kinds.base import Arrays, ProductKind, f1_columns
from spscore.tasks.kinds.entities import OUTSIDE, Entities, TagSet
from spscore.tasks.probabilities import (
    LEAST_PROBABILITY,
    Factors,
    entropy,
    floored_log,
    one_hot,
    softmax,
    stored_product,
)

ENTITY = "entity"
CONTEXT_CHARACTERS = 200


class SpanSet(ProductKind):
    family = "spans"
    columns = (
        *("entities", "gold_entities", "true_positives", "false_positives", "false_negatives"),
        *("part", "entity", "first_word", "last_word", "row_confidence", "neighbour_confidence"),
    )
    losses = ("error", "f1")
    predicts_labels = False
    unit = ENTITY
    parts_vary = True

    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        """In place of a prediction, `outputs` has the `entities` and the `text` that they were found in."""
        entities, unlabelled = outputs["entities"], np.asarray(gold.is_null())
        found, wanted = Entities.of_column(entities), Entities.of_gold(gold)
        gold_entities = wanted.column(outputs["text"].to_pylist(), null=unlabelled)
        right = np.bincount(found.row[np.asarray(found.positions_in(wanted).is_valid())], minlength=len(entities))
        wrong, missed = list_lengths(entities) - right, list_lengths(gold_entities) - right
        return {
            "prediction": _shown(entities),
            "label": _shown(gold_entities),
            "correct": pa.array(wrong + missed == 0, mask=unlabelled),
            "entities": entities,
            "gold_entities": gold_entities,
            **f1_columns(right, wrong, missed, unlabelled),
            **{name: column for name, column in outputs.items() if name != "text"},
        }

    def agrees(self, dump: Dump, other: Dump) -> Bools:
        ours, theirs = (
            [[(one["start"], one["end"], one["type"]) for one in row] for row in side.column("entities").to_pylist()]
            for side in (dump, other)
        )
        return np.array([own == others for own, others in zip(ours, theirs, strict=True)], bool)

    def split(self, dump: Dump) -> tuple[Ints, dict[str, pa.Array | None]]:
        return _entity_rows(dump, None if dump.methods and not dump.has("logits") else self.factors(dump))

    def factors(self, dump: Dump) -> Factors:
        return word_factors(*_by_word(dump, "logits"))

    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        (logits, counts), (samples, _) = _by_word(dump, "logits"), _by_word(dump, "samples")
        return Factors(softmax(samples[:, :passes]), counts, logits.argmax(axis=1))

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        """Where two models' rows do not have the same words, a prediction that `member` did not make counts as 0."""
        ours, theirs = self.factors(dump), self.factors(member)
        if not dump.provenance.conditions.unit and np.array_equal(ours.counts, theirs.counts):
            return super().factors_like(member, dump)
        same = pc.index_in(_predictions(dump), _predictions(member)).fill_null(-1).to_numpy()
        probabilities = np.append(np.exp(theirs.log_product), 0)[same]
        return Factors.one_per_row(probabilities[:, None], np.zeros(len(dump), np.int64))

    def features(self, dump: Dump) -> Floats:
        return _forest_features(dump, self.factors(dump))

    def extra_features(self, dump: Dump) -> Floats:
        return _auto_features(dump, self.factors(dump))

    def clusters(self, dump: Dump) -> Ints | None:
        """The entities that are right have a cluster for each type."""
        return np.where(dump.correct, _type_numbers(dump), -1) if dump.provenance.conditions.unit else None


def word_factors(logits: Floats32, counts: Ints) -> Factors:
    return Factors(softmax(logits), counts, logits.argmax(axis=1))


def _by_word(dump: Dump, name: str) -> tuple[Floats32, Ints]:
    """Return every word's logits or samples, unpadded, and the number of words in each row."""
    column, tags = dump.column(name).combine_chunks(), len(dump.provenance.conditions.labels)
    words = column.flatten()
    if name == "logits":
        return words.flatten().to_numpy().reshape(-1, tags), list_lengths(column)
    passes = len(words[0]) if len(words) else dump.provenance.passes
    return words.flatten().flatten().to_numpy().reshape(-1, passes, tags), list_lengths(column)


def _predictions(dump: Dump) -> pa.Array:
    hashes = dump.column("content_hash").cast(pa.string())
    return pc.binary_join_element_wise(hashes, dump.column("prediction"), " ").combine_chunks()


def _shown(column: pa.ListArray) -> pa.StringArray:
    """Write each row's entities as "[PER Ada Lovelace] [LOC London]"."""
    items = column.flatten()
    each = pc.binary_join_element_wise("[", items.field("type"), " ", items.field("text"), "]", "")
    return pc.binary_join(pa.ListArray.from_arrays(offsets_of(list_lengths(column)), each, mask=column.is_null()), " ")


def _entity_rows(dump: Dump, words: Factors | None) -> tuple[Ints, dict[str, pa.Array | None]]:
    """Return each entity's row, and its own columns. Without `words`, each keeps the confidence that it has."""
    column = dump.column("entities").combine_chunks()
    found, items = Entities.of_column(column), column.flatten()
    gold = Entities.of_column(dump.column("gold_entities").combine_chunks())
    unlabelled, is_right = ~dump.labelled[found.row], found.positions_in(gold).is_valid()
    label = pc.if_else(is_right, found.type, gold.type.take(found.positions_in(gold, with_type=False)))
    places = (items.field(name).cast(pa.string()) for name in ("start", "end"))
    columns = {
        "part": pc.binary_join_element_wise(*places, found.type, " "),
        "prediction": found.type,
        "label": pc.if_else(unlabelled, None, label.fill_null(OUTSIDE)),
        "correct": pc.if_else(unlabelled, None, is_right),
        ENTITY: items.field("text"),
        "start": items.field("start"),
        "end": items.field("end"),
    }
    if words is None:
        method = "maxprob" if "maxprob" in dump.methods else dump.methods[0]
        return found.row, columns | {CONFIDENCE + method: items.field("confidence")}

    bounds = offsets_of(words.counts)
    first, last = (bounds[found.row] + items.field(name).to_numpy() for name in ("first_word", "last_word"))
    lengths = last - first + 1
    columns |= {
        "first_word": items.field("first_word"),
        "last_word": items.field("last_word"),
        "row_confidence": pa.array(stored_product(words.log_product)[found.row]),
        "neighbour_confidence": pa.array(_neighbours(words, first, last, bounds[found.row], bounds[found.row + 1])),
    }
    for name in filter(dump.has, ("logits", "samples")):
        values = dump.column(name).combine_chunks().flatten().take(spans(first, lengths))
        columns[name] = pa.LargeListArray.from_arrays(offsets_of(lengths), values)
    if dump.has("hidden"):
        # Only a run for entities records their states. A row's own states must not pass for them.
        states = dump.column("hidden").combine_chunks().flatten()
        columns["hidden"] = None if pa.types.is_floating(states.type.value_type) else states
    if dump.has(TEXTS):
        columns[TEXTS] = _in_context(found, items, dump.column(TEXTS).combine_chunks()).cast(dump.column(TEXTS).type)
    return found.row, columns


def _neighbours(words: Factors, first: Ints, last: Ints, row_start: Ints, row_end: Ints) -> Floats:
    """Return the lower confidence of the words on either side, which shows a doubt about where an entity ends."""
    sure = np.append(words.of_chosen, 1)
    before, after = np.where(first > row_start, first - 1, -1), np.where(last + 1 < row_end, last + 1, -1)
    return np.asarray(np.minimum(sure[before], sure[after]))


def _in_context(found: Entities, items: pa.StructArray, texts: pa.ListArray) -> pa.ListArray:
    """Return two texts for each entity: its type with its words, and the text around it."""
    if not len(found):
        return lists_of(pa.array([], pa.string()), np.zeros(0, np.int64))
    whole = first_items(texts).to_pylist()
    places = zip(found.row.tolist(), found.start.tolist(), found.end.tolist(), strict=True)
    around = [whole[row][max(0, start - CONTEXT_CHARACTERS) : end + CONTEXT_CHARACTERS] for row, start, end in places]
    named = pc.binary_join_element_wise(found.type, items.field("text"), ": ")
    return zip_columns([named, pa.array(around, pa.string())], len(found))


def _type_numbers(dump: Dump) -> Ints:
    types = pa.array(TagSet.of(dump.provenance.conditions.labels).types, pa.string())
    return np.asarray(pc.index_in(dump.column("prediction"), types).to_numpy(), np.int64)


def _forest_features(dump: Dump, words: Factors) -> Floats:
    """Return the logarithm of MaxProb, the least sure word, the entropy and the lengths, and then the unit's own."""
    shared = [words.log_product, words.least(words.of_chosen), words.summed(entropy(words.probabilities))]
    shared += [words.counts, dump.padded("text_lengths", 0)]
    if not dump.provenance.conditions.unit:
        return np.column_stack([*shared, _entity_counts(dump)])
    around = [floored_log(dump.array(name)) for name in ("row_confidence", "neighbour_confidence")]
    characters = pc.utf8_length(dump.column(ENTITY)).to_numpy()
    return np.column_stack([*shared, *around, characters, *_cases(dump), _type_numbers(dump)])


def _auto_features(dump: Dump, words: Factors) -> Floats:
    lengths = 1.5 * np.log1p(words.counts)
    if not dump.provenance.conditions.unit:
        entities = _entity_counts(dump)
        return np.column_stack([lengths, 1.5 * np.log1p(entities), entities == 0])
    around = [_log_odds(dump.array(name)) / 3 for name in ("row_confidence", "neighbour_confidence")]
    types = one_hot(_type_numbers(dump), len(TagSet.of(dump.provenance.conditions.labels).types))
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
