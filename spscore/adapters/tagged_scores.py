"""A tagger's scores made elsewhere: tags with a confidence for each word, or entities with a score each."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spscore.adapters.adapter import Adapter
from spscore.adapters.cells import number_in
from spscore.adapters.roles import ScoresLayout
from spscore.adapters.rows import all_rows
from spscore.data import score_columns as usual
from spscore.data.cells import MISSING, RowError, cell_text, listed_cell, parsed_text, text_of
from spscore.data.columns import TEXT, Columns, names_in
from spscore.data.example import TEXTS
from spscore.data.formats.conll import WORDS_COLUMN, is_tag_column
from spscore.data.labels.gold import GoldPolicy, LabelReading
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.table import Block, Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.store.dump import CONFIDENCE, F1_COUNTS
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.entities import OUTSIDE, Span, are_word_by_word, entity_text, gold_of, parse_tag
from spscore.tasks.probabilities import SMALLEST_PRODUCT, stored_product
from spscore.tasks.token_classification import columns as names
from spscore.tasks.token_classification.gold import (
    GoldTypes,
    at_positions,
    judged_positions,
    tagged_spans,
    tags_in,
    words_in,
)
from spscore.tasks.token_classification.spans import SpanColumn, holds_spans, marked_span, span_items
from spscore.tasks.token_classification.task import TAGGING_TASK

log = logging.getLogger(__name__)

ROLES = ("text", "tokens", "prediction", "confidence", "label", "tags", "spans", "group", "id")
PREDICTED = (
    *("predtags", "predictedtags", "predictedentities", "predentities", "entities", "ents", "spans"),
    *names_in([*usual.PREDICTION, *usual.RARER_PREDICTION]),
)
PER_WORD = ("confidences", "scores", *names_in([*usual.CONFIDENCE, *usual.PROBABILITIES]))
GOLD = (
    *names.SPANS[:1],
    *names.TAGS,
    ("truetags", "tags"),
    names.PARTS_OF_SPEECH,
    *usual.LABEL,
    *usual.RARER_LABEL,
    *names.SPANS[1:],
)
SCORE_FIELDS = ("confidence", "score", "probability", "prob")

_PLACE = [("text", pa.string()), ("start", pa.int32()), ("end", pa.int32()), ("type", pa.string())]
_GOLD_TYPE, _FOUND_TYPE = (pa.list_(pa.struct(fields)) for fields in (_PLACE, [*_PLACE, ("confidence", pa.float64())]))


@dataclass(frozen=True)
class _Row:
    text: str | None
    found: Mapping[Span, float]
    """The logarithm of each predicted entity's confidence."""
    logarithm: float
    """The logarithm of the row's."""


class _Tagged(NamedTuple):
    words: list[str]
    logarithms: list[float] | None
    predicted: list[str] | None
    gold: list[str] | None


class TaggedAdapter(Adapter):
    def __init__(self, table: Table, roles: Mapping[str, str], options: ReadOptions) -> None:
        log.info("%s: a tagger's scores; columns %s", table.name, listed(f"{r}={name}" for r, name in roles.items()))
        layout = ScoresLayout.of_rows(table.name, roles.get("group"), roles.get("id"))
        super().__init__(table, all_rows(table, options), layout, TAGGING_TASK, options)
        # The text is kept, so that a report can show it.
        self.also_used = [name for role, name in roles.items() if role not in ("text", "tokens")]
        self._by_word = "confidence" in roles
        self._rows, spans = (_from_tags if self._by_word else _from_entities)(table, self.block, roles, options)
        if "label" in roles:
            self.gold = _GoldSpans(table.name, spans, self._rows, options)
        else:
            message = "%s: has no gold tags or entities, so there will be no AUC.\nUse --columns label=NAME"
            log.warning(message, table.name)

    def outputs(self) -> Arrays:
        entities = [
            [(entity_text(row.text, *span[:2]), *span, math.exp(score)) for span, score in row.found.items()]
            for row in self._rows
        ]
        confidence = stored_product(np.array([row.logarithm for row in self._rows], np.float64))
        return {
            "entities": pa.array(entities, _FOUND_TYPE),
            "text": pa.array([row.text for row in self._rows], pa.string()),
            CONFIDENCE + ("maxprob" if self._by_word else "confidence"): pa.array(confidence),
        }


