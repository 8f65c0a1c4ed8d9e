"""A tagging file's words, tags and character spans, and their types matched to a model's."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from spscore.data.cells import MISSING, RowError, cell_text, is_blank, listed_cell, parsed_text, structured, text_of
from spscore.data.labels.gold import GoldPolicy, LabelReading, are_withheld
from spscore.data.labels.synonyms import spelling
from spscore.data.list_arrays import list_lengths
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.table import Block
from spscore.errors import InputError, counted, listed, quoted
from spscore.tasks.kinds.entities import NAME_THE_NUMBERS, OUTSIDE, Span, Tag, TagSet, parse_tag
from spscore.tasks.token_classification.words import joined_places

log = logging.getLogger(__name__)

_STARTS = ("start", "start_offset", "start_char", "begin", "startOffset")
_ENDS = ("end", "end_offset", "end_char", "endOffset")
_TYPES = ("label", "type", "entity_group", "entity_type", "labels", "tag", "entity", "label_")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")
SPAN_FORMS = 'Write each as [start, end, "TYPE"], or as an object with start, end and label.'
_SHORT_NAMES = {"person": "per", "location": "loc", "organization": "org", "organisation": "org"}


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
    return None if are_withheld(tags) else tags


def span_items(cell: object, column: str) -> list[object] | None:
    """Return a cell's spans as they are written, or None if the row is unlabelled."""
    items = parsed_text(cell, column) if isinstance(cell, str) else structured(cell, column)
    if isinstance(items, Mapping):
        # spaCy names its list, and `datasets` turns a list of objects into an object of lists.
        if isinstance(starts := _field(items, _STARTS), list):
            lists = {key: values for key, values in items.items() if isinstance(values, list)}
            if any(len(values) != len(starts) for values in lists.values()):
                raise RowError(f"{quoted(column)} holds lists of different lengths.")
            return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
        items = structured(text_of(items, "entities", "ents", "spans", "sc"), column)
    if is_blank(items):
        return None
    if not isinstance(items, list):
        raise RowError(f"{quoted(column)} holds {quoted(cell_text(items))} where a list of entities should be.")
    if items and all(isinstance(item, Mapping) and "result" in item for item in items):
        return _label_studio_spans(items)
    return items


def span_of(item: object, text: str | None, column: str) -> Span:
    """Read one span of `text`, less any space at its edges."""
    item, stated = structured(item, column), None
    if isinstance(item, Mapping):
        stated = item.get("text")
        item = [_field(item, names) for names in (_STARTS, _ENDS, _TYPES)]
    start, end, kind = item[:3] if isinstance(item, list) and len(item) >= 3 else (None, None, None)
    first, last = (_WHOLE_NUMBER.fullmatch(cell_text(side) or "") for side in (start, end))
    kind = kind[0] if isinstance(kind, list) and len(kind) == 1 else kind
    if not first or not last or is_blank(kind) or isinstance(kind, list | Mapping):
        raise RowError(f"{quoted(column)} holds an entity without a start, an end and one type.\n{SPAN_FORMS}")
    start, end = int(first[1]), int(last[1])
    if text is None:
        return start, end, (cell_text(kind) or "").strip()
    cut = text[start:end]
    if end > len(text) or not cut.strip():
        raise RowError(f"the entity from {start} to {end} marks no part of a text of {len(text):,} characters.")
    if isinstance(stated, str) and stated.split() != cut.split():
        raise RowError(
            f"the entity {quoted(stated)} is said to be from {start} to {end}, where the text has {quoted(cut)}.\n"
            "Count characters from 0, an emoji as one, and let an entity end just after its last."
        )
    return end - len(cut.lstrip()), start + len(cut.rstrip()), (cell_text(kind) or "").strip()


def holds_spans(cell: object) -> bool:
    try:
        first = structured(next(iter(span_items(cell, "") or ()), None), "")
    except RowError:
        return False
    if isinstance(first, Mapping):
        return _field(first, _STARTS) is not None
    return isinstance(first, list) and len(first) >= 3 and bool(_WHOLE_NUMBER.fullmatch(cell_text(first[0]) or ""))


def _field(item: Mapping[str, object], names: tuple[str, ...]) -> object:
    return next((item[name] for name in names if item.get(name) is not None), None)


def _label_studio_spans(annotations: list[Mapping[str, object]]) -> list[object] | None:
    """The ground truth outranks other annotations. A text whose annotators disagree is unlabelled."""
    done = [one for one in annotations if not one.get("was_cancelled")]
    found: dict[str, list[object]] = {}
    for annotation in [one for one in done if one.get("ground_truth")] or done:
        results = annotation["result"] if isinstance(annotation["result"], list) else []
        values = (text_of(result, "value") for result in results)
        marked = [value for value in values if isinstance(value, Mapping) and "labels" in value]
        found[str(sorted(str([one.get(key) for key in ("start", "end", "labels")]) for one in marked))] = [*marked]
    return next(iter(found.values())) if len(found) == 1 else None


_SHORT_NAMES |= {"miscellaneous": "misc"}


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
            raise InputError(f"{file}, {unit} {self._first_line[unknown[0]]}: {self._unknown(unknown)}")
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
