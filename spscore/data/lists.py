"""Lists in cells: real ones in JSON and Arrow, and the ones that a CSV writer turned into text."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from spscore.data.cells import RowError
from spscore.errors import quoted

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?+\s*+)*+\]")
_NUMPY = re.compile(rf"({_STRING})|array\(|,\s*+dtype=\w+\)|\)|(\}})(?=\s+\{{)")
_TUPLES = re.compile(r"\[\s*\(")
_STRUCTURE = re.compile(r"""\s*(\[\s*)?\{\s*["'][\w ]+["']\s*:|\s*\[\s*\[\s*["']""")
_BRACKETED = re.compile(r"\[(.*)\]", re.DOTALL)
_QUOTED_ITEM = re.compile(r"""(?:^|,)\s*+["']""")
_NUMBER = re.compile(r"[+-]?(?:[0-9.]+(?:e[+-]?[0-9]+)?%?|nan|inf)|true|false", re.IGNORECASE)
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def structured(cell: object, column: str) -> object:
    """Parse a list or a dict that was written out as JSON or by Python. Return any other cell as it is."""
    if isinstance(cell, np.ndarray | tuple):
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
