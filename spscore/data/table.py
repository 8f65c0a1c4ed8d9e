"""What every container gives: named columns, and records that can be read more than once."""

import datetime
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from spscore.errors import InputError, quoted


class RowError(Exception):
    """A fault of one row, which --skip-bad-rows may pass over. The reader adds the file and line."""


class FailedFormula(str):
    """What a spreadsheet shows for a formula that has no result, such as #NAME?."""


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    cells: Mapping[str, object]


@dataclass(frozen=True, slots=True)
class BadRow:
    line: int
    problem: str


Records = Iterator[Record | BadRow]


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    records: Callable[[Sequence[str]], Records]
    """Reads from the start. Each record has at least those of the given columns that its row has."""
    unit: str = "line"
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a column of class numbers, the names that the file gives them."""

    def error(self, row: BadRow) -> InputError:
        return InputError(f"{self.name}, {self.unit} {row.line}: {row.problem}")


def cell_text(value: object) -> str | None:
    """Any cell as text, or None where it is empty in the format's own way (null, NaN)."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def required_text(cells: Mapping[str, object], column: str) -> str:
    if column not in cells:
        raise RowError(f"the row has no {quoted(column)}.")
    return as_text(cells[column], column)


def as_text(value: object, column: str) -> str:
    if isinstance(value, list | tuple | dict | np.ndarray):
        raise RowError(f"{quoted(column)} holds a list or an object where a text should be.")
    if isinstance(value, FailedFormula):
        raise RowError(f"{quoted(column)} holds the spreadsheet error {quoted(value)} where a text should be.")
    text = cell_text(value)
    if text is None:
        raise RowError(f"{quoted(column)} is null where a text should be.")
    return text


def is_blank(value: object) -> bool:
    return not isinstance(value, list | dict) and not (cell_text(value) or "").strip()
