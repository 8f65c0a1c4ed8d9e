"""Rows of one text or two, and a label."""

from collections.abc import Mapping
from itertools import product

from spscore.data.columns import ID, Columns, Ranks, plain
from spscore.data.example import Content
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.labels.synonyms import is_nli, spelling
from spscore.data.options import ReadOptions
from spscore.data.table import Record, Table, cell_text, required_text
from spscore.errors import quoted

PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
    ("s1", "s2"),
    ("q1", "q2"),
    ("text", "textpair"),
    ("text", "text2"),
    ("text", "hypothesis"),
    ("sentence", "sentence2"),
    ("question", "sentence"),
)
TEXT: Ranks = (
    ("text", "sentence"),
    ("review", "reviewtext", "utterance", "tweet", "message", "content", "body", "comment", "document", "input"),
    ("query", "question", "description"),
)
LABEL: Ranks = (
    ("goldlabel",),
    ("label", "labels"),
    ("class", "category", "sentiment", "intent", "target", "gold", "polarity", "isduplicate", "quality"),
    ("labeltext", "labelname"),
)
HEADER_ROLES = (
    [first for first, _ in PAIRS] + [name for rank in TEXT for name in rank],
    [second for _, second in PAIRS if second != "sentence"],
    [name for rank in LABEL for name in rank],
    [name for rank in ID for name in rank],
)


class ClassificationLayout:
    """Without `classes`, the file is one to train on, and its own labels are the classes."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> None:
        columns = Columns(table, options.columns, ("text", "text2", "label", "id"))
        self._file = table.name
        self._texts = _text_columns(columns, needs_pair=is_nli(classes))
        self._label = columns.choose_gold("label", LABEL, self._texts, options.ignore_gold)
        if classes and "label" not in columns.given and not options.label_map and not options.ignore_gold:
            self._label = _names_column(columns, LabelMatcher(classes, options)) or self._label
        names = table.class_names.get(self._label or "", ())
        self._labels = LabelMatcher(classes, options, names) if classes else ClassFinder(options, names)
        texts = dict(zip(("text", "text2"), self._texts, strict=False))
        self.roles = {**texts, "label": self._label, "id": columns.choose_id()}

    def content(self, cells: Mapping[str, object]) -> Content:
        texts = tuple(required_text(cells, column) for column in self._texts)
        label = None if self._label is None else self._labels.match(cell_text(cells.get(self._label)) or "")
        return Content(texts, texts[:1], None if label is None else (label,))

    def conclude(self) -> LabelReading:
        return self._labels.conclude(self._file)


def _names_column(columns: Columns, matcher: LabelMatcher) -> str | None:
    """A column that spells out a numbered label, in the model's own names, and so spares a guess at the numbers."""
    for names, numbers in zip(columns.candidates(LABEL[-1:]), columns.candidates(LABEL[:-1]), strict=False):
        records = (r.cells for r in columns.table.records([names, numbers]) if isinstance(r, Record))
        first = next(records, {})
        if spelling(cell_text(first.get(numbers)) or "").isdecimal() and matcher.knows(
            cell_text(first.get(names)) or ""
        ):
            return names
    return None


def _text_columns(columns: Columns, needs_pair: bool) -> tuple[str, ...]:
    first, second = columns.given.get("text"), columns.given.get("text2")
    if "text2" in columns.given and second is None:
        return (columns.require("text", TEXT),)
    if first and second:
        return first, second
    pairs = _usual_pairs([first] if first else columns.free, [second] if second else columns.free)
    if len(pairs) > 1:
        raise columns.ambiguous("pair of texts", [" + ".join(pair) for pair in pairs], "text=NAME,text2=NAME")
    if pairs:
        return pairs[0]
    if second:
        return columns.require("text", [[name for name, _ in PAIRS], *TEXT]), second
    singles = [first] if first else columns.candidates(TEXT)
    found = singles or columns.candidates([[name for pair in PAIRS for name in pair]])
    if needs_pair or (found and not singles):
        what = f"text that goes with {quoted(found[0])}" if found else "two texts that this model takes"
        raise columns.missing(what, "text=NAME,text2=NAME")
    return (columns.require("text", TEXT),)


def _usual_pairs(firsts: list[str], seconds: list[str]) -> list[tuple[str, str]]:
    def called(columns: list[str], name: str) -> list[str]:
        # Two are enough to show an ambiguity.
        return [column for column in columns if plain(column) == name][:2]

    return [pair for a, b in PAIRS for pair in product(called(firsts, a), called(seconds, b))]
