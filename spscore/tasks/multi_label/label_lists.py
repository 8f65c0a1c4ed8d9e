"""A row's labels in one cell: a list of names or numbers, a separated string, or a vector of 0 and 1."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from spscore.data.bad_rows import warn_of_rows
from spscore.data.block import Block
from spscore.data.cells import MISSING, RowError, cell_text, is_blank
from spscore.data.example import TEXTS
from spscore.data.hints import pairs_flag
from spscore.data.labels.advice import whole_number
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.label_cells import Votes, marks_of
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.labels.rules import means_unlabelled
from spscore.data.labels.synonyms import spelling
from spscore.data.lists import listed_cell
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, quoted
from spscore.tasks.classification.gold import DISAGREE

Gold = tuple[str, ...] | None
NO_LABELS = ("",)
"""The gold of a row to which no label applies. An empty tuple would pass for an unlabelled row."""
EMPTY_LIST = "[]"

SEPARATORS = (r"\|", ";", "[\n\t]", ",", r"(?<=\w)#(?=\w)")
"""In the order that they are tried, since a name may hold a later one, as in "Arts, Culture; Sport"."""
_BETWEEN_KNOWN_LABELS = (r"\s", r"\+", "/", "&")
_NUMBERS = re.compile(r"[0-9]+(?:\.0*)?(?:[\s,;|]+[0-9]+(?:\.0*)?)+")
_COLLECTION = re.compile(r"""\{([^:]*)\}|\((.*)\)|set\(()\)""", re.DOTALL)

_READ_AS_EMPTY = "read as having no label, since the cell is empty (if that means unlabelled, use --label-map =-)"
_READ_AS_UNLABELLED = "left unlabelled, since the cell is empty (if no label applies there, use --label-map '=[]')"


class LabelLists:
    """Reads one column of label sets. Without `classes`, the file is one to train on."""

    def __init__(self, table: Table, column: str, options: ReadOptions, classes: tuple[str, ...]) -> None:
        self._table, self._column, self._classes = table, column, classes
        self._meaning_none = {spelling(label) for label, name in options.label_map.items() if name == EMPTY_LIST}
        self._blank, options = options.label_map.get(""), without_blank(options)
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
        if self._blank is not None:
            return NO_LABELS if self._blank == EMPTY_LIST else None
        is_empty = self._is_separated and isinstance(cell, str)
        if self._is_filled and cell is not MISSING:
            self._lines[_READ_AS_EMPTY if is_empty else _READ_AS_UNLABELLED].append(line)
        return NO_LABELS if is_empty else None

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
        return None if None in found else tuple(sorted(filter(None, found))) or NO_LABELS

    def _names(self, cell: object) -> Sequence[str]:
        """Return a cell's labels, less those that --label-map says stand for having none."""
        return [name for name in self._written_names(cell) if spelling(name) not in self._meaning_none]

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
        is_one_label = isinstance(cell, str) and (self._labels.is_named(cell) or spelling(cell) in self._meaning_none)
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


def without_blank(options: ReadOptions) -> ReadOptions:
    """Return the options without what --label-map says of an empty cell or set, which is no label to match."""
    blank = options.label_map.get("", "")
    if blank != EMPTY_LIST and not means_unlabelled(blank):
        raise InputError(f"--label-map: an empty cell can mean - or {EMPTY_LIST}, not {quoted(blank)}.")
    label_map = {label: name for label, name in options.label_map.items() if label and name != EMPTY_LIST}
    return replace(options, label_map=label_map)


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
