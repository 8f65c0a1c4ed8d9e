"""A block: some thousands of consecutive rows of a file, stored by column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.cells import MISSING, RowError, cell_text, required_text
from spscore.errors import InputError

BLOCK_ROWS = 8192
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
    return sum(len(cell) for cell in cells.values() if isinstance(cell, str))


def blocks_of(records: Iterable[Record | BadRow], names: Sequence[str] | None = None) -> Iterator[Block]:
    """Gather rows into blocks that have the columns `names`, or by default every column of their rows."""
    waiting: list[Record | BadRow] = []
    characters = 0
    try:
        for record in records:
            waiting.append(record)
            characters += record.characters if isinstance(record, Record) else 0
            if len(waiting) == BLOCK_ROWS or characters >= BLOCK_CHARACTERS:
                yield _block(waiting, names)
                waiting, characters = [], 0
    except InputError:
        # The rows above the fault come first, because --limit may end the reading before it.
        if waiting:
            yield _block(waiting, names)
        raise
    if waiting:
        yield _block(waiting, names)


def _block(records: Sequence[Record | BadRow], names: Sequence[str] | None) -> Block:
    rows = [record.cells if isinstance(record, Record) else {} for record in records]
    wanted = dict.fromkeys(chain.from_iterable(rows)) if names is None else names
    return Block(
        np.array([record.line for record in records], np.int64),
        {name: column_of([cells.get(name, MISSING) for cells in rows]) for name in wanted},
        {row: record.problem for row, record in enumerate(records) if isinstance(record, BadRow)},
    )


def column_of(cells: list[Any]) -> Column:
    if set(map(type, cells)) == {str}:
        with suppress(UnicodeError):
            return pa.array(cells, pa.string())
    return cells
