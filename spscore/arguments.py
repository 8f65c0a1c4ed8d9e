"""Argument forms that the verbs share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from spscore.errors import InputError, quoted

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
Pairs = str | Sequence[str] | Mapping[Any, Any]
Numbers = float | Sequence[float]
Rows = Any
"""A list of dicts, a DataFrame, an Arrow table or a `datasets.Dataset`."""


def names(value: Names | None) -> tuple[str, ...]:
    """Parse "a,b" or ["a", "b"]."""
    parts = value.split(",") if isinstance(value, str) else map(str, () if value is None else value)
    return tuple(part.strip() for part in parts if part.strip())


def pairs(flag: str, value: Pairs | None, example: str) -> dict[str, str]:
    """Parse "a=x,b=y", ["a=x", "b=y"] or {"a": "x", "b": "y"}."""
    if isinstance(value, Mapping):
        return {str(key): "" if item is None else str(item) for key, item in value.items()}
    found: dict[str, str] = {}
    for entry in [value] if isinstance(value, str) else value or ():
        # If an entry has only one pair, a comma is part of a name.
        for pair in names(entry) if entry.count("=") > 1 else [entry]:
            key, equals, item = map(str.strip, pair.rpartition("="))
            if not equals:
                raise InputError(f"{flag} takes pairs such as {example}, not {quoted(pair)}.")
            if found.setdefault(key, item) != item:
                raise InputError(f"{flag} gives {quoted(key)} twice.")
    return found


def numbers(value: float | str | Iterable[float]) -> tuple[float, ...]:
    parts: Iterable[float | str] = (
        names(value) if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    )
    return tuple(dict.fromkeys(map(float, parts)))


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def is_several(data: object, *kinds: type) -> bool:
    """Return whether `data` is a list of paths or of `kinds`, as opposed to a list of rows."""
    return isinstance(data, list | tuple) and bool(data) and all(is_path(d) or isinstance(d, kinds) for d in data)


def each(data: Any, *kinds: type) -> list[Any]:
    return list(data) if is_several(data, *kinds) else [data]
