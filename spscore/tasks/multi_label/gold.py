"""A row's gold labels: in one cell as a list, a separated string or a vector, or in one column of 0 and 1 for each."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.cells import MISSING, RowError, cell_text, is_blank, listed_cell
from spscore.data.columns import Columns
from spscore.data.example import TEXTS
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.gold import (
    EMPTY_LIST,
    EXPORT_AS_MULTI_LABEL,
    NOTHING,
    Gold,
    GoldPolicy,
    LabelReading,
    Votes,
    marks_of,
    means_unlabelled,
    without_blank,
)
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.synonyms import meaning, whole_number
from spscore.data.list_arrays import lists_of
from spscore.data.options import ReadOptions, pairs_flag
from spscore.data.source import row_place
from spscore.data.table import Block, Table, warn_of_rows
from spscore.errors import InputError, listed, quoted
from spscore.tasks.classification.annotations import DISAGREE

SEPARATORS = (r"\|", ";", "[\n\t]", ",", r"(?<=\w)#(?=\w)")
"""In the order that they are tried, since a name may hold a later one, as in "Arts, Culture; Sport"."""
_BETWEEN_KNOWN_LABELS = (r"\s", r"\+", "/", "&")
_NUMBERS = re.compile(r"[0-9]+(?:\.0*)?(?:[\s,;|]+[0-9]+(?:\.0*)?)+")
_COLLECTION = re.compile(r"""\{([^:]*)\}|\((.*)\)|set\(()\)""", re.DOTALL)

_READ_AS_EMPTY = "read as having no label, since the cell is empty (if that means unlabelled, use --label-map =-)"
_READ_AS_UNLABELLED = "left unlabelled, since the cell is empty (if no label applies there, use --label-map '=[]')"
NO, YES, BLANK, UNKNOWN, OTHER = range(5)
_MARKS = {"0": NO, "n": NO, "1": YES, "y": YES, "x": YES, "": BLANK}
_PREFIX = re.compile(r"(?:labels?|is|has|tag)[_ .:-](.+)", re.IGNORECASE)
_PARTLY = "left unlabelled, since some of the labels' cells are empty or mean unlabelled"
_NONE_TICKED = "read as having no label, since none is ticked (if that means unlabelled, use --label-map =-)"


class LabelLists:
    """Reads one column of label sets. Without `classes`, the file is one to train on."""

    def __init__(self, table: Table, column: str, options: ReadOptions, classes: tuple[str, ...]) -> None:
        self._table, self._column, self._classes = table, column, classes
        self._policy, options = GoldPolicy(options), without_blank(options)
        names = table.class_names.get(column, ())
        self._labels = LabelMatcher(classes, options, names, self._all) if classes else ClassFinder(options, names)
        sample = [cell for cell in table.sample([column])[column] if not is_blank(cell)]
        self._is_filled = bool(sample)
        self._is_separated = self._is_filled and not any(isinstance(_unpacked(cell), list | Mapping) for cell in sample)
        self._separator = None if classes else self._usual_separator()
        self._vector_length = self._length_of_vectors(sample)
        if not classes:
            # A class keeps its position even if no row has it.
            for position in range(self._vector_length or 0):
                self._labels.match(str(position))
        self._of_text = lru_cache(maxsize=65536)(self._gold_of)
        self._lines: dict[str, list[int]] = {what: [] for what in (_READ_AS_EMPTY, _READ_AS_UNLABELLED, DISAGREE)}

    @property
    def roles(self) -> dict[str, str]:
        return {"label": self._column}

    def read(self, block: Block) -> pa.ListArray:
        rows = zip(block.lines.tolist(), block.cells(self._column), strict=True)
        return block.array(block.convert(self._gold, rows), TEXTS)

    def conclude(self) -> LabelReading:
        for what, lines in self._lines.items():
            warn_of_rows(self._table, lines, what)
        return replace(self._labels.conclude(self._table.name), merged_classes=())

    def _gold(self, row: tuple[int, object]) -> Gold:
        line, cell = row
        if isinstance(cell, Votes):
            votes = set(map(self._gold_of, cell)) - {None}
            if len(votes) > 1:
                self._lines[DISAGREE].append(line)
            return votes.pop() if len(votes) == 1 else None
        if is_blank(cell):
            return self._gold_of_blank(line, cell)
        return self._of_text(cell) if isinstance(cell, str) else self._gold_of(cell)

    def _gold_of_blank(self, line: int, cell: object) -> Gold:
        """Joining no labels gives an empty text. Among lists, which can be empty, a blank is a missing value."""
        if self._policy.blank is not None:
            return NOTHING if self._policy.blank == EMPTY_LIST else None
        is_empty = self._is_separated and isinstance(cell, str)
        if self._is_filled and cell is not MISSING:
            self._lines[_READ_AS_EMPTY if is_empty else _READ_AS_UNLABELLED].append(line)
        return NOTHING if is_empty else None

    def _gold_of(self, cell: object) -> Gold:
        names = self._names(cell)
        try:
            found = set(map(self._labels.match, names))
        except RowError as error:
            if len(names) != 1 or whole_number(names[0]) is not None:
                raise
            flag = pairs_flag("--label-map", {names[0]: EMPTY_LIST})
            raise RowError(f"{error}\nIf it means that no label applies, use {flag}") from error
        if None in found and len(found) > 1:
            raise RowError(f"the labels {quoted(cell_text(cell))} mix classes with a mark that means unlabelled.")
        return None if None in found else tuple(sorted(filter(None, found))) or NOTHING

    def _names(self, cell: object) -> Sequence[str]:
        """Return a cell's labels, less those that --label-map says stand for having none."""
        return [name for name in self._written_names(cell) if not self._policy.means_no_label(name)]

    def _written_names(self, cell: object) -> Sequence[str]:
        """Return the labels as the file writes them, with a vector's as their positions."""
        items = self._items(cell)
        numbers = list(map(whole_number, items))
        is_vector = set(numbers) <= {0, 1} and (len(numbers) == self._vector_length or len(numbers) > len(set(numbers)))
        if not is_vector or isinstance(_unpacked(cell), Mapping):
            if self._vector_length and items and not all(map(means_unlabelled, items)):
                raise RowError(f"{quoted(cell_text(cell))} is not a vector of 0 and 1, as the other rows' labels are.")
            return items
        if len(numbers) != (length := len(self._classes) or self._vector_length):
            expected = f"there are {length} classes" if length else "the other rows' labels are no such vectors"
            raise RowError(f"the labels are a vector of {len(numbers)} zeros and ones, and {expected}.")
        # Where the classes are themselves numbers, a position would be taken for a name.
        is_numbered = any(whole_number(name) is not None for name in self._classes)
        return [self._classes[place] if is_numbered else str(place) for place, mark in enumerate(numbers) if mark]

    def _items(self, cell: object) -> list[str]:
        is_one_label = isinstance(cell, str) and (self._labels.is_named(cell) or self._policy.means_no_label(cell))
        if isinstance(cell, str) and is_one_label and not _NUMBERS.fullmatch(cell.strip()):
            return [cell]
        cell = _unpacked(cell)
        if isinstance(cell, list | Mapping):
            return [label for label in marks_of(cell).chosen if label.strip()]
        text = (cell_text(cell) or "").strip()
        if _NUMBERS.fullmatch(text):
            return re.split(r"[\s,;|]+", text)
        if not self._classes:
            return _split(text, self._separator) if self._separator else [text]
        readings = [_split(text, separator) for separator in (*SEPARATORS, *_BETWEEN_KNOWN_LABELS)]
        known = (parts for parts in readings if parts and all(map(self._labels.class_of, parts)))
        return next(known, None) or _split(text, "|".join(SEPARATORS))

    def _cells(self) -> Iterator[object]:
        for block in self._table.survey([self._column]):
            for cell in block.cells(self._column):
                yield from cell if isinstance(cell, Votes) else [cell]

    def _all(self) -> Iterator[str]:
        for cell in self._cells():
            with suppress(RowError):
                yield from self._names(cell)

    def _usual_separator(self) -> str | None:
        """Without classes to tell a name from a list, the whole column has one separator."""
        texts = "\0".join({cell for cell in self._cells() if isinstance(cell, str) and _unpacked(cell) is cell})
        return next((separator for separator in SEPARATORS if re.search(separator, texts)), None)

    def _length_of_vectors(self, sample: Sequence[object]) -> int | None:
        """[0, 1] alone may be two classes' numbers or a vector, so the column's other cells decide."""
        rows = []
        for cell in sample:
            with suppress(RowError):
                items = () if isinstance(_unpacked(cell), Mapping) else self._items(cell)
                rows += [] if items and all(map(means_unlabelled, items)) else [list(map(whole_number, items))]
        length = len(self._classes) or (len(rows[0]) if rows else 0)
        vectors = sum(len(row) == length and set(row) <= {0, 1} for row in rows)
        needed = len(rows) if length == 2 else len(rows) / 2
        return length if length > 1 and vectors and vectors >= needed else None


