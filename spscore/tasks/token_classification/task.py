"""Token classification. A row's prediction is its set of entities, and its logits are a list for each word."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.columns import Columns
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example
from spscore.data.layout import Layout
from spscore.data.list_arrays import first_items, list_lengths, offsets_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import listed
from spscore.store.bundle import Manifest
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.model import Model, model_columns, ragged_column
from spscore.tasks.probabilities import softmax
from spscore.tasks.products import Factors, ProductTask, stored_product
from spscore.tasks.token_classification import features
from spscore.tasks.token_classification.columns import HEADER_ROLES, is_tagging_file
from spscore.tasks.token_classification.entities import Entities, judged, spans_in
from spscore.tasks.token_classification.entity_rows import ENTITY, entity_rows
from spscore.tasks.token_classification.layout import TaggingLayout
from spscore.tasks.token_classification.number_fit import warn_if_another_order_fits
from spscore.tasks.token_classification.tags import TagSet, are_word_by_word
from spscore.tasks.token_classification.windows import cut_windows, word_outputs
from spscore.tasks.token_classification.words import Words, words_of


class TokenClassification(ProductTask):
    name = "token-classification"
    header_roles = HEADER_ROLES
    losses = ("error", "f1")
    predicts_labels = False
    training_roles = ("tokens", "tags", "spans")
    reads_files_of = ("text-classification", "multi-label-classification")
    reads_plain_text = True
    unit = ENTITY
    parts_vary = True
    columns = (
        *("entities", "gold_entities", "true_positives", "false_positives", "false_negatives"),
        *("part", "entity", "first_word", "last_word", "row_confidence", "neighbour_confidence"),
    )

    def recognises(self, columns: Columns) -> bool:
        return is_tagging_file(columns)

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        layout = TaggingLayout(table, options, classes)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        words, tags = words_of(model.encoder, chunk), TagSet.of(model.run.conditions.labels)
        logits, samples, states = _run(words, tags, model)
        spans, texts = tags.spans(logits.argmax(axis=1), words.counts), first_items(chunk["texts"]).to_pylist()
        types = pa.array(tags.types, pa.string()).take(spans.type)
        inside = logits[tags.is_inside(logits.argmax(axis=1))]
        origins = offsets_of(words.counts)[spans.row]
        entities = Entities(spans.row, words.start[spans.first], words.end[spans.last], types).column(
            texts,
            confidence=stored_product(_factors(inside, spans.lengths).log_product),
            first_word=(spans.first - origins).astype(np.int32),
            last_word=(spans.last - origins).astype(np.int32),
        )
        gold = Entities.of_gold(chunk["gold"]).column(texts, null=np.asarray(chunk["gold"].is_null()))
        columns = judged(entities, gold) | model_columns(
            _by_row(logits, words.counts),
            None if samples is None else _by_row(samples, words.counts),
            words.tokens.lengths[:, None],
            np.zeros(len(chunk), bool),
            None if states is None or model.run.conditions.unit else states,
        )
        if states is not None and model.run.conditions.unit:
            # Until `split`, a row holds the states of each of its entities.
            means = (_sums(states, spans.lengths) / spans.lengths[:, None, None]).astype(np.float32)
            columns["hidden"] = _by_row(means, list_lengths(entities))
        return columns

    def split(self, dump: Dump) -> tuple[Ints, dict[str, pa.Array | None]]:
        return entity_rows(dump, None if not dump.provenance.scored_by else self.factors(dump))

    def factors(self, dump: Dump) -> Factors:
        return _factors(*_by_word(dump, "logits"))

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
        return features.for_forests(dump, self.factors(dump))

    def extra_features(self, dump: Dump) -> Floats:
        return features.for_auto(dump, self.factors(dump))

    def clusters(self, dump: Dump) -> Ints | None:
        """The entities that are right have a cluster for each type."""
        return np.where(dump.correct, features.type_numbers(dump), -1) if dump.provenance.conditions.unit else None

    def training_row(self, example: Example) -> dict[str, object]:
        found = spans_in(example.gold or ())
        if not example.options:
            return {"id": example.id, "text": example.texts[0], "entities": list(map(list, found))}
        starts = offsets_of(np.array([len(word) + 1 for word in example.options]))
        tags = ["O"] * len(example.options)
        for start, end, kind in found:
            first, stop = starts.searchsorted([start, end])
            tags[first:stop] = [f"B-{kind}", *[f"I-{kind}"] * (stop - first - 1)]
        return {"id": example.id, "tokens": example.options, "ner_tags": tags}

    def out_of_scope(self, example: Example, classes: Sequence[str]) -> set[str]:
        return {kind for *_, kind in spans_in(example.gold or ())}.difference(TagSet.of(classes).types)

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        if are_word_by_word(manifest.labels):
            advice = "If they stand for tags such as O and B-PER, name them with --labels."
            return {"entities": f"each word is one, since the labels mark no spans.\n{advice}"}
        return {"entities": listed(TagSet.of(manifest.labels).types)}

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        warn_if_another_order_fits(dump, dataset.labels.by_position)


def _run(words: Words, tags: TagSet, model: Model) -> tuple[Floats32, Floats32 | None, Floats32 | None]:
    """Return the words' logits and samples, and each row's mean state or, for entities, their words' states."""
    logits, samples, states = list[Floats32](), list[Floats32](), list[Floats32]()
    rows, done = words.row, 0
    for outputs in word_outputs(cut_windows(model.encoder, words), model):
        logits.append(outputs.logits)
        if outputs.samples is not None:
            samples.append(outputs.samples)
        if outputs.states is not None and model.run.conditions.unit:
            states.append(outputs.states[tags.is_inside(outputs.logits.argmax(axis=1))])
        elif outputs.states is not None:
            states = states or [np.zeros((len(words.counts), *outputs.states.shape[1:]), np.float32)]
            owners, counts = np.unique(rows[done : done + len(outputs.states)], return_counts=True)
            states[0][owners] += _sums(outputs.states, counts) / words.counts[owners, None, None]
        done += len(outputs.logits)
    return np.concatenate(logits), _joined(samples), _joined(states)


def _joined(parts: Sequence[Floats32]) -> Floats32 | None:
    return np.concatenate(parts) if parts else None


def _sums(values: Floats32, lengths: Ints) -> Floats32:
    return np.asarray(np.add.reduceat(values, offsets_of(lengths)[:-1]))


def _factors(logits: Floats32, counts: Ints) -> Factors:
    return Factors(softmax(logits), counts, logits.argmax(axis=1))


def _by_row(values: Floats32, counts: Ints) -> pa.Array:
    """Return a list for each row, of `counts` arrays from `values`."""
    inner = map(np.full, np.cumprod(values.shape), values.shape[1:])
    return ragged_column(values.ravel(), counts, *inner)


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
