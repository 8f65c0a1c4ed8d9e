"""One cell of a file, and how it is read as text."""

import datetime
import json
import math
from collections.abc import Iterator, Mapping, Set

import numpy as np

from spscore.errors import listed, printable, quoted

MISSING = ...
"""Stands for a cell that its row does not have. A cell that is there and null is None."""


class RowError(Exception):
    """A fault in one row, which --skip-bad-rows can skip. The reader adds the file and the line."""


class FailedFormula(str):
    """What a spreadsheet shows for a formula that has no result, such as #NAME?."""


class SheetCell(str):
    """The text of a spreadsheet's number, date or boolean, with the format that it is shown in."""

    __slots__ = ("number_format",)
    number_format: str


def cell_text(value: object) -> str | None:
    """Return any cell as text, or None if it is missing, null or NaN."""
    if type(value) in (str, int):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if value is None or value is MISSING or (isinstance(value, float) and math.isnan(value)):
        return None
    # These are pandas' missing values. They are told by name, because pandas need not be installed.
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def required_text(value: object, column: str) -> str:
    """Return a cell that must hold one text. Raise `RowError` if it holds anything else."""
    if type(value) is str:
        return value
    if value is MISSING:
        raise RowError(f"the row has no {quoted(column)}.")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    if isinstance(value, Mapping) and value:
        raise RowError(
            f"{quoted(column)} holds an object where a text should be. Its fields are: {listed(value)}.\n"
            f"Name one in --columns, as {printable(column)}.FIELD"
        )
    if isinstance(value, list | tuple | Mapping | Set | Iterator) or getattr(value, "ndim", 0) > 0:
        raise RowError(f"{quoted(column)} holds a list or an object where a text should be.")
    if isinstance(value, FailedFormula):
        raise RowError(f"{quoted(column)} holds the spreadsheet error {quoted(value)} where a text should be.")
    text = cell_text(value)
    if text is None:
        raise RowError(f"{quoted(column)} is null where a text should be.")
    return text


def is_blank(value: object) -> bool:
    return not isinstance(value, (list, dict)) and not (cell_text(value) or "").strip()
