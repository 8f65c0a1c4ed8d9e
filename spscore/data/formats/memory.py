"""Rows that are already in Python: lists of dicts, DataFrames, Arrow tables, `datasets` objects and arrays of texts."""

import io
import os
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.npyio import NpzFile

from spscore.data.cells import cell_text
from spscore.data.columns import PAIRS, TEXT, names_in, plain
from spscore.data.formats.arrow import arrow_table
from spscore.data.formats.grid import settle_empty_rows
from spscore.data.formats.numpy_arrays import Array, array_table, loaded_npz_table
from spscore.data.table import BadRow, Record, Table, table_of, text_characters
from spscore.errors import InputError, first_line, listed, quoted
from spscore.options.forms import PASS_TEXTS

NAME = "data"
WHAT_TO_PASS = "Pass a path, a list of dicts, a dict of columns, a DataFrame or an Arrow table."


def memory_table(data: Any, named: Collection[str] = ()) -> Table:
    """`named` are the columns that the user asked for, which may be the names of an index or of a Series."""
    if isinstance(data, type | bytes | bytearray | memoryview | io.IOBase):
        raise _unreadable(data)
    if hasattr(data, "itertuples"):
        return _frame_table(data, named)
    if getattr(getattr(data, "dtype", None), "names", None):
        return _columns_table({name: data[name] for name in data.dtype.names})
    if isinstance(data, NpzFile):
        return loaded_npz_table(NAME, data)
    if (scores := _scores_in(data)) is not None:
        return array_table(NAME, scores)
    if getattr(data, "ndim", None) == 1 or isinstance(data, pa.Array | pa.ChunkedArray):
        return _array_table(data, named)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "features"):
        return _arrow_table(data)
    if isinstance(data, Mapping):
        return _columns_table(data)
    if not isinstance(data, Iterable) or isinstance(data, np.ndarray):
        raise _unreadable(data)
    features = getattr(data, "features", None) or {}
    kinds = {name: getattr(kind, "feature", kind) for name, kind in features.items()}
    class_names = {name: tuple(kind.names) for name, kind in kinds.items() if hasattr(kind, "names")}
    return replace(_rows_table(list(data)), class_names=class_names)


def _scores_in(data: Any) -> Array | None:
    """Return an array, a tensor or a list of lists as a matrix, if it holds fractions as `predict_proba`'s does."""
    is_nested = isinstance(data, list) and bool(data) and isinstance(data[0], list | np.ndarray)
    if not is_nested and getattr(data, "ndim", None) != 2:
        return None
    try:
        matrix = np.asarray(data if is_nested or isinstance(data, np.ndarray) else data.tolist())
    except (ValueError, AttributeError):
        return None
    return matrix if matrix.dtype.kind == "f" else None


def _unreadable(data: object) -> InputError:
    kind = f"an array of {data.ndim} dimensions" if isinstance(data, np.ndarray) else _kind(data)
    return InputError(f"cannot read rows from {kind}.\n{WHAT_TO_PASS}")


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _arrow_table(data: Any) -> Table:
    try:
        arrow = pa.table(data)
    except pa.ArrowException as error:
        raise InputError(f"cannot read rows from {_kind(data)}: {first_line(error)}\n{WHAT_TO_PASS}") from error
    return replace(arrow_table(NAME, arrow.schema, lambda _: arrow.to_batches()), row_ids=range(len(arrow)))


def _frame_table(frame: Any, named: Collection[str]) -> Table:
    # A DataFrame is not converted to Arrow, which would refuse a column that mixes 1, "-" and True.
    names, cells = list(map(str, frame.columns)), frame.to_numpy(object).tolist()
    asked = set(map(plain, named)) - set(map(plain, names))
    for level, name in enumerate(frame.index.names):
        if name is not None and plain(str(name)) in asked:
            names.append(str(name))
            for row, value in zip(cells, frame.index.get_level_values(level), strict=True):
                row.append(value)
    table = _rows_table([dict(zip(names, row, strict=True)) for row in cells])
    return replace(table, columns=tuple(names), row_ids=frame.index.tolist())


