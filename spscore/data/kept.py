"""The --keep columns and their types. A dump holds their cells as text, from which a type can restore them."""

import datetime
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from spscore.data.block import Block
from spscore.data.cells import cell_text
from spscore.data.columns import find_columns, plain
from spscore.data.table import Table

TEXT = "string"
ALL = "all"
_TYPES = (
    (bool | np.bool_, "bool"),
    (int | np.integer, "int64"),
    (float | np.floating, "double"),
    (datetime.datetime, "timestamp[us]"),
    (datetime.date, "date32"),
)


def named_or_all(table: Table, keep: Sequence[str]) -> tuple[str, ...]:
    """Replace "all" with the names of the table's columns, unless one of them has that name."""
    if ALL not in map(plain, keep) or ALL in map(plain, table.columns):
        return tuple(keep)
    # One column without a name is a DataFrame's index. Several are left over from a spreadsheet.
    unnamed = table.columns.count("")
    every = [name for name in table.columns if name or (unnamed == 1 and table.columns[0] == "")]
    return (*every, *(name for name in keep if plain(name) != ALL))


def kept_columns(table: Table, keep: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(find_columns(table, named_or_all(table, keep), "--keep")))


class KeptTypes:
    """Finds the Arrow type that all of a column's cells have, if their texts can be cast back to it."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._seen: dict[str, set[str]] = {name: set() for name in columns}

    def add(self, block: Block) -> None:
        for name, seen in self._seen.items():
            if TEXT not in seen:
                seen |= _types_of([cell for row, cell in enumerate(block.cells(name)) if row not in block.problems])

    def conclude(self) -> dict[str, str]:
        """Return the name of each column's type, for those that are not text."""
        types = {name: _common(seen) for name, seen in self._seen.items()}
        return {name: kind for name, kind in types.items() if kind != TEXT}


def restore_types(table: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Cast a dump's kept columns back from text."""
    fields = [
        field.with_type(pa.type_for_alias(types[field.name])) if field.name in types else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields, table.schema.metadata)) if types else table


def _types_of(cells: Sequence[object]) -> set[str]:
    texts = list(map(cell_text, cells))
    classes = {type(cell) for cell, text in zip(cells, texts, strict=True) if text is not None}
    found = {next((name for kind, name in _TYPES if issubclass(cls, kind)), TEXT) for cls in classes}
    # JSON's decimals arrive as text if Python would write them otherwise, as it would 1.50.
    if "double" in found:
        found.discard(TEXT)
    try:
        pa.array(texts, pa.string()).cast(pa.type_for_alias(_common(found)))
    except ValueError:
        # For example a whole number past 64 bits, or a time with its zone.
        return {TEXT}
    return found


def _common(types: set[str]) -> str:
    if types == {"int64", "double"}:
        return "double"
    return next(iter(types)) if len(types) == 1 else TEXT
