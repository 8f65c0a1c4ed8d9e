"""A tagging file's words, tags and character spans, and their types matched to a model's."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
from tokenizers import decoders

from spscore.data.cells import MISSING, RowError, cell_text, is_blank, listed_cell, structured, text_of
from spscore.data.labels.gold import GoldPolicy, LabelReading, are_withheld
from spscore.data.labels.synonyms import spelling
from spscore.data.list_arrays import list_lengths, row_sums
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.source import row_place
from spscore.data.table import Block
from spscore.errors import InputError, counted, listed, quoted
from spscore.tasks.kinds.entities import NAME_THE_NUMBERS, OUTSIDE, Span, Tag, TagSet, parse_tag
from spscore.tasks.token_classification.words import joined_places

log = logging.getLogger(__name__)

Item = TypeVar("Item")
IGNORED_TAGS = frozenset({"-100", "-100.0"})
"""PyTorch's loss passes over this tag, so training scripts give it to special tokens, later pieces and padding."""
_SPECIAL_TOKEN = re.compile(r"\[(CLS|SEP|PAD)\]|</?s>|<(pad|bos|eos|cls|sep)>|<\|\w+\|>")
_WORD_STARTS = ("▁", "Ġ")
_SHORT_NAMES = {"person": "per", "location": "loc", "organization": "org", "organisation": "org"}
_SHORT_NAMES |= {"miscellaneous": "misc"}


def words_in(cell: object, column: str) -> list[str]:
    """Read a list of words, or one text with spaces between them."""
    if type(cell) is list and set(map(type, cell)) <= {str}:
        return cell
    items = structured(cell, column)
    if isinstance(items, str):
        return items.split()
    if not isinstance(items, list):
        raise RowError(f"the row has no {quoted(column)}." if cell is MISSING else f"{quoted(column)} holds no words.")
    words = [text_of(item, "text", "orth", "form") for item in items]
    if any(isinstance(word, list | Mapping) or cell_text(word) is None for word in words):
        raise RowError(f"{quoted(column)} holds a null, a list or an object where a word should be.")
    return [cell_text(word) or "" for word in words]


def tags_in(cell: object, column: str) -> list[str] | None:
    """Read a list of tags, or one text with spaces or commas between them. Return None if the row is unlabelled."""
    items = cell if type(cell) is list else listed_cell(cell, column)
    if not isinstance(items, list):
        if is_blank(items):
            return None
        # A comma that stands alone is a part of speech.
        text = cell_text(items) or ""
        items = text.split() if "," in text.split() else text.replace(",", " ").split()
    tags = items if set(map(type, items)) <= {str} else [cell_text(item) or "" for item in items]
    return None if are_withheld(tags) or (tags and IGNORED_TAGS.issuperset(tags)) else tags


def judged_positions(tags: Sequence[str] | None) -> list[int] | None:
    """Return the positions whose tag is not -100, or None if that is all of them."""
    if tags is None or IGNORED_TAGS.isdisjoint(tags):
        return None
    return [position for position, tag in enumerate(tags) if tag not in IGNORED_TAGS]


def at_positions(items: list[Item], positions: Sequence[int], tags: int) -> list[Item]:
    """Return the items that go with the judged `positions` among so many `tags`.

    A list may have those items alone, or lack the padding. Any other is left for the check of its length.
    """
    is_aligned = len(items) != len(positions) and positions[-1] < len(items) <= tags
    return [items[position] for position in positions] if is_aligned else items


def whole_words(tokens: list[str], tags: list[str] | None) -> tuple[list[str], list[str] | None]:
    """Return the words and their tags, where the tags were aligned with a tokenizer's tokens by adding -100."""
    if tags is None or (positions := judged_positions(tags)) is None:
        return tokens, tags
    if len(tokens) == len(positions):
        return tokens, [tags[position] for position in positions]
    if not positions[-1] < len(tokens) <= len(tags):
        return tokens, tags
    words, own = list[str](), list[str]()
    marks_starts = any(token.startswith(_WORD_STARTS) for token in tokens)
    for token, tag in zip(tokens, tags, strict=False):
        is_piece = not token.startswith(_WORD_STARTS) if marks_starts else token.startswith("##")
        if tag in IGNORED_TAGS and _SPECIAL_TOKEN.fullmatch(token):
            continue
        if tag in IGNORED_TAGS and is_piece and words:
            words[-1] += token.removeprefix("##")
        else:
            words.append(token)
            own.append(tag)
    return [_spelt_out(word) for word in words] if marks_starts else words, own


