"""Rows of one text or two, and a label."""

from itertools import product

import numpy as np
import pyarrow as pa

from spscore.data.block import Block
from spscore.data.cells import cell_text
from spscore.data.columns import ID, LABEL, PAIRS, TEXT, Columns, names_in, plain
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.labels.synonyms import is_nli, spelling
from spscore.data.layout import Contents
from spscore.data.list_arrays import lists_of, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import quoted

HEADER_ROLES = (
    [first for first, _ in PAIRS] + names_in(TEXT),
    [second for _, second in PAIRS if second != "sentence"],
    names_in(LABEL),
    names_in(ID),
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

    def read(self, block: Block) -> Contents:
        texts, labels = [block.texts(column) for column in self._texts], pa.nulls(len(block), pa.string())
        if self._label is not None:
            matched = block.convert(lambda cell: self._labels.match(cell_text(cell) or ""), block.cells(self._label))
            labels = block.array(matched, pa.string())
        unlabelled = np.asarray(labels.is_null())
        return {
            "texts": zip_columns(texts, len(block)),
            "group": zip_columns(texts[:1], len(block)),
            "gold": lists_of(labels.drop_null(), ~unlabelled, unlabelled),
        }

    def conclude(self) -> LabelReading:
        return self._labels.conclude(self._file)


def _names_column(columns: Columns, matcher: LabelMatcher) -> str | None:
    """Return a column that spells out a numbered label in the model's names, so that the numbers need no guess."""
    for names, numbers in zip(columns.candidates(LABEL[-1:]), columns.candidates(LABEL[:-1]), strict=False):
        first = next(columns.table.rows([names, numbers]), {})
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
    found = singles or columns.candidates([names_in(PAIRS)])
    if needs_pair or (found and not singles):
        what = f"text that goes with {quoted(found[0])}" if found else "two texts that this model takes"
        raise columns.missing(what, "text=NAME,text2=NAME")
    return (columns.require("text", TEXT),)


def _usual_pairs(firsts: list[str], seconds: list[str]) -> list[tuple[str, str]]:
    def called(columns: list[str], name: str) -> list[str]:
        # Two are enough to show an ambiguity.
        return [column for column in columns if plain(column) == name][:2]

    return [pair for a, b in PAIRS for pair in product(called(firsts, a), called(seconds, b))]