def _unpacked(cell: object) -> object:
    """Return the list or the object that a cell holds or spells out, and any other cell as it is."""
    if isinstance(cell, set | frozenset):
        return list(cell)
    if isinstance(cell, str) and (collection := _COLLECTION.fullmatch(cell.strip())):
        cell = f"[{collection[collection.lastindex or 0]}]"
    try:
        found = listed_cell(cell, "")
    except RowError:
        return cell
    return found if isinstance(found, list | Mapping) else cell


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in re.split(separator, text) if part.strip()]


def mark_of(text: str | None, policy: GoldPolicy) -> int:
    """--label-map says what a placeholder stands for. It leaves 0 and 1 alone, since there they may name classes."""
    for name in (text or "", policy.mapped(text or "")):
        if (mark := _MARKS.get(meaning(name), UNKNOWN if means_unlabelled(name) else OTHER)) != OTHER:
            return mark
    return NO if policy.means_no_label(text or "") else OTHER


def _marks_in(cells: Iterable[object], policy: GoldPolicy) -> set[int]:
    return {mark_of(text, policy) for text in set(map(cell_text, cells))}


def columns_of_marks(table: Table, names: Sequence[str], options: ReadOptions) -> list[str]:
    """Return those of the columns whose first rows hold only marks, such as 0 and 1, and not only blanks."""
    marks = {name: _marks_in(cells, GoldPolicy(options)) for name, cells in table.sample(names).items()}
    return [name for name in names if OTHER not in marks[name] and marks[name] != {BLANK}]


