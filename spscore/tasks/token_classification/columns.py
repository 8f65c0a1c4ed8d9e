"""Which columns of a file hold the words or the text, and the tags or the spans. A table may have one word per row."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from spscore.data.cells import RowError, cell_text, is_blank
from spscore.data.columns import ID, PAIRS, TEXT, Columns, Ranks, names_in, parsed
from spscore.data.formats.conll import WORDS_COLUMN, is_tag_column
from spscore.data.table import EXAMPLE, BadRow, Block, Record, Records, Table, blocks_of
from spscore.errors import InputError, quoted
from spscore.tasks.token_classification.gold import IGNORED_TAGS, judged_positions, tags_in, words_in
from spscore.tasks.token_classification.spans import holds_spans

log = logging.getLogger(__name__)

ROLES = ("text", "tokens", "tags", "spans", "label", "id")
TOKENS: Ranks = (("tokens", "words"),)
TAGS: Ranks = (("nertags", "nerlabels", "entitytags", "biotags", "iobtags", "goldtags"),)
MAYBE_TAGS: Ranks = (("ner", "tags", "nertag", "wordlabels", "slots"), ("labels", "label", "tag"))
PARTS_OF_SPEECH = ("postags", "upos", "pos", "xpos", "postag")
SPANS: Ranks = (("goldentities", "goldspans"), ("entities", "ents", "spans"))
MAYBE_SPANS: Ranks = (("label", "labels", "annotations", "annotation", "ner"),)
# Some versions of doccano call the text "data".
ONE_TEXT: Ranks = (*TEXT, ("data",))
HEADER_ROLES = ([*names_in(TOKENS), "token", "word"], names_in(TAGS), names_in(ID))
WORD: Ranks = (("tokens", "words"), ("token", "word"))
SENTENCE: Ranks = (
    ("sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentenceno", "sentencenum", "sentencenumber"),
    ("sentence", "sent"),
)
DOCUMENT: Ranks = (("docid", "documentid", "document", "doc"),)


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
            tags += (tag for tag in tags_in(cell, name) or () if tag not in IGNORED_TAGS)
    return tags


def _tags_column(columns: Columns, words: str, fits: Callable[[list[str]], bool]) -> str | None:
    if WORDS_COLUMN in columns.table.columns and "1" in columns.table.columns:
        return _numbered_tags(columns, fits)
    for name in columns.called(PARTS_OF_SPEECH):
        if fits([*columns.table.class_names.get(name, ())] or sampled_tags(columns, name)):
            return name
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
                is_alike = len(tags) == count or judged_positions(tags) is not None
                alike, unlike = alike + is_alike, unlike + (not is_alike)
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


def with_whole_sentences(table: Table, given: Mapping[str, str]) -> tuple[Table, Mapping[str, str]]:
    """Join a table's rows into sentences if each holds one word. Return the table, and the roles of its columns."""
    if table.name == EXAMPLE:
        # `Predictor` owes a decision for each row that it is given.
        return table, given
    columns = Columns(table, given, ROLES)
    words = columns.given.get("tokens") or next(iter(columns.candidates(WORD)), None)
    if words is None or given.get("text") or given.get("spans") or not _has_one_word_per_row(table, words):
        return table, given
    sample = table.sample(table.columns)
    sentence = [name for name in columns.candidates(SENTENCE) if not all(map(is_blank, sample[name]))][:1]
    if not sentence:
        if any(is_tag_column([cell_text(cell) or "" for cell in cells]) for cells in sample.values()):
            raise InputError(
                f"{table.name}: has one word per row, and nothing shows where a sentence ends.\n"
                "Add a column called sentence_id, or put a blank line after each sentence."
            )
        return table, given
    keys = [*sentence, *columns.candidates(DOCUMENT)[:1]]
    log.info("%s: one word per row, joined into sentences by %s", table.name, quoted(keys[0]))

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        return blocks_of(_sentences(table.records(list(dict.fromkeys([*keys, *names]))), keys, names), names)

    # A column of ids numbers the words, and not the sentences.
    return replace(table, blocks=blocks, row_ids=None), {"id": "", **given, "tokens": words}


def _has_one_word_per_row(table: Table, column: str) -> bool:
    cells = [parsed(cell) for cell in table.sample([column])[column] if not is_blank(cell)]
    single = sum(not isinstance(cell, list | Mapping) and len(str(cell).split()) == 1 for cell in cells)
    return single > max(1, 0.9 * len(cells))


def _sentences(rows: Records, keys: Sequence[str], names: Sequence[str]) -> Records:
    """A sentence ends where one of the `keys` changes. A blank key is the same as the one above it."""
    sentence: list[Record | BadRow] = []
    current: dict[str, object] = {}
    for row in rows:
        if isinstance(row, Record):
            stated = current | {key: row.cells[key] for key in keys if not is_blank(row.cells.get(key))}
            if sentence and stated != current:
                yield _joined(sentence, current, names)
                sentence = []
            current = stated
        sentence.append(row)
    if sentence:
        yield _joined(sentence, current, names)


def _joined(rows: Sequence[Record | BadRow], keys: Mapping[str, object], names: Sequence[str]) -> Record | BadRow:
    """Return one row that has the `keys` as they are, and a list in every other column."""
    words = [row for row in rows if isinstance(row, Record)]
    if len(words) < len(rows):
        return next(row for row in rows if isinstance(row, BadRow))
    lists = {name: [word.cells.get(name) for word in words] for name in names}
    return Record(words[0].line, {**lists, **keys}, sum(word.characters for word in words))
