"""A dump that is too large to hold, as blocks of rows that can be read more than once."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.errors import InputError
from spscore.store.dump import Dump, Provenance

BLOCK_ROWS = 32_768
BLOCK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class DumpStream:
    name: str
    rows: int
    provenance: Provenance
    tables: Callable[[], Iterable[pa.Table]]

    @classmethod
    def of(cls, dump: Dump) -> "DumpStream":
        starts = range(0, len(dump) or 1, BLOCK_ROWS)
        return cls(dump.name, len(dump), dump.provenance, lambda: (dump.table.slice(i, BLOCK_ROWS) for i in starts))

    def blocks(self) -> Iterator[Dump]:
        return (Dump(self.name, table, self.provenance) for table in self.tables())

    def map(self, change: Callable[[Dump], Dump], provenance: Provenance | None = None) -> "DumpStream":
        """Apply `change` to each block, every time that the block is read."""
        return replace(
            self, provenance=provenance or self.provenance, tables=lambda: (change(b).table for b in self.blocks())
        )

    def with_columns(self, names: Sequence[str], compute: Callable[[Dump], Sequence[Floats]]) -> "DumpStream":
        """Add the columns that `compute` returns for each block. It runs once, however often the stream is read."""
        file, offsets = tempfile.SpooledTemporaryFile(BLOCK_BYTES), list[int]()  # noqa: SIM115

        def tables() -> Iterator[pa.Table]:
            for number, block in enumerate(self.blocks()):
                if number == len(offsets):
                    computed = np.array(compute(block), np.float64)
                    try:
                        offsets.append(file.seek(0, os.SEEK_END))
                        file.write(computed.tobytes())
                    except OSError as error:
                        raise InputError(f"the temporary folder: cannot be written: {error.strerror}.") from error
                file.seek(offsets[number])
                columns = np.frombuffer(file.read(8 * len(names) * len(block))).reshape(len(names), len(block))
                for name, column in zip(names, columns, strict=True):
                    block = block.with_column(name, column)
                yield block.table

        weakref.finalize(tables, file.close)
        return replace(self, tables=tables)

    def whole(self) -> Dump:
        return Dump(self.name, pa.concat_tables(self.tables()), self.provenance)


class RowCursor:
    """Reads a series of tables a given number of rows at a time, wherever the tables end."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables, self._waiting = iter(tables), list[pa.Table]()

    def next_rows(self, count: int) -> pa.Table | None:
        """Return the next `count` rows, or fewer at the end. Return None if there are none."""
        while sum(map(len, self._waiting)) < count and (table := next(self._tables, None)) is not None:
            self._waiting.append(table)
        if not (count and self._waiting):
            return None
        rows = pa.concat_tables(self._waiting)
        self._waiting = [rows.slice(count)] if len(rows) > count else []
        return rows.slice(0, count)


def gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables into blocks."""
    waiting: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= BLOCK_ROWS or size >= BLOCK_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
