"""A dump that is too large to hold, as blocks of rows that can be read more than once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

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
        starts = range(0, len(dump), BLOCK_ROWS)
        return cls(dump.name, len(dump), dump.provenance, lambda: (dump.table.slice(i, BLOCK_ROWS) for i in starts))

    def blocks(self) -> Iterator[Dump]:
        return (Dump(self.name, table, self.provenance) for table in self.tables())

    def map(self, change: Callable[[Dump], Dump], provenance: Provenance | None = None) -> "DumpStream":
        """`change` runs on each block, each time that it is read."""
        return replace(
            self, provenance=provenance or self.provenance, tables=lambda: (change(b).table for b in self.blocks())
        )

    def whole(self) -> Dump:
        return Dump(self.name, pa.concat_tables(self.tables()), self.provenance)


def gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables joined into blocks."""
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
