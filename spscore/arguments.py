"""Argument forms that the verbs share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from spscore.errors import InputError, quoted

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
Pairs = str | Sequence[str] | Mapping[Any, Any]
Rows = Any
"""A list of dicts, a DataFrame, an Arrow table or a `datasets.Dataset`."""


def names(value: Names | None) -> tuple[str, ...]:
    """Takes "a,b" or ["a", "b"]."""
    parts = value.split(",") if isinstance(value, str) else map(str, () if value is None else value)
    return tuple(part.strip() for part in parts if part.strip())


def pairs(flag: str, value: Pairs | None, example: str) -> dict[str, str]:
    """Takes "a=x,b=y", ["a=x", "b=y"] or {"a": "x", "b": "y"}."""
    if isinstance(value, Mapping):
        return {str(key): "" if item is None else str(item) for key, item in value.items()}
    found: dict[str, str] = {}
    for entry in [value] if isinstance(value, str) else value or ():
        # With one pair in an entry, a comma is part of a name.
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
    """Whether `data` is a list of paths, or of `kinds`, and so not itself a list of rows."""
    return isinstance(data, list | tuple) and bool(data) and all(is_path(d) or isinstance(d, kinds) for d in data)


def each(data: Any, *kinds: type) -> list[Any]:
    return list(data) if is_several(data, *kinds) else [data]
