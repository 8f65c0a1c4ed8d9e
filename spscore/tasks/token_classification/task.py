"""Token classification: rows of words with their tags, or of a text with its character spans."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.cells import cell_text
from spscore.data.columns import Columns, field, parsed, with_derived
from spscore.data.dataset import Contents, Layout
from spscore.data.example import TEXTS, Chunk, Example
from spscore.data.labels.gold import LabelReading
from spscore.data.list_arrays import first_items, list_lengths, offsets_of, ragged_column, zip_columns
from spscore.data.offsets import CountedText
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table, warn_of_rows
from spscore.errors import InputError, listed
from spscore.store.bundle import Manifest
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.entities import Entities, Span, Spans, TagSet, are_word_by_word, gold_of, parse_tag, spans_in
from spscore.tasks.kinds.spans import SpanSet, word_factors
from spscore.tasks.probabilities import stored_product
from spscore.tasks.protocol import Model, Reader, Runner, Task, model_columns
from spscore.tasks.spreads import log_odds_per_logarithm, variances_of
from spscore.tasks.token_classification.columns import (
    HEADER_ROLES,
    ROLES,
    choose_columns,
    is_tagging_file,
    sampled_tags,
    with_whole_sentences,
)
from spscore.tasks.token_classification.gold import (
    IGNORED_TAGS,
    GoldTypes,
    tagged_spans,
    tags_in,
    whole_words,
    words_in,
)
from spscore.tasks.token_classification.spans import SpanColumn, span_items
from spscore.tasks.token_classification.words import Words, cut_windows, word_outputs, words_of

log = logging.getLogger(__name__)


OVERLAPPING = "given gold entities that overlap, of which a tagger can find only one"
TRIED_ROWS = 64
"""How many of a chunk's labelled rows are also run with the other --word-tokens."""
LEAST_GAIN, STANDARD_ERRORS = 0.1, 3
_FORMS = {"text": "they are in a text", "alone": "the word has them alone"}


class TaggingLayout:
    """Without `classes`, the file is one to train on."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> None:
        self.table, given = with_whole_sentences(_with_wrapped_text(table), options.columns)
        columns = Columns(self.table, given, ROLES)
        self._word_by_word = bool(classes) and are_word_by_word(classes)
        self._types = GoldTypes(classes, options, (), self._word_by_word)
        self.roles = choose_columns(columns, self._fits) | {"id": columns.choose_id()}
        if options.ignore_gold:
            self.roles |= {"tags": None, "spans": None}
        self._gold = gold = self.roles.get("tags") or self.roles.get("spans")
        if self.roles.get("spans") and {"answer", "_input_hash"} <= set(table.columns):
            self.roles["verdict"] = "answer"
        names = table.class_names.get(gold or "", ())
        if not classes and (tags := self.roles.get("tags")):
            self._word_by_word = are_word_by_word([*names, *options.label_map.values(), *sampled_tags(columns, tags)])
        self._types = GoldTypes(classes, options, names, self._word_by_word)
        self._offsets, self._overlapping = options.offsets, list[int]()
        if not gold and not options.ignore_gold and not options.columns.keys() & {"tags", "spans", "label"}:
            self._warn_of_no_gold(columns, options.keep)

    def read(self, block: Block) -> Contents:
        contents, gold = {}, list[list[Span] | None]([None] * len(block))
        if column := self.roles.get("tokens"):
            rows, tags = self._words_and_tags(block, column)
            contents["options"] = words = block.array(rows, TEXTS).fill_null([])
            contents["ignored_words"] = pa.array(map(_ignored_positions, tags), pa.list_(pa.int64()))
            texts = pc.binary_join(words, " ")
            gold = tagged_spans(block, words, tags, self._types) if self._gold else gold
        else:
            texts = block.texts(self.roles["text"] or "")
            gold = self._marked(block, texts, self._gold) if self._gold else gold
        matched = block.convert(self._matched, zip(block.lines.tolist(), gold, strict=True))
        texts = zip_columns([texts], len(block))
        return contents | {"texts": texts, "group": texts, "gold": block.array(matched, TEXTS)}

    def conclude(self) -> LabelReading:
        reading = self._types.conclude(self.table.name, self.table.unit)
        warn_of_rows(self.table, self._overlapping, OVERLAPPING)
        return reading

    @cached_property
    def _spans(self) -> SpanColumn:
        return SpanColumn(self.table, self._gold or "", self.roles["text"], self._offsets)

    def _words_and_tags(self, block: Block, column: str) -> tuple[list[list[str]], list[list[str] | None]]:
        def read(row: tuple[object, object]) -> tuple[list[str], list[str] | None]:
            return whole_words(words_in(row[0], column), tags_in(row[1], self._gold) if self._gold else None)

        rows = block.convert(read, zip(block.cells(column), block.cells(self._gold or column), strict=True))
        return [row[0] if row else [] for row in rows], [row[1] if row else None for row in rows]

    def _fits(self, tags: list[str]) -> bool:
        kinds = Counter(parse_tag(tag, self._word_by_word).type for tag in tags)
        known = sum(count for kind, count in kinds.items() if kind and self._types.is_known(kind))
        return known > (kinds.total() - kinds[None]) / 2

    def _warn_of_no_gold(self, columns: Columns, kept: Sequence[str]) -> None:
        used = {*self.roles.values(), *kept, "", "1"}
        if unused := [name for name in columns.free if name not in used]:
            log.warning(
                "%s: no column of tags or spans was found, so there will be no AUC.\n"
                "If it is one of %s, name it with --columns tags=NAME or --columns spans=NAME.",
                *(self.table.name, listed(unused)),
            )

    def _marked(self, block: Block, texts: pa.StringArray, column: str) -> list[list[Span] | None]:
        def read(row: tuple[int, str, object, object]) -> list[Span] | None:
            line, text, cell, verdict = row
            items = span_items(cell, column)
            if "verdict" in self.roles:
                # Prodigy leaves the spans out where an accepted text has none.
                items = (items or []) if cell_text(verdict) == "accept" else None
            if items is None:
                return None
            found = sorted(set(self._spans.spans(items, text)))
            if any(later[0] < earlier[1] for earlier, later in pairwise(found)):
                self._overlapping.append(line)
            return found

        rows = zip(block.lines.tolist(), texts.to_pylist(), block.cells(column), block.cells("answer"), strict=True)
        return block.convert(read, rows)

    def _matched(self, row: tuple[int, list[Span] | None]) -> tuple[str, ...] | None:
        line, found = row
        return None if found is None else gold_of(self._types.matched(found, line))


def _ignored_positions(tags: list[str] | None) -> list[int]:
    if tags is None or IGNORED_TAGS.isdisjoint(tags):
        return []
    return [position for position, tag in enumerate(tags) if tag in IGNORED_TAGS]


def _with_wrapped_text(table: Table) -> Table:
    """Label Studio keeps a task's text in the object `data`."""
    if "data" not in table.columns or "text" in table.columns:
        return table
    is_wrapped = any(
        isinstance(cell, Mapping) and "text" in cell for cell in map(parsed, table.sample(["data"])["data"])
    )
    return with_derived(table, {"text": field("data", "text")}) if is_wrapped else table


