"""The forms in which a file writes character spans."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from spscore.data.cells import RowError, cell_text, is_blank, parsed_text, structured, text_of
from spscore.data.offsets import CountedText, Marked, Offsets, column_offsets
from spscore.data.table import Table
from spscore.errors import quoted
from spscore.tasks.kinds.entities import Span

_STARTS = ("start", "start_offset", "start_char", "begin", "startOffset", "start_idx", "start_pos", "BeginOffset")
_ENDS = ("end", "end_offset", "end_char", "endOffset", "end_idx", "end_pos", "EndOffset")
_PAIRS = ("span", "offsets", "offset", "position", "range", "char_span")
_TYPES = ("label", "type", "entity_group", "entity_type", "labels", "tag", "category", "Type", "entity", "label_")
_NAMES = (
    *("word", "name", "surface", "surface_form", "mention", "entity_text", "span_text", "Text", "value", "string"),
    *("phrase", "quote", "content", "token", "entity", "span"),
)
"""The fields besides `text` that may hold a span's characters."""
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")
SPAN_FORMS = 'Write each as [start, end, "TYPE"], or as an object with start, end and label.'


def span_items(cell: object, column: str) -> list[object] | None:
    """Return a cell's spans as they are written, or None if the row is unlabelled."""
    items = parsed_text(cell, column) if isinstance(cell, str) else structured(cell, column)
    if isinstance(items, Mapping):
        # spaCy names its list.
        items = structured(text_of(items, "entities", "ents", "spans", "sc"), column)
    if isinstance(items, Mapping):
        items = _listed(items, column)
    if is_blank(items):
        return None
    if not isinstance(items, list):
        raise RowError(f"{quoted(column)} holds {quoted(cell_text(items))} where a list of entities should be.")
    if items and all(isinstance(item, Mapping) and "result" in item for item in items):
        return _label_studio_spans(items)
    return items


def _listed(items: Mapping[str, object], column: str) -> object:
    """Return the spans of an object that has a list for each field, as `datasets` makes one, or one for each type."""
    values = {key: structured(value, column) for key, value in items.items() if value is not None}
    lists = {key: value for key, value in values.items() if isinstance(value, list)}
    if _key(lists, _STARTS) or (_key(lists, _PAIRS) and _key(lists, _TYPES)):
        if len(set(map(len, lists.values()))) > 1:
            raise RowError(f"{quoted(column)} holds lists of different lengths.")
        return [dict(zip(lists, fields, strict=True)) for fields in zip(*lists.values(), strict=True)]
    if not all(isinstance(value, list | Mapping) for value in values.values()):
        return items
    return [span for kind, group in values.items() for span in _of_type(kind, group, column)]


def _of_type(kind: str, group: object, column: str, text: str | None = None) -> Iterator[object]:
    group = structured(group, column)
    if isinstance(group, Mapping) and not _is_pair(_ends_of(group)):
        # CLUENER groups a type's spans by their text.
        for name, places in group.items():
            yield from _of_type(kind, [] if places is None else places, column, str(name))
        return
    for item in group if isinstance(group, list) and not _is_pair(group) else [group]:
        item = structured(item, column)
        yield {**item, "label": kind} if isinstance(item, Mapping) else {"span": item, "label": kind, "text": text}


def marked_span(item: object, column: str) -> Marked:
    item = structured(item, column)
    ends, text, names = _ends_of(item), None, list[object]()
    if isinstance(item, Mapping):
        key = _key(item, _TYPES)
        kind, text = structured(item.get(key), column), item.get("text")
        names = [item[name] for name in _NAMES if name in item and name != key]
    else:
        rest = [one for one in item if not _is_pair(one) and _number(one) is None] if isinstance(item, list) else []
        is_usual = isinstance(item, list) and len(item) > 2 and _is_pair(item[:2])
        kind, *names = (item[2:] if isinstance(item, list) and is_usual else rest) or [None]
    kind = kind[0] if isinstance(kind, list) and len(kind) == 1 else kind
    start, end = map(_number, ends) if isinstance(ends, list) and len(ends) == 2 else (None, None)
    if start is None or end is None or is_blank(kind) or isinstance(kind, list | Mapping):
        raise RowError(f"{quoted(column)} holds an entity without a start, an end and one type.\n{SPAN_FORMS}")
    kind = (cell_text(kind) or "").strip()
    stated = tuple(name for name in names if isinstance(name, str) and name != kind)
    return Marked(start, end, kind, text if isinstance(text, str) else None, stated)


def _ends_of(item: object) -> object:
    """Return what a span has for its start and its end, which is a list of two numbers if it is well formed."""
    if isinstance(item, Mapping):
        if start := _key(item, _STARTS):
            return [item[start], item.get(_key(item, _ENDS))]
        pair = structured(item.get(_key(item, _PAIRS)), "")
        # BigBio has a list of pairs, since a span may have gaps.
        pair = structured(pair[0], "") if isinstance(pair, list) and len(pair) == 1 else pair
        return _ends_of(pair) if isinstance(pair, Mapping) else pair
    if not isinstance(item, list):
        return None
    return next((structured(one, "") for one in (item[:2], *item[:2], item[1:3]) if _is_pair(one)), None)


def _is_pair(item: object) -> bool:
    item = item if isinstance(item, str) else structured(item, "")
    return isinstance(item, list) and len(item) == 2 and _number(item[0]) is not None and _number(item[1]) is not None


def _number(cell: object) -> int | None:
    match = None if isinstance(cell, list | Mapping) else _WHOLE_NUMBER.fullmatch(cell_text(cell) or "")
    return int(match[1]) if match else None


def _key(item: Mapping[str, object], names: tuple[str, ...]) -> str:
    """Return the first of `names` that has a value, or an empty text."""
    return next((name for name in names if item.get(name) is not None), "")


def holds_spans(cell: object) -> bool:
    try:
        first = structured(next(iter(span_items(cell, "") or ()), None), "")
        if isinstance(first, Mapping):
            return bool(_key(first, _STARTS)) or _is_pair(_ends_of(first))
        # Two numbers alone are no span, and neither are two such pairs.
        return isinstance(first, list) and not _is_pair(first) and bool(marked_span(first, ""))
    except RowError:
        return False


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


class SpanColumn:
    """Reads a column's spans in code points. Without the column of `texts`, they stay as the file counts them."""

    def __init__(
        self, table: Table, column: str, texts: str | None, given: str | None, are_predicted: bool = False
    ) -> None:
        self._column, self._offsets = column, Offsets()
        if texts:
            where = f"{table.name}, column {quoted(column)}"
            self._offsets = column_offsets(where, self._survey(table, texts), given, are_predicted)

    def spans(self, items: list[object], text: str | None) -> list[Span]:
        marked = [marked_span(item, self._column) for item in items]
        if text is None:
            return [(span.start, span.end, span.type) for span in marked]
        counted = CountedText(text)
        return [(*self._offsets.place(span, counted), span.type) for span in marked]

    def _survey(self, table: Table, texts: str) -> Iterator[tuple[str, list[Marked]]]:
        for block in table.survey([texts, self._column]):
            for text, cell in zip(block.cells(texts), block.cells(self._column), strict=True):
                # A faulty row is reported when it is read for its spans.
                with suppress(RowError):
                    items = span_items(cell, self._column) or ()
                    yield cell_text(text) or "", [marked_span(item, self._column) for item in items]
