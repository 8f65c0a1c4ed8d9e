"""Dictionary columns. With --unit, a long kept cell is held once, however many parts its example has."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BATCH_BYTES = 8 * 2**20


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column with a copy of each cell. Any other than a dictionary column is returned as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables' rows. A column that is a dictionary in one of them becomes one in all."""
    names = {field.name for table in tables for field in table.schema if pa.types.is_dictionary(field.type)}

    def encoded(table: pa.Table) -> pa.Table:
        for name in names.intersection(table.column_names):
            table = table.set_column(table.column_names.index(name), name, table[name].dictionary_encode())
        return table

    return pa.concat_tables(map(encoded, tables), promote_options="permissive")


def coalesced(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    """Fill the nulls of `first` from `second`. Arrow's own `coalesce` copies every cell of a dictionary."""
    both = concatenated([pa.table({"cells": column}) for column in (first, second)])["cells"]
    return both.take(np.arange(len(first)) + len(first) * np.asarray(first.is_null()))


def copied_bytes(column: pa.ChunkedArray) -> int:
    """Return how much text decoding a column would make."""
    chunks = column.chunks if pa.types.is_dictionary(column.type) else ()
    return sum(pc.sum(pc.binary_length(one.dictionary).take(one.indices), min_count=0).as_py() for one in chunks)


def decoded_batches(table: pa.Table, most_rows: int) -> Iterator[pa.RecordBatch]:
    """Yield a table's rows without dictionary columns, in batches that stay small however long the cells are."""
    if len(table) > 1 and sum(map(copied_bytes, table.columns)) > BATCH_BYTES:
        for half in (table.slice(0, len(table) // 2), table.slice(len(table) // 2)):
            yield from decoded_batches(half, most_rows)
    else:
        yield from pa.table(list(map(decoded, table.columns)), table.column_names).to_batches(most_rows)
