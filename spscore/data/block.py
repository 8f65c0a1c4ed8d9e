"""A block: some thousands of consecutive rows of a file, stored by column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Ints
from spscore.data.cells import MISSING, RowError, cell_text, is_blank, required_text
from spscore.data.list_arrays import is_blank_text
from spscore.errors import InputError

FIRST_BLOCK_ROWS, BLOCK_ROWS = 32, 8192
BLOCK_CHARACTERS = 4_000_000
NOT_UNICODE = "a text is not valid Unicode: it holds half a surrogate pair, or stray bytes."

Column: TypeAlias = pa.StringArray | list[Any]
"""An Arrow array if every cell is a text, and otherwise a list of Python values."""

Item = TypeVar("Item")
Converted = TypeVar("Converted")


@dataclass(slots=True)
class Record:
    """One row, for the formats and layouts that are too irregular to read by column."""

    line: int
    cells: Mapping[str, object]
    characters: int = 0
    """The row's approximate size, which limits how many rows share a block."""


@dataclass(slots=True)
class BadRow:
    line: int
    problem: str
    characters: int = 0


Records = Iterator[Record | BadRow]


@dataclass(frozen=True)
class Block:
    """A bad row keeps its place in the block, so that row positions and the order of errors are the file's."""

    lines: Ints
    columns: Mapping[str, Column]
    problems: dict[int, str] = field(default_factory=dict)
    """The first fault found in each bad row, by its index in the block. Reading a column may add to it."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> "Block":
        columns = {
            name: [cells[row] for row in rows] if isinstance(cells, list) else cells.take(rows)
            for name, cells in self.columns.items()
        }
        problems = {new: self.problems[old] for new, old in enumerate(rows.tolist()) if old in self.problems}
        return Block(self.lines[rows], columns, problems)

    def cells(self, name: str) -> list[Any]:
        """Return a column as Python values, with `MISSING` for each row that lacks it."""
        cells = self.columns.get(name, [MISSING] * len(self))
        return cells if isinstance(cells, list) else list(cells.to_pylist())

    def rows(self) -> Iterator[dict[str, object]]:
        """Return each row's cells by column name."""
        columns = {name: self.cells(name) for name in self.columns}
        for row in range(len(self)):
            yield {name: cells[row] for name, cells in columns.items() if cells[row] is not MISSING}

    def records(self) -> Records:
        for row, (line, cells) in enumerate(zip(self.lines.tolist(), self.rows(), strict=True)):
            problem = self.problems.get(row)
            yield BadRow(line, problem) if problem else Record(line, cells, text_characters(cells))

    def is_empty(self) -> Bools:
        """Return, for each row, whether it was parsed and all its cells are blank."""
        empty = np.ones(len(self), bool)
        empty[list(self.problems)] = False
        for cells in self.columns.values():
            if not isinstance(cells, list):
                empty &= is_blank_text(cells)
            else:
                empty[empty] = [is_blank(cells[row]) for row in np.flatnonzero(empty).tolist()]
        return empty

    def without(self, rows: Bools) -> "Block":
        """Leave out the marked rows, and any column that only they had."""
        if not rows.any():
            return self
        rest = self.take(np.flatnonzero(~rows))
        lacking = {name for name in rest.columns if all(cell is MISSING for cell in rest.cells(name))}
        return replace(rest, columns={name: cells for name, cells in rest.columns.items() if name not in lacking})

    def texts(self, name: str, required: bool = True) -> pa.StringArray:
        """Return a column as text. A row without a text is bad if one is `required`, and null otherwise."""
        if isinstance(cells := self.columns.get(name), pa.Array):
            return cells
        read = (lambda cell: required_text(cell, name)) if required else cell_text
        return self.array(self.convert(read, self.cells(name)), pa.string())

    def convert(self, function: Callable[[Item], Converted], items: Iterable[Item]) -> list[Converted | None]:
        """Apply `function` to one item per row. A `RowError` makes the row bad, and bad rows give None."""
        results: list[Converted | None] = []
        for row, item in enumerate(items):
            try:
                results.append(None if row in self.problems else function(item))
            except RowError as error:
                self.problems[row] = str(error)
                results.append(None)
        return results

    def array(self, values: Sequence[object], kind: pa.DataType) -> pa.Array:
        """Return one value per row as an Arrow array. A row whose text cannot be stored is bad."""

        def storable(value: object) -> object:
            try:
                pa.scalar(value, kind)
            except UnicodeError as error:
                raise RowError(NOT_UNICODE) from error
            return value

        try:
            return pa.array(values, kind)
        except UnicodeError:
            return pa.array(self.convert(storable, values), kind)


def text_characters(cells: Mapping[str, object]) -> int:
    return sum([len(cell) for cell in cells.values() if isinstance(cell, str)])


def grouped(items: Iterable[Item], characters: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Gather rows into lists of a block's size. The first is short, because many readings stop after one row."""
    waiting: list[Item] = []
    size, most_rows = 0, FIRST_BLOCK_ROWS
    try:
        for item in items:
            waiting.append(item)
            size += characters(item)
            if len(waiting) == most_rows or size >= BLOCK_CHARACTERS:
                yield waiting
                waiting, size, most_rows = [], 0, BLOCK_ROWS
    except InputError:
        # The rows above the fault come first, because --limit may end the reading before it.
        if waiting:
            yield waiting
        raise
    if waiting:
        yield waiting


def blocks_of(records: Iterable[Record | BadRow], names: Sequence[str] | None = None) -> Iterator[Block]:
    for group in grouped(records, attrgetter("characters")):
        yield Block(
            np.array([record.line for record in group], np.int64),
            columns_of([record.cells if isinstance(record, Record) else {} for record in group], names),
            {row: record.problem for row, record in enumerate(group) if isinstance(record, BadRow)},
        )


def columns_of(rows: Sequence[Mapping[str, object]], names: Sequence[str] | None = None) -> dict[str, Column]:
    """Return the columns `names`, or by default every column that any row has."""
    wanted = dict.fromkeys(chain.from_iterable(rows)) if names is None else names
    return {name: column_of([cells.get(name, MISSING) for cells in rows]) for name in wanted}


def column_of(cells: list[Any]) -> Column:
    if set(map(type, cells)) == {str}:
        with suppress(UnicodeError):
            return pa.array(cells, pa.string())
    return cells
