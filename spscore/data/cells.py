"""One cell of a file, read as a text or as the list that it holds or spells out."""

import ast
import datetime
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress

import numpy as np

from spscore.errors import listed, printable, quoted

MISSING = ...
"""Stands for a cell that its row does not have. A cell that is there and null is None."""
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?+\s*+)*+\]")
_NUMPY = re.compile(rf"({_STRING})|array\(|,\s*+dtype=\w+\)|\)|(\}})(?=\s+\{{)")
_TUPLES = re.compile(r"\[\s*\(")
_STRUCTURE = re.compile(r"""\s*(\[\s*)?\{\s*["'][\w ]+["']\s*:|\s*\[\s*\[\s*["']""")
_BRACKETED = re.compile(r"\[(.*)\]", re.DOTALL)
_QUOTED_ITEM = re.compile(r"""(?:^|,)\s*+["']""")
_NUMBER = re.compile(r"[+-]?(?:[0-9.]+(?:e[+-]?[0-9]+)?%?|nan|inf)|true|false", re.IGNORECASE)
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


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
    if value is None or value is MISSING:
        return None
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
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


def structured(cell: object, column: str) -> object:
    """Parse a list or a dict that was written out as JSON or by Python. Return any other cell as it is."""
    if isinstance(cell, (np.ndarray, tuple)):
        return list(cell)
    if not isinstance(cell, str) or not (_STRINGS.fullmatch(cell.strip()) or _STRUCTURE.match(cell)):
        return cell
    return parsed_text(cell, column)


def parsed_text(cell: str, column: str) -> object:
    """Parse a text that starts like a list or an object, whatever its items are. Return any other as it is."""
    try:
        return _parsed(cell.strip()) if cell.lstrip().startswith(("[", "{")) else cell
    except _UNREADABLE as error:
        raise RowError(f"{quoted(column)} holds a list or an object that cannot be read. Write it as JSON.") from error


def listed_cell(cell: object, column: str) -> object:
    """Like `structured`, for a column that must hold a list, so that "[2, 3]" and "[New York, Paris]" are not texts."""
    cell = structured(cell, column)
    if not isinstance(cell, str) or not (bracketed := _BRACKETED.fullmatch(cell.strip())):
        return cell
    inside = bracketed[1].strip("[]").strip()
    if _QUOTED_ITEM.search(inside):
        with suppress(*_UNREADABLE):
            return _parsed(cell.strip())
        return cell
    if "," not in inside:
        # NumPy puts only spaces between numbers.
        return inside.split() if all(map(_NUMBER.fullmatch, inside.split())) else [inside]
    # Where a space follows the commas between items, the one in 1,000 is not among them.
    items = re.split(r"(?<![0-9]),|,(?![0-9]{3}\b)" if ", " in inside else ",", inside.removesuffix(","))
    return [item.strip() for item in items]


def text_of(item: object, *keys: str) -> object:
    """Return a dict's value for the first of `keys` that it has. Return anything else as it is."""
    if isinstance(item, Mapping):
        for key in keys:
            if key in item:
                return item[key]
    return item


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_float=str)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):
            # NumPy writes ['a' 'b'], which Python would read as ['ab'].
            if _STRINGS.fullmatch(text):
                return [ast.literal_eval(string) for string in re.findall(_STRING, text)]
            # Python's tuples need their brackets, which `_NUMPY` takes for the ends of arrays.
            with suppress(*_UNREADABLE):
                if _TUPLES.search(text):
                    return ast.literal_eval(text)
            return ast.literal_eval(_NUMPY.sub(lambda match: match[1] or ("}," if match[2] else ""), text))
