"""Rows that are already in Python: lists of dicts, DataFrames, Arrow tables and `datasets` objects."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from spscore.data.block import BadRow, Record, text_characters
from spscore.data.cells import is_blank
from spscore.data.formats.arrow import arrow_table
from spscore.data.table import Table, table_of
from spscore.errors import InputError

NAME = "data"


def memory_table(data: Any) -> Table:
    # A DataFrame is not converted to Arrow, which would refuse a column that mixes 1, "-" and True.
    if hasattr(data, "itertuples"):
        rows = data.astype(object).where(data.notna(), None).itertuples(index=False, name=None)
        table = _rows_table(dict(zip(data.columns, row, strict=True)) for row in rows)
        return replace(table, columns=tuple(map(str, data.columns)))
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "features"):
        arrow = pa.table(data)
        return arrow_table(NAME, arrow.schema, lambda _: arrow.to_batches())
    if not isinstance(data, Iterable) or isinstance(data, Mapping | bytes):
        raise InputError(
            f"cannot read rows from a {type(data).__name__}.\n"
            "Pass a path, a list of dicts, a DataFrame or an Arrow table."
        )
    features = getattr(data, "features", None) or {}
    class_names = {name: tuple(kind.names) for name, kind in features.items() if hasattr(kind, "names")}
    return replace(_rows_table(data), class_names=class_names)


def _rows_table(rows: Iterable[object]) -> Table:
    records: list[Record | BadRow] = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            records.append(BadRow(number, f"the row is a {type(row).__name__}, not a dict."))
        elif not all(map(is_blank, row.values())):
            records.append(Record(number, {str(name): value for name, value in row.items()}, text_characters(row)))
    return table_of(NAME, lambda: records, "row")
