"""Rows of one text or two, and a label."""

from collections.abc import Mapping

from spscore.data.columns import ID, Columns, Ranks, plain
from spscore.data.example import Content
from spscore.data.labels import LabelMatcher, LabelReading
from spscore.data.options import ReadOptions
from spscore.data.synonyms import is_nli
from spscore.data.table import Table, cell_text, required_text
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
    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> None:
        columns = Columns(table, options.columns, ("text", "text2", "label", "id"))
        self._file = table.name
        self._texts = _text_columns(columns, needs_pair=is_nli(classes))
        self._label = columns.choose_gold("label", LABEL, self._texts, options.ignore_gold)
        self._labels = LabelMatcher(classes, options, table.class_names.get(self._label or "", ()))
        texts = dict(zip(("text", "text2"), self._texts, strict=False))
        self.roles = {**texts, "label": self._label, "id": columns.choose_id()}

    def content(self, cells: Mapping[str, object]) -> Content:
        texts = tuple(required_text(cells, column) for column in self._texts)
        label = None if self._label is None else self._labels.match(cell_text(cells.get(self._label)) or "")
        return Content(texts, texts[:1], None if label is None else (label,))

    def conclude(self) -> LabelReading:
        return self._labels.conclude(self._file)


def _text_columns(columns: Columns, needs_pair: bool) -> tuple[str, ...]:
    first, second = columns.given.get("text"), columns.given.get("text2")
    if first and (second or "text2" in columns.given):
        return (first, second) if second else (first,)
    pairs = [
        (a, b)
        for a in ([first] if first else columns.free)
        if any(plain(a) == name for name, _ in PAIRS)
        for b in ([second] if second else columns.free)
        if (plain(a), plain(b)) in PAIRS
    ]
    if "text2" in columns.given and not second:
        pairs = []
    if len(pairs) > 1:
        raise columns.ambiguous("pair of texts", [" + ".join(pair) for pair in pairs], "text=NAME,text2=NAME")
    if pairs:
        return pairs[0]
    if second:
        return columns.choose("text", [[name for name, _ in PAIRS]]) or columns.require("text", TEXT), second
    halves = columns.candidates([{name for pair in PAIRS for name in pair}.difference(*TEXT)])
    if "text2" not in columns.given and (needs_pair or (halves and not first and not columns.candidates(TEXT))):
        found = first or next(iter(halves + columns.candidates(TEXT)), None)
        what = f"text that goes with {quoted(found)}" if found else "two texts that this model takes"
        raise columns.missing(what, "text=NAME,text2=NAME")
    return (columns.require("text", TEXT),)
