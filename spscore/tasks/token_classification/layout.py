"""Rows of words with their tags, or of a text with its character spans."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.bad_rows import warn_of_rows
from spscore.data.block import Block
from spscore.data.cells import RowError, cell_text
from spscore.data.columns import Columns
from spscore.data.example import TEXTS
from spscore.data.fields import field, parsed, with_derived
from spscore.data.labels.matching import LabelReading
from spscore.data.layout import Contents
from spscore.data.list_arrays import list_lengths, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import counted, listed
from spscore.tasks.token_classification.cells import span_items, span_of, tags_in, words_in
from spscore.tasks.token_classification.columns import ROLES, choose_columns, sampled_tags
from spscore.tasks.token_classification.entities import Span, gold_of
from spscore.tasks.token_classification.gold_types import GoldTypes
from spscore.tasks.token_classification.tags import OUTSIDE, Tag, TagSet, are_word_by_word, parse_tag
from spscore.tasks.token_classification.word_rows import with_whole_sentences
from spscore.tasks.token_classification.words import joined_places

log = logging.getLogger(__name__)

OVERLAPPING = "given gold entities that overlap, of which a tagger can find only one"
INSIDE_A_WORD = "given a gold entity that starts or ends inside a word, so check how the offsets are counted"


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
        self._lines: dict[str, list[int]] = {OVERLAPPING: [], INSIDE_A_WORD: []}
        if not gold and not options.ignore_gold and not options.columns.keys() & {"tags", "spans", "label"}:
            self._warn_of_no_gold(columns, options.keep)

    def read(self, block: Block) -> Contents:
        contents, gold = {}, list[list[Span] | None]([None] * len(block))
        if column := self.roles.get("tokens"):
            rows = block.convert(lambda cell: words_in(cell, column), block.cells(column))
            contents["options"] = words = block.array([row or [] for row in rows], TEXTS).fill_null([])
            texts = pc.binary_join(words, " ")
            gold = tagged_spans(block, words, self._gold, self._types) if self._gold else gold
        else:
            texts = block.texts(self.roles["text"] or "")
            gold = self._marked(block, texts, self._gold) if self._gold else gold
        matched = block.convert(self._matched, zip(block.lines.tolist(), gold, strict=True))
        texts = zip_columns([texts], len(block))
        return contents | {"texts": texts, "group": texts, "gold": block.array(matched, TEXTS)}

    def conclude(self) -> LabelReading:
        reading = self._types.conclude(self.table.name, self.table.unit)
        for what, lines in self._lines.items():
            warn_of_rows(self.table, lines, what)
        return reading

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
            found = sorted({span_of(item, text, column) for item in items})
            if any(later[0] < earlier[1] for earlier, later in pairwise(found)):
                self._lines[OVERLAPPING].append(line)
            edges = (text[edge - 1 : edge + 1] for span in found for edge in span[:2] if 0 < edge < len(text))
            if any(pair.isalnum() and max(pair) < "\u0600" for pair in edges):
                self._lines[INSIDE_A_WORD].append(line)
            return found

        rows = zip(block.lines.tolist(), texts.to_pylist(), block.cells(column), block.cells("answer"), strict=True)
        return block.convert(read, rows)

    def _matched(self, row: tuple[int, list[Span] | None]) -> tuple[str, ...] | None:
        line, found = row
        return None if found is None else gold_of(self._types.matched(found, line))


def tagged_spans(block: Block, words: pa.ListArray, column: str, types: GoldTypes) -> list[list[Span] | None]:
    """Return the spans that each row's tags mark, with the file's own types. An unlabelled row gives None."""
    counts = list_lengths(words)

    def read(row: tuple[object, int]) -> list[str] | None:
        tags = tags_in(row[0], column)
        if tags is not None and len(tags) != row[1]:
            raise RowError(f"the row has {counted(row[1], 'word')} and {counted(len(tags), 'tag')}.")
        return tags

    rows = block.convert(read, zip(block.cells(column), counts.tolist(), strict=True))
    tags, numbers, problems = [Tag(OUTSIDE, None)], dict[str, int](), dict[str, str]()
    for cell, count in Counter(chain.from_iterable(filter(None, rows))).items():
        try:
            tags.append(types.tag(cell, count))
            numbers[cell] = len(tags) - 1
        except RowError as error:
            problems[cell] = str(error)
    for number, row in enumerate(rows if problems else ()):
        if problem := next((problems[cell] for cell in row or () if cell in problems), None):
            block.problems[number], rows[number] = problem, None
    is_tagged = np.repeat([row is not None for row in rows], counts)
    sequence, tag_set = np.zeros(len(is_tagged), np.int64), TagSet(tags)
    sequence[is_tagged] = list(map(numbers.__getitem__, chain.from_iterable(filter(None, rows))))
    spans, (start, end) = tag_set.spans(sequence, counts), joined_places(words)
    found: list[list[Span]] = [[] for _ in rows]
    columns = (values.tolist() for values in (spans.row, start[spans.first], end[spans.last], spans.type))
    for number, first, last, kind in zip(*columns, strict=True):
        found[number].append((first, last, tag_set.types[kind]))
    return [None if row is None else marked for row, marked in zip(rows, found, strict=True)]


def _with_wrapped_text(table: Table) -> Table:
    """Label Studio keeps a task's text in the object `data`."""
    if "data" not in table.columns or "text" in table.columns:
        return table
    is_wrapped = any(
        isinstance(cell, Mapping) and "text" in cell for cell in map(parsed, table.sample(["data"])["data"])
    )
    return with_derived(table, {"text": field("data", "text")}) if is_wrapped else table