def columns_named_as_classes(
    columns: Columns, used: Collection[str | None], options: ReadOptions, classes: tuple[str, ...]
) -> dict[str, str]:
    """Return the label that each such column stands for. A header may have a prefix, as in `label_joy`."""
    is_named = LabelMatcher(classes, without_blank(options)).is_named
    found = {}
    for column in (name for name in columns.free if name and name not in used):
        prefixed = _PREFIX.fullmatch(column)
        if label := next(filter(is_named, [column, *(prefixed.groups() if prefixed else ())]), None):
            found[column] = label
    return found


class LabelFlags:
    """`labels` gives the label of each column. Without `classes`, the file is one to train on."""

    def __init__(self, table: Table, labels: Mapping[str, str], options: ReadOptions, classes: tuple[str, ...]) -> None:
        self._table, self._policy, options = table, GoldPolicy(options), without_blank(options)
        self._labels = LabelMatcher(classes, options) if classes else ClassFinder(options, ())
        self._class_of = {column: name for column, label in labels.items() if (name := self._labels.match(label))}
        if lacking := [name for name in classes if name not in self._class_of.values()]:
            raise InputError(
                f"{table.name}: has a column for {listed(labels.values(), 4)}, and none for {listed(lacking)}.\n"
                f"Add a column for each, or name one with {pairs_flag('--label-map', {'COLUMN': lacking[0]})}\n"
                "To score the rows without their labels, use --columns label="
            )
        self._names = sorted(set(self._class_of.values()))
        # A sheet in which only the labels that apply are ticked has no zeros.
        cells = (cell for cells in table.sample(list(self._class_of)).values() for cell in cells)
        is_ticked = _marks_in(cells, self._policy) & {NO, YES} == {YES}
        self._blank_is_no = is_ticked or self._policy.blank == EMPTY_LIST
        self._lines: dict[str, list[int]] = {_PARTLY: [], _NONE_TICKED: []}

    @property
    def roles(self) -> dict[str, str]:
        return {f"label {column}": column for column in self._class_of}

    def read(self, block: Block) -> pa.ListArray:
        marks = np.column_stack([self._marks(block, column) for column in self._class_of])
        unlabelled = ((marks == UNKNOWN) | ((marks == BLANK) & (not self._blank_is_no))).any(axis=1)
        self._lines[_PARTLY] += block.lines[unlabelled & (marks <= YES).any(axis=1)].tolist()
        all_blank = (marks == BLANK).all(axis=1)
        if self._policy.blank is None:
            self._lines[_NONE_TICKED] += block.lines[all_blank & ~unlabelled].tolist()
        elif self._policy.blank != EMPTY_LIST:
            unlabelled |= all_blank
        # The last column is for the rows that have no label. --label-map may give two columns one class.
        applies = np.zeros((len(block), len(self._names) + 1), bool)
        for number, name in enumerate(self._class_of.values()):
            applies[:, self._names.index(name)] |= marks[:, number] == YES
        applies[:, -1] = ~applies.any(axis=1)
        applies[unlabelled] = False
        names = pa.array([*self._names, *NOTHING], pa.string())
        return lists_of(names.take(np.nonzero(applies)[1]), applies.sum(axis=1), unlabelled)

    def conclude(self) -> LabelReading:
        for what, lines in self._lines.items():
            warn_of_rows(self._table, lines, what)
        return self._labels.conclude(self._table.name)

    def _marks(self, block: Block, column: str) -> Ints:
        texts = block.texts(column, required=False).fill_null("").dictionary_encode()
        distinct = [mark_of(text, self._policy) for text in texts.dictionary.to_pylist()]
        marks: Ints = np.array(distinct, np.int64)[texts.indices.to_numpy()]
        for row in np.flatnonzero(marks == OTHER).tolist():
            text = texts[row].as_py()
            block.problems.setdefault(
                row,
                f"{quoted(column)} is {quoted(text)}, not 0 or 1.\n"
                f"If it means unlabelled, use {pairs_flag('--label-map', {text: '-'})}",
            )
        return marks


