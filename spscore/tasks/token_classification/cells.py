"""The cells of a tagging file: lists of words, lists of tags, and character spans as annotation tools write them."""

import re
from collections.abc import Mapping

from spscore.data.cells import MISSING, RowError, cell_text, is_blank
from spscore.data.lists import listed_cell, parsed_text, structured, text_of
from spscore.errors import quoted
from spscore.tasks.token_classification.entities import Span

_STARTS = ("start", "start_offset", "start_char", "begin", "startOffset")
_ENDS = ("end", "end_offset", "end_char", "endOffset")
_TYPES = ("label", "type", "entity_group", "entity_type", "labels", "tag", "entity", "label_")
_WITHHELD = frozenset({"", "_", "-", "-1", "?"})
"""What a test set has in place of every tag."""
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")
SPAN_FORMS = 'Write each as [start, end, "TYPE"], or as an object with start, end and label.'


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
    return None if tags and _WITHHELD.issuperset(tags) else tags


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
