"""Which columns of a file hold the words or the text, and the tags or the spans."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from spscore.data.cells import RowError
from spscore.data.columns import ID, PAIRS, TEXT, Columns, Ranks, names_in
from spscore.data.fields import parsed
from spscore.data.formats.conll import WORDS_COLUMN, is_tag_column
from spscore.errors import InputError
from spscore.tasks.token_classification.cells import holds_spans, tags_in, words_in

ROLES = ("text", "tokens", "tags", "spans", "label", "id")
TOKENS: Ranks = (("tokens", "words"),)
TAGS: Ranks = (("nertags", "nerlabels", "entitytags", "biotags", "iobtags", "goldtags"),)
MAYBE_TAGS: Ranks = (("ner", "tags", "nertag", "wordlabels", "slots"), ("labels", "label", "tag"))
SPANS: Ranks = (("goldentities", "goldspans"), ("entities", "ents", "spans"))
MAYBE_SPANS: Ranks = (("label", "labels", "annotations", "annotation", "ner"),)
# Some versions of doccano call the text "data".
ONE_TEXT: Ranks = (*TEXT, ("data",))
HEADER_ROLES = ([*names_in(TOKENS), "token", "word"], names_in(TAGS), names_in(ID))


def is_tagging_file(columns: Columns) -> bool:
    """A file that a classifier could read is not one, even if it has words or entities besides."""
    if columns.has(TOKENS) and not columns.has([*TEXT, [first for first, _ in PAIRS]]):
        return True
    return any(_has_spans(columns, name) for name in columns.called(("label", "labels")))


def choose_columns(columns: Columns, fits: Callable[[list[str]], bool]) -> dict[str, str | None]:
    """Return the columns for "tokens" and "tags", or else for "text" and "spans".

    `fits` says whether some tags are the model's, which tells a CoNLL file's entities from its chunks.
    """
    given = dict(columns.given)
    if "label" in given:
        label = given.pop("label")
        given |= {"spans" if _has_spans(columns, label) else "tags": label} if label else {"tags": None, "spans": None}
    if given.get("tags") and given.get("spans"):
        raise InputError("--columns: name the tags or the spans, not both.")
    text = given["text"] if "text" in given else next(iter(columns.candidates(ONE_TEXT)), None)
    tokens = None if given.get("text") and "tokens" not in given else columns.choose("tokens", TOKENS)
    words = tokens or text
    if words is None:
        raise columns.missing("words or the text", "tokens=NAME or --columns text=NAME")
    if not given.get("spans"):
        tags = given["tags"] if "tags" in given else _tags_column(columns, words, fits)
        is_split = given.get("tokens") or not text or all(isinstance(c, list) for c in _sample(columns, text))
        if tags or is_split:
            return {"tokens": words, "tags": tags}
    text = columns.require("text", ONE_TEXT)
    return {"text": text, "spans": given["spans"] if "spans" in given else _spans_column(columns)}


def _sample(columns: Columns, name: str) -> list[object]:
    return list(map(parsed, columns.table.sample([name])[name]))


def _has_spans(columns: Columns, name: str) -> bool:
    return any(map(holds_spans, columns.table.sample([name])[name]))


def sampled_tags(columns: Columns, name: str) -> list[str]:
    tags: list[str] = []
    for cell in columns.table.sample([name])[name]:
        with suppress(RowError):
            tags += tags_in(cell, name) or ()
    return tags


def _tags_column(columns: Columns, words: str, fits: Callable[[list[str]], bool]) -> str | None:
    if WORDS_COLUMN in columns.table.columns and "1" in columns.table.columns:
        return _numbered_tags(columns, fits)
    if named := columns.choose("tags", TAGS):
        return named
    for rank in MAYBE_TAGS:
        if found := [name for name in columns.called(rank) if _has_a_tag_per_word(columns, words, name)]:
            return _only(columns, "tags", found)
    return None


def _numbered_tags(columns: Columns, fits: Callable[[list[str]], bool]) -> str | None:
    """Choose among a CoNLL file's columns: the one with the model's tags, or else the last that holds any."""
    tags = {name: sampled_tags(columns, name) for name in columns.free if name.isdecimal()}
    if not is_tag_column(tags.get("1", [])):
        tags.pop("1", None)
    if fitting := [name for name in tags if fits(tags[name])]:
        return _only(columns, "tags", fitting)
    return next((name for name in reversed(tags) if is_tag_column(tags[name])), None)


def _has_a_tag_per_word(columns: Columns, words: str, name: str) -> bool:
    """A column of labels may instead hold each text's class, its topics or its spans."""
    sample, alike, unlike = columns.table.sample([words, name]), 0, 0
    for text, cell in zip(sample[words], sample[name], strict=True):
        with suppress(RowError):
            if (tags := tags_in(cell, name)) and (count := len(words_in(text, words))) > 1:
                alike, unlike = alike + (len(tags) == count), unlike + (len(tags) != count)
    return (alike >= unlike and alike > 0) and not _has_spans(columns, name)


def _spans_column(columns: Columns) -> str | None:
    for rank in (SPANS[0], [*SPANS[1], *MAYBE_SPANS[0]]):
        if found := [name for name in columns.called(rank) if _has_spans(columns, name)]:
            return _only(columns, "spans", found)
    empty = (name for name in columns.candidates(MAYBE_SPANS) if all(cell == [] for cell in _sample(columns, name)))
    return columns.choose("spans", SPANS) or next(empty, None)


def _only(columns: Columns, role: str, found: Sequence[str]) -> str:
    if len(found) > 1:
        raise columns.ambiguous(role, found)
    return found[0]