class TaggingReader(Reader):
    header_roles = HEADER_ROLES
    training_roles = ("tokens", "tags", "spans")
    reads_files_of = ("text-classification", "multi-label-classification")
    reads_plain_text = True

    def recognises(self, columns: Columns) -> bool:
        return is_tagging_file(columns)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        layout = TaggingLayout(table, options, classes)
        return layout.table, layout

    def training_row(self, example: Example) -> dict[str, object]:
        found = spans_in(example.gold or ())
        if not example.options:
            text = CountedText(example.texts[0])
            # A span's own text settles what its offsets alone might leave in doubt.
            is_plain = text.text.isascii() and not any(text.cuts_a_word(span[:2]) for span in found)
            entities = [[*span] if is_plain else [*span, text.text[span[0] : span[1]]] for span in found]
            return {"id": example.id, "text": text.text, "entities": entities}
        starts = offsets_of(np.array([len(word) + 1 for word in example.options]))
        tags = ["O"] * len(example.options)
        for start, end, kind in found:
            first, stop = starts.searchsorted([start, end])
            tags[first:stop] = [f"B-{kind}", *[f"I-{kind}"] * (stop - first - 1)]
        for position in example.ignored_words:
            tags[position] = "-100"
        return {"id": example.id, "tokens": example.options, "ner_tags": tags}

    def out_of_scope(self, example: Example, classes: Sequence[str]) -> set[str]:
        return {kind for *_, kind in spans_in(example.gold or ())}.difference(TagSet.of(classes).types)