class _GoldSpans:
    """Matches the gold entities' types to the predicted ones, which stand in for a model's."""

    def __init__(
        self, file: str, spans: Sequence[list[Span] | None], rows: Sequence[_Row], options: ReadOptions
    ) -> None:
        self._rows, predicted = rows, list(dict.fromkeys(kind for row in rows for *_, kind in row.found))
        types = GoldTypes([OUTSIDE, *(f"B-{kind}" for kind in predicted)], options, (), word_by_word=False)
        self._file, self._spans = file, [None if row is None else types.matched(row, 0) for row in spans]
        found = {kind for row in self._spans for *_, kind in row or ()}.difference(predicted)
        self._never_predicted = sorted(kind for kind in found if not GoldPolicy(options).is_out_of_scope(kind))

    def read(self, block: Block) -> pa.ListArray:
        return block.array([None if row is None else gold_of(row) for row in self._spans], TEXTS)

    def conclude(self) -> LabelReading:
        if renamed := self._renamed():
            raise InputError(
                f"{self._file}: the gold types {listed(map(quoted, renamed))} are never predicted, and their entities "
                f"mostly get a type that no gold entity has.\nUse {pairs_flag('--label-map', renamed)}\n"
                f"If the types do differ, use {names_flag('--out-of-scope', renamed)}"
            )
        if self._never_predicted:
            log.warning(
                "%s: the gold types %s are never predicted.\nIf they have other names there, use --label-map GOLD=PRED",
                *(self._file, listed(map(quoted, self._never_predicted))),
            )
        return LabelReading()

    def _renamed(self) -> dict[str, str]:
        """Return the gold types that the predictions evidently call by another name, each with that name."""
        if not self._never_predicted:
            return {}
        gold, pairs = Counter[str](), Counter[tuple[str, str | None]]()
        for spans, row in zip(self._spans, self._rows, strict=True):
            predicted = {span[:2]: span[2] for span in row.found}
            gold.update(kind for *_, kind in spans or ())
            pairs.update((span[2], predicted.get(span[:2])) for span in spans or ())
        return {
            kind: name
            for (kind, name), count in pairs.items()
            if name and name not in gold and kind in self._never_predicted and 2 * count > gold[kind]
        }


def tagged_roles(table: Table, given: Mapping[str, str]) -> dict[str, str] | None:
    """Return the column for each role, or None if the table does not hold a tagger's scores."""
    # spscore's own output says which rows are right, and has a column for each method.
    if not given.keys() <= set(ROLES) or {"conf_maxprob", "content_hash"} <= set(table.columns):
        return None
    columns = Columns(table, given, ROLES)
    named = {role: name for role, name in columns.given.items() if name}

    def first(role: str, candidates: Sequence[str], test: Callable[[object], bool]) -> str | None:
        found = [named[role]] if role in named else candidates
        return next((name for name in found if any(map(test, table.sample([name])[name]))), None)

    numbered = [name for name in columns.free if name.isdecimal()][1:] if WORDS_COLUMN in table.columns else []
    # As conlleval reads a file, the last two columns of tags are the gold and the predicted ones.
    tags = [name for name in numbered if is_tag_column(names.sampled_tags(columns, name))]
    # Parts of speech do not look like tags, so they are the last two columns that hold no numbers.
    tags = tags or [name for name in numbered if not any(map(_has_numbers, table.sample([name])[name]))][-2:]
    roles = {"prediction": first("prediction", columns.called(PREDICTED), _has_scored_entities)}
    if roles["prediction"]:
        roles["text"] = columns.choose("text", TEXT)
    else:
        per_word = first("confidence", [*columns.called(PER_WORD), *reversed(numbered)], _has_numbers)
        words = named.get("tokens") or next(iter(columns.candidates(names.TOKENS)), None)
        candidates = [named["prediction"]] if "prediction" in named else [*columns.called(PREDICTED), *tags[-1:]]
        predicted = next((name for name in candidates if per_word and _has_tags(table, name, words)), None)
        if not (per_word and predicted):
            return None
        roles = {"tokens": columns.choose("tokens", names.TOKENS), "prediction": predicted, "confidence": per_word}
    columns = Columns(table, {role: name for role, name in roles.items() if name} | dict(given), ROLES)
    gold = next((role for role in ("tags", "spans") if role in given), "label")
    roles["label"] = columns.choose(gold, GOLD) or next((n for n in reversed(tags) if n in columns.free), None)
    roles |= {"group": columns.choose("group", usual.GROUP), "id": columns.choose_id()}
    return {role: name for role, name in roles.items() if name}


