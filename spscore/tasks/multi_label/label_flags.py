"""A row's labels as one column of 0 and 1 for each."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.bad_rows import warn_of_rows
from spscore.data.block import Block
from spscore.data.cells import cell_text
from spscore.data.columns import Columns
from spscore.data.hints import pairs_flag
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.labels.rules import means_unlabelled
from spscore.data.labels.synonyms import meaning
from spscore.data.list_arrays import lists_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.tasks.multi_label.label_lists import EMPTY_LIST, NO_LABELS, without_blank

NO, YES, BLANK, UNKNOWN, OTHER = range(5)
_MARKS = {"0": NO, "n": NO, "1": YES, "y": YES, "x": YES, "": BLANK}
_PREFIX = re.compile(r"(?:labels?|is|has|tag)[_ .:-](.+)", re.IGNORECASE)
_PARTLY = "left unlabelled, since some of the labels' cells are empty or mean unlabelled"
_NONE_TICKED = "read as having no label, since none is ticked (if that means unlabelled, use --label-map =-)"


def mark_of(text: str | None) -> int:
    return _MARKS.get(meaning(text or ""), UNKNOWN if means_unlabelled(text or "") else OTHER)


def columns_of_marks(table: Table, names: Sequence[str]) -> list[str]:
    """Return those of the columns whose first rows hold only marks, such as 0 and 1, and not only blanks."""
    marks = {name: set(map(mark_of, set(map(cell_text, cells)))) for name, cells in table.sample(names).items()}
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
        self._table, self._blank, options = table, options.label_map.get(""), without_blank(options)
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
        is_ticked = set(map(mark_of, set(map(cell_text, cells)))) & {NO, YES} == {YES}
        self._blank_is_no = is_ticked or self._blank == EMPTY_LIST
        self._lines: dict[str, list[int]] = {_PARTLY: [], _NONE_TICKED: []}

    @property
    def roles(self) -> dict[str, str]:
        return {f"label {column}": column for column in self._class_of}

    def read(self, block: Block) -> pa.ListArray:
        marks = np.column_stack([self._marks(block, column) for column in self._class_of])
        unlabelled = ((marks == UNKNOWN) | ((marks == BLANK) & (not self._blank_is_no))).any(axis=1)
        self._lines[_PARTLY] += block.lines[unlabelled & (marks <= YES).any(axis=1)].tolist()
        all_blank = (marks == BLANK).all(axis=1)
        if self._blank is None:
            self._lines[_NONE_TICKED] += block.lines[all_blank & ~unlabelled].tolist()
        elif self._blank != EMPTY_LIST:
            unlabelled |= all_blank
        # The last column is for the rows that have no label. --label-map may give two columns one class.
        applies = np.zeros((len(block), len(self._names) + 1), bool)
        for number, name in enumerate(self._class_of.values()):
            applies[:, self._names.index(name)] |= marks[:, number] == YES
        applies[:, -1] = ~applies.any(axis=1)
        applies[unlabelled] = False
        names = pa.array([*self._names, *NO_LABELS], pa.string())
        return lists_of(names.take(np.nonzero(applies)[1]), applies.sum(axis=1), unlabelled)

    def conclude(self) -> LabelReading:
        for what, lines in self._lines.items():
            warn_of_rows(self._table, lines, what)
        return self._labels.conclude(self._table.name)

    def _marks(self, block: Block, column: str) -> Ints:
        texts = block.texts(column, required=False).fill_null("").dictionary_encode()
        marks: Ints = np.array(list(map(mark_of, texts.dictionary.to_pylist())), np.int64)[texts.indices.to_numpy()]
        for row in np.flatnonzero(marks == OTHER).tolist():
            block.problems.setdefault(row, f"{quoted(column)} is {quoted(texts[row].as_py())}, not 0 or 1.")
        return marks