class TaggingRunner(Runner):
    name = "token-classification"
    tags_words = True

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        form, tags = model.run.conditions.word_tokens, TagSet.of(model.run.conditions.labels)
        words = words_of(_encoder_for(model, form), chunk)
        logits, samples, states, spread = _run(words, tags, model)
        spans, texts = tags.spans(logits.argmax(axis=1), words.counts), first_items(chunk["texts"]).to_pylist()
        inside = logits[tags.is_inside(logits.argmax(axis=1))]
        origins = offsets_of(words.counts)[spans.row]
        found = _entities(words, tags, spans)
        if form:
            _require_trained_form(chunk, model, tags, found)
        entities = found.column(
            texts,
            confidence=stored_product(word_factors(inside, spans.lengths).log_product),
            first_word=(spans.first - origins).astype(np.int32),
            last_word=(spans.last - origins).astype(np.int32),
        )
        columns = {"entities": entities, "text": first_items(chunk["texts"])} | model_columns(
            _by_row(logits, words.counts),
            None if samples is None else _by_row(samples, words.counts),
            words.tokens.lengths[:, None],
            np.zeros(len(chunk), bool),
            None if states is None or model.run.conditions.unit else states,
            spread,
        )
        if states is not None and model.run.conditions.unit:
            # Until `split`, a row holds the states of each of its entities.
            means = (_sums(states, spans.lengths) / spans.lengths[:, None, None]).astype(np.float32)
            columns["hidden"] = _by_row(means, list_lengths(entities))
        return columns

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        if are_word_by_word(manifest.labels):
            advice = "If they stand for tags such as O and B-PER, name them with --labels."
            return {"entities": f"each word is one, since the labels mark no spans.\n{advice}"}
        return {"entities": listed(TagSet.of(manifest.labels).types)}


def _encoder_for(model: Model, word_tokens: str | None) -> Encoder:
    return model.encoder.without_spaces if word_tokens == "alone" else model.encoder


def _entities(words: Words, tags: TagSet, spans: Spans) -> Entities:
    types = pa.array(tags.types, pa.string()).take(spans.type)
    return Entities(spans.row, words.start[spans.first], words.end[spans.last], types)


def _require_trained_form(chunk: Chunk, model: Model, tags: TagSet, found: Entities) -> None:
    """Refuse to go on if the model finds far more gold entities with the other --word-tokens.

    A checkpoint does not record whether it was trained on texts or on lists of words. Only its predictions show that.
    """
    gold = Entities.of_gold(chunk["gold"])
    if not len(rows := np.unique(gold.row)[:TRIED_ROWS]):
        return
    form = model.run.conditions.word_tokens
    other, tried = "text" if form == "alone" else "alone", chunk.take(rows)
    words = words_of(_encoder_for(model, other), tried)
    spans = tags.spans(_run(words, tags, model.plain())[0].argmax(axis=1), words.counts)
    theirs = np.asarray(Entities.of_gold(tried["gold"]).positions_in(_entities(words, tags, spans)).is_valid())
    ours = np.asarray(gold.positions_in(found).is_valid())[: len(theirs)]
    gain, differing = theirs.sum() - ours.sum(), (theirs != ours).sum()
    if gain > max(LEAST_GAIN * len(ours), STANDARD_ERRORS * math.sqrt(differing)):
        raise InputError(
            f"{model.place(int(rows[0]))}: of the next {len(ours):,} gold entities, the model finds {ours.mean():.0%} "
            f"with each word's tokens as {_FORMS[form or '']}, and {theirs.mean():.0%} as {_FORMS[other]}.\n"
            f"It was trained on those, so use --word-tokens {other}"
        )


def _run(words: Words, tags: TagSet, model: Model) -> tuple[Floats32, Floats32 | None, Floats32 | None, Floats | None]:
    """Return the words' logits and samples, each row's mean state or its entities' words' states, and its spread."""
    logits, samples, states = list[Floats32](), list[Floats32](), list[Floats32]()
    rows, done, windows, variances = words.row, 0, cut_windows(model.encoder, words), list[Floats]()
    for outputs in word_outputs(windows, model):
        logits.append(outputs.logits)
        if model.spread:
            variances.append(variances_of(outputs))
        if outputs.samples is not None:
            samples.append(outputs.samples)
        if outputs.states is not None and model.run.conditions.unit:
            states.append(outputs.states[tags.is_inside(outputs.logits.argmax(axis=1))])
        elif outputs.states is not None:
            states = states or [np.zeros((len(words.counts), *outputs.states.shape[1:]), np.float32)]
            owners, counts = np.unique(rows[done : done + len(outputs.states)], return_counts=True)
            states[0][owners] += _sums(outputs.states, counts) / words.counts[owners, None, None]
        done += len(outputs.logits)
    joined, spread = np.concatenate(logits), None
    if model.spread:
        spread = np.sqrt(np.bincount(windows.row, np.concatenate(variances)))
        spread *= log_odds_per_logarithm(word_factors(joined, words.counts).log_product)
    return joined, _joined(samples), _joined(states), spread


def _joined(parts: Sequence[Floats32]) -> Floats32 | None:
    return np.concatenate(parts) if parts else None


def _sums(values: Floats32, lengths: Ints) -> Floats32:
    return np.asarray(np.add.reduceat(values, offsets_of(lengths)[:-1]))


def _by_row(values: Floats32, counts: Ints) -> pa.Array:
    """Return a list for each row, of `counts` arrays from `values`."""
    inner = map(np.full, np.cumprod(values.shape), values.shape[1:])
    return ragged_column(values.ravel(), counts, *inner)


TAGGING_TASK = Task(TaggingReader(), TaggingRunner(), SpanSet())