def _spelt_out(word: str) -> str:
    """Undo SentencePiece's mark of a space, or a byte-level tokenizer's characters for bytes."""
    if word.startswith("▁"):
        return word[1:]
    decoded = str(decoders.ByteLevel().decode([word])).strip()
    return word if "\ufffd" in decoded else decoded


class GoldTypes:
    """Without `classes`, the file is one to train on, and its own types make the classes."""

    def __init__(
        self, classes: Sequence[str], options: ReadOptions, class_names: Sequence[str], word_by_word: bool
    ) -> None:
        self._classes, self._word_by_word = classes, word_by_word
        self._policy, self._types = GoldPolicy(options, class_names), TagSet.of(classes).types
        self._matched: dict[str, str | None] = {}
        self._first_line: dict[str, int] = {}
        self._counts, self._numbers = Counter[str](), Counter[int]()

    def tag(self, cell: str, count: int = 1) -> Tag:
        """Parse a tag that occurs `count` times. Its type is still the file's."""
        name, key = self._policy.name(cell), spelling(cell)
        is_type = parse_tag(name, self._word_by_word).type == name and not key.isdecimal()
        if self._policy.is_mapped(cell) and not is_type:
            return parse_tag(self._policy.mapped(cell), self._word_by_word)
        if self._word_by_word and name not in self._classes and name.removeprefix("B-") in self._classes:
            return Tag("S", name.removeprefix("B-"))
        if not name.strip():
            raise RowError("a word has no tag.")
        if name != cell or name in self._classes or not key.removeprefix("-").isdecimal():
            return parse_tag(name, self._word_by_word)
        if not self._classes:
            raise RowError(f"the tag {key} is a number that the file gives no name.\n{NAME_THE_NUMBERS}")
        if len(key) > 9 or not 0 <= int(key) < len(self._classes):
            raise RowError(f"the tag {quoted(key)} is not among the model's {len(self._classes)}.\n{NAME_THE_NUMBERS}")
        self._numbers[int(key)] += count
        return parse_tag(self._classes[int(key)], self._word_by_word)

    def matched(self, spans: Sequence[Span], line: int) -> list[Span]:
        """Return a row's entities with the types that they are judged as, less those that --label-map makes O."""
        for *_, kind in spans:
            if kind not in self._matched:
                self._matched[kind], self._first_line[kind] = self._match(kind), line
            self._counts[kind] += 1
        return [(start, end, name) for start, end, kind in spans if (name := self._matched[kind])]

    def is_known(self, kind: str) -> bool:
        return self._policy.mentions(kind) or self._match(kind) in self._types

    def _match(self, kind: str) -> str | None:
        name = self._policy.label_map.get(spelling(kind), kind).strip()
        if name == OUTSIDE and not self._word_by_word:
            return None
        known = self._types or [one for one in self._matched.values() if one]
        if name in known or self._policy.is_out_of_scope(kind):
            return name
        return next((one for one in known if _meaning(one) == _meaning(name)), name)

    def conclude(self, file: str, unit: str) -> LabelReading:
        judged = {kind: name for kind, name in self._matched.items() if name is not None}
        out_of_scope = [kind for kind in judged if self._policy.is_out_of_scope(kind)]
        if not self._classes:
            types = sorted({name for kind, name in judged.items() if kind not in out_of_scope})
            spanning = (OUTSIDE, *(f"{position}-{name}" for name in types for position in "BI"))
            return LabelReading(classes=tuple(types) if self._word_by_word else spanning)
        if unknown := [kind for kind, name in judged.items() if name not in self._types and kind not in out_of_scope]:
            raise InputError(f"{row_place(file, unit, self._first_line[unknown[0]])}: {self._unknown(unknown)}")
        if renamed := [f"{kind}={name}" for kind, name in judged.items() if kind != name]:
            log.info("%s: types %s", file, listed(renamed))
        if beyond := [kind for kind in out_of_scope if judged[kind] not in self._types]:
            log.info(
                "%s: %s gold entities are out of scope, so they count as missed. To ignore them instead, use %s",
                *(file, f"{sum(map(self._counts.__getitem__, beyond)):,}", self._mapping(beyond, OUTSIDE)),
            )
        return LabelReading(by_position=self._by_position(file))

    def _mapping(self, kinds: Sequence[str], target: str) -> str:
        return pairs_flag("--label-map", dict.fromkeys(kinds[:30], target))

    def _unknown(self, kinds: Sequence[str]) -> str:
        if mapped := [kind for kind in kinds if spelling(kind) in self._policy.label_map]:
            targets = listed(quoted(self._matched[kind]) for kind in mapped)
            return f"--label-map gives {targets}, and the model's types are: {listed(self._types)}.\nName one, or O."
        return (
            f"the model has no type {listed(map(quoted, kinds))}. Its types are: {listed(self._types)}.\n"
            f"Map each with {self._mapping(kinds[:1], 'TYPE')}, or ignore such entities with "
            f"{self._mapping(kinds, OUTSIDE)}\nTo count them as missed, use {names_flag('--out-of-scope', kinds[:30])}"
        )

    def _by_position(self, file: str) -> dict[str, str]:
        if not self._numbers:
            return {}
        ((commonest, count),) = self._numbers.most_common(1)
        is_entity = parse_tag(self._classes[commonest]).type is not None
        if is_entity and not self._word_by_word and count > max(50, self._numbers.total() / 2):
            raise InputError(
                f"{file}: most of its tags are {commonest}, which in the model's order is "
                f"{quoted(self._classes[commonest])} and not O.\n{NAME_THE_NUMBERS}"
            )
        read = {self._classes[number]: str(number) for number in sorted(self._numbers)}
        log.info("%s: tag numbers are read in the model's order: %s", file, listed(f"{n}={t}" for t, n in read.items()))
        return read