def refuse_label_columns(
    table: Table, used: Collection[str | None], options: ReadOptions, classes: tuple[str, ...]
) -> None:
    """Refuse a classifier's file if its column for each class shows that a row may have several classes, or none.

    A checkpoint without `problem_type` is exported as a classifier, and a softmax over its logits means nothing.
    """
    policy, columns = GoldPolicy(options), Columns(table, {}, ())
    marked = columns_of_marks(table, [name for name in columns.free if name and name not in used], options)
    named = [name for name in columns_named_as_classes(columns, used, options, classes) if name in marked]
    is_unnamed = len(marked) == len(classes) > 2 and all(name.startswith("LABEL_") for name in classes)
    flags = marked if is_unnamed else named
    for block in table.survey(flags if len(flags) > 1 else ()):
        marks = np.array([[mark_of(cell_text(cell), policy) for cell in block.cells(name)] for name in flags])
        counts = (marks == YES).sum(axis=0)
        has_none = (marks == NO).all(axis=0) & (len(flags) == len(classes))
        if len(rows := np.flatnonzero((counts > 1) | has_none)):
            place = row_place(table.name, table.unit, block.lines[rows[0]])
            raise InputError(
                f"{place}: the row has {counts[rows[0]]} of the labels "
                f"{listed(flags, 6)}, and the model is read as giving exactly one.\n{EXPORT_AS_MULTI_LABEL}\n"
                "Otherwise ignore those columns with --columns label="
            )
