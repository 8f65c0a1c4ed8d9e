"""Rows of one text or two, and the column that holds their gold label."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product

import pyarrow as pa

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import ID, LABEL, PAIRS, TEXT, Columns, names_in, plain
from spscore.data.dataset import Contents
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.gold import LabelReading, Votes, marks_of, means_unlabelled
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.synonyms import is_nli, whole_number
from spscore.data.list_arrays import single_items, zip_columns
from spscore.data.options import ReadOptions, pairs_flag
from spscore.data.table import Block, Table
from spscore.data.unused_columns import (
    PASSAGES,
    TEXTS,
    gold_candidates,
    unused_texts,
    warn_of_column,
    warn_of_second_gold,
)
from spscore.errors import listed, quoted
from spscore.tasks.classification.annotations import ClassReader, unpack_export, verdict_column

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
MOST_PAIRS = 100_000
# Label Studio's flat exports name the label's column after the project's question.
_LABEL_STUDIO_COLUMNS = {"annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement", "id"}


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
        self._gold = ClassReader(self.table, label, verdict, self._labels, classes, per_annotator) if label else None

    def read(self, block: Block) -> Contents:
        texts = [block.texts(column) for column in self._texts]
        labels = self._gold.read(block, texts) if self._gold else pa.nulls(len(block), pa.string())
        return {
            "texts": zip_columns(texts, len(block)),
            "group": zip_columns(texts[:1], len(block)),
            "gold": single_items(labels),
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


def label_column(
    columns: Columns, texts: Sequence[str], questions: Sequence[str], options: ReadOptions, classes: tuple[str, ...]
) -> str | None:
    """`questions` are the columns of an annotation tool's answers."""
    if options.ignore_gold or "label" in columns.given:
        return None if options.ignore_gold else columns.given["label"]
    # Prodigy's choices stand in for its label column.
    if "accept.label" in questions:
        return "accept.label"
    usual = [name for name in questions if plain(name) in names_in(LABEL)]
    if not questions or len(usual) == 1:
        label = usual[0] if usual else _usual_column(columns, texts, options, classes)
        return label or columns.choose_gold("label", LABEL, texts, ignore=False)
    if own := [name for name in columns.candidates(LABEL) if any(q.endswith(f".{name}") for q in questions)]:
        return own[0]
    if len(questions) > 1:
        raise columns.ambiguous("label", questions)
    return questions[0]


def _usual_column(columns: Columns, texts: Sequence[str], options: ReadOptions, classes: tuple[str, ...]) -> str | None:
    if label := columns.choose("label", LABEL):
        return (_names_column(columns, options, classes) if classes else None) or label
    for name, cells in columns.table.sample(columns.called({"cats"})).items():
        if any((cell_text(cell) or "").startswith("{") for cell in cells):
            return name
    rest = [name for name in columns.free if name not in texts and plain(name) not in _LABEL_STUDIO_COLUMNS]
    if len(rest) == 1 and len(columns.called({"annotationid", "leadtime"})) == 2:
        knows = LabelMatcher(classes, options).is_named
        if not classes or any(knows(label) for label in every_label(columns.table, rest[0])):
            return rest[0]
    return None


def _names_column(columns: Columns, options: ReadOptions, classes: tuple[str, ...]) -> str | None:
    """Return a column that spells out a numbered label in the model's names, so that the numbers need no guess."""
    if any(whole_number(label) is not None for label in options.label_map):
        return None
    knows = LabelMatcher(classes, options).is_named
    for names, numbers in zip(columns.candidates(LABEL[-1:]), columns.candidates(LABEL[:-1]), strict=False):
        pairs = _label_pairs(columns.table, numbers, names)
        if all(whole_number(number) is not None for number, _ in pairs) and any(knows(name) for _, name in pairs):
            return names
    return None


def warn_of_disagreement(
    columns: Columns, label: str, others: Collection[str], class_of: Callable[[str], str | None]
) -> None:
    """Name each unused column that holds classes too, and gives some row another one than `label` does."""
    for other in others:
        pairs = _label_pairs(columns.table, label, other)
        classes = {pair: (class_of(pair[0]), class_of(pair[1])) for pair in pairs}
        comparable = Counter({pair: pairs[pair] for pair, (_, second) in classes.items() if second})
        # Numbers that stand for the names one to one are the same labels, whatever their order.
        is_numbering = all(whole_number(b) is not None and whole_number(a) is None for a, b in pairs) and (
            len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
        )
        differing = sum(count for pair, count in comparable.items() if len(set(classes[pair])) > 1)
        if differing and 2 * comparable.total() > pairs.total() and not is_numbering:
            warn_of_second_gold(columns.table, label, other, differing)


def every_label(table: Table, column: str) -> list[str]:
    """Return the different labels in a column, however its cells hold them."""
    return list(dict.fromkeys(label for (cell,) in _cells(table, [column]) for label in _labels_in(cell)))


def _label_pairs(table: Table, first: str, second: str) -> Counter[tuple[str, str]]:
    """Count the pairs of labels in the rows where each column has one."""
    pairs = Counter[tuple[str, str]]()
    for cells in _cells(table, [first, second]):
        a, b = (set(_labels_in(cell)) for cell in cells)
        if len(a) == len(b) == 1:
            pairs[a.pop(), b.pop()] += 1
        if len(pairs) > MOST_PAIRS:
            break
    return Counter({pair: count for pair, count in pairs.items() if not any(map(means_unlabelled, pair))})


def _labels_in(cell: object) -> Sequence[str]:
    text = cell_text(cell) or ""
    if not text.startswith(("[", "{")):
        return [text]
    try:
        return [label for vote in (cell if isinstance(cell, Votes) else [cell]) for label in marks_of(vote).chosen]
    except RowError:
        return []


def _cells(table: Table, columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
    for block in table.survey(columns):
        yield from zip(*map(block.cells, columns), strict=True)
