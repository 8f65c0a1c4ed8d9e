"""The --keep columns. A dump holds their cells as text, with the types and sheet formats that restore them."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from spscore.data.cells import SheetCell, cell_text
from spscore.data.columns import find_columns, plain
from spscore.data.table import Block, Table

TEXT = "string"
ALL = "all"
_TYPES = (
    (bool | np.bool_, "bool"),
    (int | np.integer, "int64"),
    (float | np.floating, "double"),
    (datetime.datetime, "timestamp[us]"),
    (datetime.date, "date32"),
)

Formats = Mapping[str, str]
"""For each kind of value that a column has, its number format. A cell of any other kind is text."""
NUMBER, GENERAL = "number", "General"
SHEET_DIGITS = 15
"""A spreadsheet rounds a longer whole number."""
FIRST_YEAR = 1900
_KINDS = {
    NUMBER: (r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-][0-9]+)?", GENERAL),
    "padded": (r"0[0-9]+", None),
    "percent": (r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?%", None),
    "boolean": ("true|false", GENERAL),
    "date": ("[0-9]{4}-[0-9]{2}-[0-9]{2}", "yyyy-mm-dd"),
    "moment": (r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?", "yyyy-mm-dd hh:mm:ss"),
    "time": (r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?", "hh:mm:ss"),
}
"""Each kind's text, and its usual format. A kind that has none is a value only where a workbook said so."""
_VALUE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in _KINDS.items()))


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


def usual_formats(arrow_type: str | None) -> Formats:
    """Return the formats of a dump's kept column, of which only the type is known. None stands for text."""
    kinds = {"int64": NUMBER, "double": NUMBER, "bool": "boolean", "date32": "date", "timestamp[us]": "moment"}
    kind = kinds.get(arrow_type or "")
    return {kind: _KINDS[kind][1] or GENERAL} if kind else {}


def sheet_value(text: str, formats: Formats) -> tuple[object, str] | None:
    """Return a kept cell's value and number format, or None if it is written as text."""
    if formats and (kind := _kind_of(text)) in formats:
        with suppress(ValueError):
            return _parsed(text, kind), formats[kind]
    return None


def _kind_of(text: str) -> str:
    match = _VALUE.fullmatch(text)
    return (match.lastgroup if match else None) or "text"


def _parsed(text: str, kind: str) -> object:
    if kind == "boolean":
        return text == "true"
    if kind == "time":
        return datetime.time.fromisoformat(text)
    if kind in ("date", "moment"):
        if int(text[:4]) < FIRST_YEAR:
            raise ValueError("a spreadsheet has no such date")
        return datetime.datetime.fromisoformat(text)
    number = float(text.removesuffix("%"))
    if not abs(number) < (10**SHEET_DIGITS if text.lstrip("-").isdigit() else float("inf")):
        raise ValueError("a spreadsheet cannot hold this number")
    return number / 100 if kind == "percent" else number


class SheetTypes:
    """Finds each column's formats.

    In a file that `has_types`, a text stays text. In a CSV file, a column has values only if all its cells are such.
    """

    def __init__(self, columns: Sequence[str], has_types: bool) -> None:
        self._has_types = has_types
        self._formats: dict[str, dict[str, str]] = {name: {} for name in columns}
        self._kinds_of_texts: dict[str, set[str]] = {name: set() for name in columns}
        self._decimal_formats: dict[str, set[str]] = {name: set() for name in columns}
        self._with_trailing_zeros: set[str] = set()

    def add(self, block: Block) -> None:
        for name in self._formats:
            for row, cell in enumerate(block.cells(name)):
                if row not in block.problems and (text := cell_text(cell)):
                    self._add_cell(name, cell, text)

    def conclude(self, typed: Mapping[str, str]) -> dict[str, Formats]:
        """`typed` has the columns that are known to have one type throughout."""
        return {name: self._concluded(name, name in typed) for name in self._formats}

    def _add_cell(self, name: str, cell: object, text: str) -> None:
        formats, kind = self._formats[name], _kind_of(text)
        usual = _KINDS[kind][1] if kind in _KINDS else None
        if isinstance(cell, SheetCell) and kind in _KINDS:
            formats.setdefault(kind, cell.number_format)
        elif usual is None or (isinstance(cell, str) and self._has_types):
            self._kinds_of_texts[name].add(kind)
        elif kind != NUMBER or self._has_types:
            formats.setdefault(kind, usual)
        else:
            self._add_typed_in_number(name, text)

    def _add_typed_in_number(self, name: str, text: str) -> None:
        """Prices such as 12.50 keep their decimals. Versions such as 1.1 and 1.10 must not become one number."""
        decimals = text.partition(".")[2]
        shown = "0." + "0" * len(decimals) if decimals else GENERAL
        self._decimal_formats[name].add(shown)
        self._formats[name][NUMBER] = shown if len(self._decimal_formats[name]) == 1 else GENERAL
        if decimals.endswith("0") and decimals != "0":
            self._with_trailing_zeros.add(name)
        if "e" in text or (not decimals and len(text.lstrip("-")) > SHEET_DIGITS):
            self._kinds_of_texts[name].add(NUMBER)

    def _concluded(self, name: str, is_typed: bool) -> Formats:
        formats, texts = self._formats[name], self._kinds_of_texts[name]
        if self._has_types:
            return {kind: shown for kind, shown in formats.items() if is_typed or kind not in texts}
        loses_zeros = name in self._with_trailing_zeros and formats[NUMBER] == GENERAL
        return {} if texts or loses_zeros else formats
