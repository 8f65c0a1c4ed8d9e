"""What the reader of every format returns: a table of named columns, read in blocks of rows.

A bad row stops the run, or with --skip-bad-rows is counted and listed.
"""

import logging
import marshal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Ints
from spscore.data.cells import MISSING, RowError, cell_text, is_blank, required_text
from spscore.data.list_arrays import is_blank_text
from spscore.data.source import places, row_place
from spscore.data.spool import Spool
from spscore.errors import InputError, counted
from spscore.garbage import collection_paused

log = logging.getLogger(__name__)

FIRST_BLOCK_ROWS, BLOCK_ROWS = 32, 8192
BLOCK_CHARACTERS = 4_000_000
NOT_UNICODE = "a text is not valid Unicode: it holds half a surrogate pair, or stray bytes."

Column: TypeAlias = pa.StringArray | list[Any]
"""An Arrow array if every cell is a text, and otherwise a list of Python values."""

Item = TypeVar("Item")
Converted = TypeVar("Converted")
SAMPLE_ROWS = 1000
ROWS_PAST_LIMIT = 100_000
"""With --limit, at most this many more rows are read to see what a column holds."""
EXAMPLE = "example"
"""The name of a table that holds one example for `Predictor`."""
EXPLAINED_ROWS = 20
LISTED_LINES = 100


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


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    blocks: Callable[[Sequence[str]], Iterator[Block]]
    """Reads the given columns, from the first row on."""
    unit: str = "line"
    """What messages call a place in the file: a line, a row or a record."""
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a column of class numbers, the names that the file gives them."""
    row_ids: Sequence[object] | None = None
    """For rows in memory, what their owner calls each: its position, or its entry in a DataFrame's index."""
    limit: int | None = None
    """The value of --limit, which bounds `survey`."""
    has_types: bool = True
    """False if the format cannot tell a number from its text, as CSV cannot."""

    def records(self, columns: Sequence[str]) -> Records:
        """Read the given columns row by row, bad rows included."""
        return (record for block in self.blocks(columns) for record in block.records())

    def rows(self, columns: Sequence[str]) -> Iterator[Mapping[str, object]]:
        """Read the given columns of each row that could be parsed."""
        for block in self.blocks(columns):
            yield from (cells for row, cells in enumerate(block.rows()) if row not in block.problems)

    def survey(self, columns: Sequence[str]) -> Iterator[Block]:
        """Read the given columns to tell what they hold. A fault is left for the real reading, which may end first."""
        rows = 0
        with suppress(InputError):
            for block in self.blocks(columns) if columns else ():
                yield block
                if self.limit and (rows := rows + len(block)) >= self.limit + ROWS_PAST_LIMIT:
                    return

    def sample(self, columns: Sequence[str]) -> dict[str, list[object]]:
        """Return the given columns of the first rows, and of the later rows in which a column is first filled."""
        found: dict[str, list[object]] = {name: [] for name in columns}
        left = SAMPLE_ROWS
        for block in self.survey(tuple(found)):
            for name, cells in found.items():
                cells += block.cells(name)[:left]
            if (left := left - len(block)) <= 0:
                break
        blank = [name for name, cells in found.items() if left <= 0 and all(map(is_blank, cells))]
        if lines := self._first_filled_lines(blank):
            for block in self.survey(tuple(found)):
                late = block.take(np.flatnonzero(np.isin(block.lines, lines)))
                for name, cells in found.items():
                    cells += late.cells(name)
        return found

    def _first_filled_lines(self, columns: Sequence[str]) -> list[int]:
        waiting, lines = set(columns), set[int]()
        for block in self.survey(columns):
            for name in waiting & block.columns.keys():
                filled = block.lines[~replace(block, columns={name: block.columns[name]}, problems={}).is_empty()]
                if len(filled):
                    waiting.remove(name)
                    lines.update(filled[:SAMPLE_ROWS].tolist())
            if not waiting:
                break
        return sorted(lines)

    def error(self, row: BadRow) -> InputError:
        return InputError(f"{row_place(self.name, self.unit, row.line)}: {row.problem}")

    def require_columns(self) -> "Table":
        """Raise the first row's error if no row could be parsed."""
        if not self.columns and isinstance(bad := next(self.records(()), None), BadRow):
            raise self.error(bad)
        return self


def table_of(name: str, read: Callable[[], Iterable[Record | BadRow]], unit: str, limit: int | None = None) -> Table:
    """Return a table of the rows that `read` gives, calling it again for each reading.

    Its columns are those of any of the first `limit` rows, because the first row may well lack its label.
    """
    first = islice((record for record in read() if isinstance(record, Record)), limit)
    columns = tuple({column: None for record in first for column in record.cells})
    return Table(name, columns, lambda names: blocks_of(read(), names), unit).require_columns()


@collection_paused()
def spooled_table(name: str, parsed: Iterable[Block]) -> Table:
    """Parse a whole text file into a temporary Arrow file, and return a table that reads from there.

    Texts are stored as Arrow strings. Other JSON values go through `marshal`, which keeps each one exactly.
    """
    spool, problems = Spool(), []
    fields: dict[str, str] = {}
    for block in filter(len, parsed):
        stored = {"lines": pa.array(block.lines)}
        for column, cells in block.columns.items():
            # Fields are numbered, because a JSON key need not be valid Unicode.
            number = fields.setdefault(column, str(len(fields)))
            stored[number] = pa.array(map(marshal.dumps, cells), pa.binary()) if isinstance(cells, list) else cells
        spool.add(pa.table(stored))
        problems.append(block.problems)

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for table, faults in zip(spool, problems, strict=True):
            held = dict(zip(table.column_names, table.to_batches()[0].columns, strict=True))
            arrays = {name: held[fields[name]] for name in names if fields.get(name) in held}
            columns = {
                name: cells if cells.type == pa.string() else list(map(marshal.loads, cells.to_pylist()))
                for name, cells in arrays.items()
            }
            yield Block(held["lines"].to_numpy(), columns, dict(faults))

    return Table(name, tuple(fields), blocks)


class BadRows:
    def __init__(self, table: Table, skip: bool) -> None:
        self._table, self._skip = table, skip
        self.lines: list[int] = []

    def add(self, row: BadRow) -> None:
        if not self._skip:
            raise self._table.error(row)
        self.lines.append(row.line)
        if len(self.lines) <= EXPLAINED_ROWS:
            log.warning("skipped %s", str(self._table.error(row)).splitlines()[0])

    def conclude(self, good_rows: int) -> None:
        if not good_rows:
            raise InputError(f"{self._table.name}: has no rows" + (" that are not bad." if self.lines else "."))
        warn_of_rows(self._table, self.lines, "skipped as bad")


def warn_of_rows(table: Table, lines: list[int], what: str, level: int = logging.WARNING) -> None:
    if lines:
        rows = counted(len(lines), "row")
        log.log(level, "%s: %s %s: %s", table.name, rows, what, places(table.unit, lines, LISTED_LINES))
