"""What the reader of every format returns: named columns, and rows that can be read more than once."""

import marshal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from spscore.data.block import BadRow, Block, Record, Records, blocks_of
from spscore.data.cells import is_blank
from spscore.data.spool import Spool
from spscore.errors import InputError

SAMPLE_ROWS = 1000
ROWS_PAST_LIMIT = 100_000
"""With --limit, at most this many more rows are read to see what a column holds."""
EXAMPLE = "example"
"""The name of a table that holds one example for `Predictor`."""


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
        return InputError(f"{self.name}, {self.unit} {row.line}: {row.problem}")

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