def _meaning(kind: str) -> str:
    return _SHORT_NAMES.get(spelling(kind), spelling(kind))


def tagged_spans(
    block: Block, words: pa.ListArray, row_tags: Sequence[list[str] | None], types: GoldTypes
) -> list[list[Span] | None]:
    """Return the spans that each row's tags mark, with the file's own types. An unlabelled row gives None.

    A word that is tagged -100 is passed over, so an entity goes on across it.
    """
    counts = list_lengths(words)

    def read(row: tuple[list[str] | None, int]) -> list[str] | None:
        tags = row[0]
        if tags is not None and len(tags) != row[1]:
            raise RowError(f"the row has {counted(row[1], 'word')} and {counted(len(tags), 'tag')}.")
        return tags

    rows = block.convert(read, zip(row_tags, counts.tolist(), strict=True))
    tags, numbers, problems = [Tag(OUTSIDE, None)], dict[str, int](), dict[str, str]()
    for cell, count in Counter(chain.from_iterable(filter(None, rows))).items():
        if cell in IGNORED_TAGS:
            numbers[cell] = -1
            continue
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
    is_judged = sequence >= 0
    spans = tag_set.spans(sequence[is_judged], row_sums(is_judged, counts))
    start, end = (side[is_judged] for side in joined_places(words))
    found: list[list[Span]] = [[] for _ in rows]
    columns = (values.tolist() for values in (spans.row, start[spans.first], end[spans.last], spans.type))
    for number, first, last, kind in zip(*columns, strict=True):
        found[number].append((first, last, tag_set.types[kind]))
    return [None if row is None else marked for row, marked in zip(rows, found, strict=True)]
