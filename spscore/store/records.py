"""Versioned JSON records: the text part of every stored format."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from spscore.errors import InputError
from spscore.store.atomic import write_bytes

Record = TypeVar("Record")


@dataclass(frozen=True)
class _Versioned:
    format_version: int


def decode_record(content: bytes, kind: type[Record], newest: int, where: object, remedy: str) -> Record:
    """Parse `content` as a `kind`, ignoring keys that `kind` does not have."""
    try:
        text = content.decode()
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > newest:
            raise InputError(
                f"{where}: has format version {version}, and this spscore reads up to {newest}.\nUpgrade spscore."
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{where}: is damaged: {error}.\n{remedy}") from error


def write_record(path: Path, record: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
