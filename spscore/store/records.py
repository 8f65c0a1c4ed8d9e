"""Versioned JSON records: the text part of every stored format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from spscore.errors import InputError
from spscore.store.atomic import write_bytes

Record = TypeVar("Record")


@dataclass(frozen=True)
class _Versioned:
    format_version: int


Fields = dict[str, Any]
Upgrade = Callable[[Fields], Fields]
"""Takes a record's stored fields, in any version of its format, and returns the fields of the newest."""


def decode_record(
    content: bytes, kind: type[Record], newest: int, where: object, remedy: str, upgrade: Upgrade | None = None
) -> Record:
    """Parse `content` as a `kind`, ignoring keys that `kind` does not have.

    A format needs no `upgrade` while its later versions only add keys that have defaults.
    """
    try:
        fields = msgspec.json.decode(content.decode())
        version = msgspec.convert(fields, _Versioned).format_version
        if version > newest:
            raise InputError(
                f"{where}: has format version {version}, and this spscore reads up to {newest}.\nUpgrade spscore."
            )
        return msgspec.convert((upgrade(fields) if upgrade else fields) | {"format_version": newest}, kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{where}: is damaged: {error}.\n{remedy}") from error


def write_record(path: Path, record: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
