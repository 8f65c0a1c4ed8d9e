"""Rows of one text or two, and a label."""

from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa

from spscore.data.block import Block
from spscore.data.columns import ID, LABEL, PAIRS, TEXT, Columns, names_in, plain
from spscore.data.hints import pairs_flag
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.labels.synonyms import is_nli
from spscore.data.layout import Contents
from spscore.data.list_arrays import lists_of, zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.data.unused_columns import PASSAGES, TEXTS, gold_candidates, unused_texts, warn_of_column
from spscore.errors import listed, quoted
from spscore.tasks.classification.exports import unpack_export
from spscore.tasks.classification.gold import GoldReader
from spscore.tasks.classification.label_columns import every_label, label_column, warn_of_disagreement
from spscore.tasks.classification.verdicts import verdict_column

ANNOTATOR = frozenset({"annotator", "annotatorid", "annotationid", "sessionid", "workerid", "inputhash"})
"""Columns that mark a file with one row per annotation."""
HEADER_ROLES = (
    [first for first, _ in PAIRS] + names_in(TEXT),
    [second for _, second in PAIRS if second != "sentence"],
    names_in(LABEL),
    names_in(ID),
)
# Some versions of doccano call the text "data", and Jigsaw's sets "comment_text".
_SINGLE_TEXT = (*TEXT, ("data",), ("commenttext",))


class ClassificationLayout:
    """Without `classes`, the file is one to train on, and its own labels are the classes."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> None:
        self.table, questions = unpack_export(table)
        self._columns = columns = Columns(self.table, options.columns, ("text", "text2", "label", "verdict", "id"))
        self._texts = text_columns(columns, needs_pair=is_nli(classes))
        label = label_column(columns, self._texts, questions, options, classes)
        self.roles = dict(zip(("text", "text2"), self._texts, strict=False)) | {"label": label}
        used = {*self.roles.values(), columns.choose_id()}
        verdict = verdict_column(columns, used) if label else None
        self.roles |= {"verdict": verdict, "id": columns.choose_id()}
        warn_of_unused_texts(columns, self._texts, {*used, *questions, *options.keep})
        self._other_labels = [] if "label" in columns.given or verdict else gold_candidates(columns, used)
        names, all_labels = table.class_names.get(label or "", ()), partial(every_label, self.table, label or "")
        self._labels = LabelMatcher(classes, options, names, all_labels) if classes else ClassFinder(options, names)
        per_annotator = bool(columns.called(ANNOTATOR))
        self._gold = GoldReader(self.table, label, verdict, self._labels, classes, per_annotator) if label else None

    def read(self, block: Block) -> Contents:
        texts = [block.texts(column) for column in self._texts]
        labels = self._gold.read(block, texts) if self._gold else pa.nulls(len(block), pa.string())
        unlabelled = np.asarray(labels.is_null())
        return {
            "texts": zip_columns(texts, len(block)),
            "group": zip_columns(texts[:1], len(block)),
            "gold": lists_of(labels.drop_null(), ~unlabelled, unlabelled),
        }

    def conclude(self) -> LabelReading:
        if self._gold is None:
            return LabelReading()
        warn_of_disagreement(self._columns, self.roles["label"] or "", self._other_labels, self._labels.class_of)
        return self._gold.conclude()


def warn_of_unused_texts(columns: Columns, texts: tuple[str, ...], used: set[str | None]) -> None:
    if "text2" in columns.given:
        return None
    is_single = len(texts) == 1
    if not (unused := unused_texts(columns, texts, used, TEXTS if is_single else PASSAGES, any_long=is_single)):
        return None
    problem = (
        f"the model is given {' and '.join(map(quoted, texts))}, and not the text in {listed(map(quoted, unused))}."
    )
    if not is_single:
        return warn_of_column(columns.table, f"{problem}\nChoose the two texts with --columns text=NAME,text2=NAME.")
    # A title comes before its body, and a premise before its hypothesis.
    comes_first = plain(unused[0]) in ("title", "headline", "subject", "premise") and "text" not in columns.given
    pair = dict(zip(("text2", "text") if comes_first else ("text", "text2"), (texts[0], unused[0]), strict=True))
    return warn_of_column(
        columns.table,
        f"{problem}\nIf it was trained on pairs, use {pairs_flag('--columns', dict(sorted(pair.items())))}\n"
        "If it takes one text, say so with --columns text2=",
    )


def text_columns(columns: Columns, needs_pair: bool) -> tuple[str, ...]:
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
    singles = [first] if first else columns.candidates(_SINGLE_TEXT)
    found = singles or columns.candidates([names_in(PAIRS)])
    if needs_pair or (found and not singles):
        what = f"text that goes with {quoted(found[0])}" if found else "two texts that this model takes"
        raise columns.missing(what, "text=NAME,text2=NAME")
    return (columns.require("text", _SINGLE_TEXT),)


def _usual_pairs(firsts: list[str], seconds: list[str]) -> list[tuple[str, str]]:
    def called(columns: list[str], name: str) -> list[str]:
        # Two are enough to show an ambiguity.
        return [column for column in columns if names[column] == name][:2]

    names = {column: plain(column) for column in (*firsts, *seconds)}
    return [pair for a, b in PAIRS for pair in product(called(firsts, a), called(seconds, b))]