def own_entities(block: Block, layout: ScoresLayout) -> Arrays:
    """Return the entities in a tagger's output from spscore, so that `--unit entity` can split it."""
    if not (layout.is_own_output and {"entities", "gold_entities", *F1_COUNTS} <= block.columns.keys()):
        return {}

    def read(cell: object, column: str) -> list[tuple[object, ...]] | None:
        items = span_items(cell, column)
        if items is None and column == "gold_entities":
            return None
        places = [(str(text_of(item, "text")), *marked_span(item, column)[:3]) for item in items or ()]
        if column == "gold_entities":
            return list(places)
        scores = (math.exp(_log(text_of(item, "confidence"), column)) for item in items or ())
        return [(*place, score) for place, score in zip(places, scores, strict=True)]

    return {
        name: pa.array(block.convert(partial(read, column=name), block.cells(name)), kind)
        for name, kind in (("entities", _FOUND_TYPE), ("gold_entities", _GOLD_TYPE))
    }


def _from_tags(
    table: Table, block: Block, roles: Mapping[str, str], options: ReadOptions
) -> tuple[list[_Row], list[list[Span] | None]]:
    judged = [row or _Tagged([], None, None, None) for row in block.convert(partial(_tagged, roles), block.rows())]
    listed_words, scores = [row.words for row in judged], [row.logarithms for row in judged]
    predicted_tags, gold_tags = [row.predicted for row in judged], [row.gold for row in judged]
    class_names = table.class_names.get(roles.get("label", ""), ())
    policy = GoldPolicy(options, class_names)
    distinct = {tag for tags in (*predicted_tags, *gold_tags) for tag in tags or ()}
    word_by_word = are_word_by_word([*class_names, *options.label_map.values(), *map(policy.mapped, distinct)])
    words, types = block.array(listed_words, TEXTS).fill_null([]), GoldTypes((), options, class_names, word_by_word)

    def row_of(row: tuple[list[str], list[float] | None, list[Span] | None]) -> _Row:
        these, logarithms, spans = row
        if spans is None or logarithms is None or len(logarithms) != len(these):
            raise RowError(f"the row needs a predicted tag and a confidence for each of {counted(len(these), 'word')}.")
        numbers, start = {}, 0
        for number, word in enumerate(these):
            numbers[start, 0], numbers[start + len(word), 1], start = number, number + 1, start + len(word) + 1
        found = {span: sum(logarithms[numbers[span[0], 0] : numbers[span[1], 1]]) for span in spans}
        return _Row(" ".join(these), found, sum(logarithms))

    predicted, gold = (tagged_spans(block, words, tags, types) for tags in (predicted_tags, gold_tags))
    rows = block.convert(row_of, zip(listed_words, scores, predicted, strict=True))
    return [row or _Row(None, {}, 0) for row in rows], gold


def _tagged(roles: Mapping[str, str], cells: Mapping[str, object]) -> _Tagged:
    """Read a row's lists, without the positions whose gold tag is -100."""
    label, prediction, confidence, tokens = (roles.get(r, "") for r in ("label", "prediction", "confidence", "tokens"))
    gold = tags_in(cells.get(label, MISSING), label) if label else None
    predicted = tags_in(cells.get(prediction, MISSING), prediction)
    scores = _list(cells.get(confidence, MISSING), confidence)
    words = words_in(cells.get(tokens, MISSING), tokens) if tokens else [f"#{n}" for n in range(len(scores))]
    for tags in (gold, predicted):
        if tags and (positions := judged_positions(tags)):
            words, scores = at_positions(words, positions, len(tags)), at_positions(scores, positions, len(tags))
            gold, predicted = (one and at_positions(one, positions, len(tags)) for one in (gold, predicted))
            break
    if judged_positions(predicted) is not None:
        raise RowError(f"{quoted(prediction)} has -100 for a word that has a gold tag.")
    return _Tagged(words, [_log(one, confidence) for one in scores], predicted, gold)