def _array_table(array: Any, named: Collection[str]) -> Table:
    """Read a Series or a one-dimensional array, which holds either texts or rows."""
    items, is_series = _items(array), hasattr(array, "iloc")
    if any(isinstance(item, Mapping) for item in items) and not any(isinstance(item, str) for item in items):
        return replace(_rows_table(items), row_ids=array.index.tolist() if is_series else range(len(items)))
    if is_series and {plain(str(key)) for key in array.index} & {*names_in([*TEXT, *PAIRS]), *map(plain, named)}:
        raise InputError("the Series is one row, whose index names its columns.\nPass [row.to_dict()].")
    texts = [item for item in items if isinstance(item, str)]
    if items and not texts:
        raise InputError(f"the {type(array).__name__} holds no texts.\n{WHAT_TO_PASS}")
    if texts and all(map(os.path.isfile, texts)):
        raise InputError(f"the {type(array).__name__} holds the names of files.\nPass them as a list.")
    if not is_series:
        return _columns_table({"text": items})
    return _frame_table(array.to_frame(array.name if str(array.name) in named else "text"), named)


def _columns_table(columns: Mapping[Any, Any]) -> Table:
    if any(hasattr(column, "features") or hasattr(column, "itertuples") for column in columns.values()):
        raise InputError(f"the dict holds several tables ({listed(columns)}).\nPass one of them.")
    if not all(map(_is_column, columns.values())):
        raise InputError("the dict is not one of columns, each a list.\nIf it is one row, pass it in a list: [row].")
    cells = list(map(_items, columns.values()))
    if len(set(map(len, cells))) > 1:
        lengths = (f"{name}: {len(column):,}" for name, column in zip(columns, cells, strict=True))
        raise InputError(f"the dict's columns differ in length ({listed(lengths)}).")
    _refuse_reordered_series(columns)
    return _rows_table([dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)])


def _refuse_reordered_series(columns: Mapping[Any, Any]) -> None:
    """Columns are paired by position. pandas would pair Series by their index, which matters if one was sorted."""
    indexes = [(name, column.index) for name, column in columns.items() if hasattr(column, "iloc")]
    for (name, index), (other_name, other) in combinations(indexes, 2):
        if not index.equals(other) and set(index) == set(other):
            raise InputError(
                f"{NAME}: the Series {quoted(name)} and {quoted(other_name)} have the same index in different orders.\n"
                "To pair them by index, pass pandas.DataFrame(columns). To pair them by position, pass their values."
            )


def _is_column(value: object) -> bool:
    ordered = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return ordered and getattr(value, "ndim", 1) > 0


def _items(column: Any) -> list[Any]:
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    return list(column.tolist() if hasattr(column, "tolist") else column)


def _rows_table(rows: Sequence[Any]) -> Table:
    # An API client's responses are pydantic models.
    rows = [row.model_dump() if hasattr(row, "model_dump") else row for row in rows]
    if rows and not any(isinstance(row, Mapping) for row in rows):
        first = next((row for row in rows if cell_text(row) is not None), None)
        remedy = (
            f"Pass files as a list of paths. {PASS_TEXTS}" if isinstance(first, str | os.PathLike) else WHAT_TO_PASS
        )
        raise InputError(f"{NAME}: a row must be a dict, not {_kind(first)}.\n{remedy}")
    records = settle_empty_rows(
        Record(number, {str(name): value for name, value in row.items()}, text_characters(row))
        if isinstance(row, Mapping)
        else BadRow(number, f"the row is {_kind(row)}, not a dict.")
        for number, row in enumerate(rows, 1)
    )
    return replace(table_of(NAME, lambda: records, "row"), row_ids=range(len(rows)))
