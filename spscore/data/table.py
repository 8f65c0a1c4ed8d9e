"""What the reader of every format returns: named columns, and rows that can be read more than once."""

import marshal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from spscore.data.block import BadRow, Block, Record, Records, blocks_of
from spscore.data.spool import Spool
from spscore.errors import InputError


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

    def records(self, columns: Sequence[str]) -> Records:
        """Read the given columns row by row, bad rows included."""
        return (record for block in self.blocks(columns) for record in block.records())

    def rows(self, columns: Sequence[str]) -> Iterator[Mapping[str, object]]:
        """Read the given columns of each row that could be parsed."""
        for block in self.blocks(columns):
            yield from (cells for row, cells in enumerate(block.rows()) if row not in block.problems)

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