def _from_entities(
    table: Table, block: Block, roles: Mapping[str, str], options: ReadOptions
) -> tuple[list[_Row], list[list[Span] | None]]:
    column, label = roles["prediction"], roles.get("label", "")
    texts = block.texts(roles["text"]).to_pylist() if "text" in roles else [None] * len(block)
    gold_column = SpanColumn(table, label, roles.get("text") if label else None, options.offsets)
    predicted = SpanColumn(table, column, roles.get("text"), options.offsets, are_predicted=True)

    def row_of(row: tuple[str | None, object]) -> _Row:
        if (items := span_items(row[1], column)) is None:
            raise RowError(f"{quoted(column)} is empty. Write [] for a text without entities.")
        scores = (_log(text_of(item, *SCORE_FIELDS), column) for item in items)
        found = dict(zip(predicted.spans(items, row[0]), scores, strict=True))
        if tag := next((kind for *_, kind in found if parse_tag(kind).type != kind), None):
            raise InputError(
                f"{quoted(column)} holds tags such as {quoted(tag)}, and not whole entities.\n"
                'Run transformers\' pipeline with aggregation_strategy="first".'
            )
        return _Row(row[0], found, sum(found.values()))

    def spans_of(row: tuple[str | None, object]) -> list[Span] | None:
        items = span_items(row[1], label)
        return None if items is None else gold_column.spans(items, row[0])

    rows = block.convert(row_of, zip(texts, block.cells(column), strict=True))
    gold = block.convert(spans_of, zip(texts, block.cells(label), strict=True))
    return [row or _Row(None, {}, 0) for row in rows], gold


def _list(cell: object, column: str) -> list[object]:
    nested = isinstance(cell, str) and cell.lstrip().startswith("[[")
    items = parsed_text(str(cell), column) if nested else listed_cell(cell, column)
    if not isinstance(items, list):
        raise RowError(f"{quoted(column)} holds no list.")
    return items


def _log(cell: object, column: str) -> float:
    """Return the logarithm of a probability, or of the largest of a word's probabilities."""
    numbers = [number_in(cell_text(one) or "") for one in (cell if isinstance(cell, list) and cell else [cell])]
    if not all(0 <= number <= 1 + 1e-6 for number in numbers):
        raise RowError(f"{quoted(column)} holds {quoted(cell_text(cell))} where a probability should be.")
    return math.log(min(max(*numbers, SMALLEST_PRODUCT), 1))


def _has_scored_entities(cell: object) -> bool:
    first = holds_spans(cell) and (span_items(cell, "") or [None])[0]
    return isinstance(first, Mapping) and any(first.get(name) is not None for name in SCORE_FIELDS)


def _has_numbers(cell: object) -> bool:
    with suppress(RowError):
        return len([_log(one, "") for one in _list(cell, "")]) > 1
    return False


def _has_tags(table: Table, column: str, words: str | None) -> bool:
    """A list of labels is not one of tags, even if it has a probability for each, unless it has one for each word."""
    sample, alike, unlike = table.sample([column, words or column]), 0, 0
    for cell, text in zip(sample[column], sample[words or column], strict=True):
        with suppress(RowError):
            tags = [cell_text(one) or "" for one in _list(cell, "")]
            are_numbers = words and len(tags) > 1 and all(tag.removeprefix("-").isdecimal() for tag in tags)
            if are_numbers or (OUTSIDE in tags and is_tag_column(tags)):
                return True
            if words and len(tags) > 1:
                is_alike = len(tags) == len(words_in(text, words))
                alike, unlike = alike + is_alike, unlike + (not is_alike)
    return alike > unlike
