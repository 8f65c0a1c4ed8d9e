"""Argument forms that the verbs share."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from spscore.errors import InputError, printable, quoted

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
Pairs = str | Sequence[str] | Mapping[Any, Any]
Numbers = float | Sequence[float]
Rows = Any
"""A list of dicts, a dict of columns, a DataFrame, an Arrow table, a `datasets.Dataset`, or an array of texts."""
Gold = PathLike | Sequence[PathLike] | Mapping[Any, Any] | Rows
"""Files of gold answers, their rows, or a dict that gives each id's answers."""

_FILE_NAME = re.compile(r"[^\n\0]{1,240}\.[A-Za-z]{2,8}|\S*/\S*")
PASS_TEXTS = 'To score texts from Python, pass rows: [{"text": text} for text in texts].'


def names(value: Names | None) -> tuple[str, ...]:
    """Parse "a,b" or ["a", "b"]. A number is a name too."""
    if isinstance(value, str):
        parts: Iterable[object] = value.split(",")
    else:
        parts = () if value is None else _items(value)
    return tuple(filter(None, (_name(part).strip() for part in parts)))


def pairs(flag: str, value: Pairs | None, example: str) -> dict[str, str]:
    """Parse "a=x,b=y", ["a=x", "b=y"], [("a", "x")] or {"a": "x", "b": "y"}."""
    if value is not None and hasattr(value, "items") and getattr(value, "ndim", 1) == 1:
        return {_side(key): _side(item) for key, item in value.items()}
    found: dict[str, str] = {}
    for entry in () if value is None else _items(value):
        if isinstance(entry, tuple | list) and len(entry) == 2:
            parsed = [(_side(entry[0]), _side(entry[1]))]
        else:
            parsed = [_pair(flag, text, example) for text in _split_pairs(entry)]
        for key, item in parsed:
            if found.setdefault(key, item) != item:
                raise InputError(f"{flag} gives {quoted(key)} twice.")
    return found


def _split_pairs(entry: object) -> list[object]:
    # If an entry has only one pair, a comma is part of a name.
    if not isinstance(entry, str) or entry.count("=") < 2:
        return [entry]
    texts: list[str] = []
    for text in names(entry):
        if "=" not in text and texts and texts[-1].startswith("choices="):
            texts[-1] += f",{text}"
        else:
            texts.append(text)
    return [*texts]


def _pair(flag: str, text: object, example: str) -> tuple[str, str]:
    if not isinstance(text, str) or "=" not in text:
        raise InputError(f"{flag} takes pairs such as {example}, not {quoted(text)}.")
    key, _, item = text.rpartition("=")
    return key.strip(), item.strip()


def _side(value: object) -> str:
    """Return one side of a pair. A missing value is blank, and a list names several columns."""
    if isinstance(value, list | tuple):
        return "+".join(map(_name, value))
    return "" if _is_missing(value) else _name(value)


def _name(value: object) -> str:
    if _is_missing(value) or callable(value) or (isinstance(value, Iterable) and not isinstance(value, str)):
        raise InputError(f"{quoted(repr(value))} is not a name.\nPass a text or a number, or a list of them.")
    return str(value)


def _is_missing(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def _items(value: Any) -> Iterable[Any]:
    """Return the items of a list, a Series or an array. Any other value is the only item."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def numbers(value: float | str | Iterable[float]) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(map(float, names(value) if isinstance(value, str) else _items(value))))
    except (TypeError, ValueError) as error:
        raise InputError(f"{quoted(repr(value))} is not a number or a list of numbers.") from error


def number(value: float | str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{quoted(repr(value))} is not a number.") from error


def optional_number(value: float | str | None) -> float | None:
    """A whole number stays one, because results give a limit back as it was given."""
    return value if value is None or type(value) is int else number(value)


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def is_several(data: object, *kinds: type) -> bool:
    """Return whether `data` is a list of paths or of `kinds`, as opposed to a list of rows."""
    return isinstance(data, list | tuple) and bool(data) and all(is_path(d) or isinstance(d, kinds) for d in data)


def each(data: Any, *kinds: type) -> list[Any]:
    """Return the sources in `data`. Texts that were passed where paths belong are refused before anything uses them."""
    sources = list(data) if is_several(data, *kinds) else [data]
    for text in (source for source in sources if isinstance(source, str)):
        if text != "-" and not _FILE_NAME.fullmatch(text) and not os.path.lexists(text):
            raise InputError(f"{printable(text[:200]) or quoted(text)}: no such file.\n{PASS_TEXTS}")
    return sources
