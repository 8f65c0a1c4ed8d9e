"""The baseline: what a paired test needs of earlier dumps, and none of their text."""

import shlex
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.errors import InputError
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class BaselineSet:
    name: str
    signature: str
    paired_by: str
    loss: str
    auc_rule: str
    aucs: Mapping[str, float]
    """These are for people who read a diff. The gate computes the AUCs again on the rows that it can pair."""
    keys: Ints
    """One key per labelled row, in ascending order."""
    losses: Floats
    ranks: Mapping[str, Ints]
    """For each method, each row's level of confidence; 0 is the most confident."""
    answered: Bools | None = None
    """Which rows the threshold answered, if the dump had an `abstain` column."""
    examples: str | None = None
    groups: Ints | None = None
    """Where each model has rows of its own, what identifies the examples as a whole, and each row's group."""


class _StoredSet(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    rows: int
    auc: dict[str, float]
    signature: str
    paired_by: str
    loss: str
    auc_rule: str
    keys: bytes
    losses: bytes
    ranks: dict[str, bytes]
    coverage: float | None = None
    answered: bytes | None = None
    examples: str | None = None
    groups: bytes | None = None


@dataclass(frozen=True)
class _Record:
    format_version: int
    sets: tuple[_StoredSet, ...]
    """Newest first."""


def write_baseline(path: Path, sets: Sequence[BaselineSet]) -> None:
    stored = (
        _StoredSet(
            s.name,
            len(s.keys),
            {method: round(auc, 4) for method, auc in s.aucs.items()},
            *(s.signature, s.paired_by, s.loss, s.auc_rule),
            _packed(s.keys, "<i8"),
            _packed(s.losses, "<f8"),
            {method: _packed(ranks, "<u4") for method, ranks in s.ranks.items()},
            None if s.answered is None else round(float(s.answered.mean()), 4),
            None if s.answered is None else _packed(s.answered, "u1"),
            s.examples,
            None if s.groups is None else _packed(s.groups, "<i8"),
        )
        for s in sets
    )
    write_record(path, _Record(FORMAT_VERSION, tuple(stored)))


def update_hint(path: Path) -> str:
    return f"Write it with: spscore check DUMP {shlex.quote(f'--baseline={path}')} --update"


def read_baseline(path: Path) -> list[BaselineSet]:
    if not path.is_file():
        raise InputError(f"{path}: no such baseline.\n{update_hint(path)}")
    remedy = "A baseline is the JSON file that --update writes. Restore it from version control, or name another."
    record = decode_record(path.read_bytes(), _Record, FORMAT_VERSION, path, remedy)
    try:
        return [
            BaselineSet(
                name=s.name,
                signature=s.signature,
                paired_by=s.paired_by,
                loss=s.loss,
                auc_rule=s.auc_rule,
                aucs=s.auc,
                keys=_unpacked(s.keys, "<i8", s.rows),
                losses=_unpacked(s.losses, "<f8", s.rows),
                ranks={method: _unpacked(ranks, "<u4", s.rows).astype(np.int64) for method, ranks in s.ranks.items()},
                answered=None if s.answered is None else _unpacked(s.answered, "u1", s.rows).astype(bool),
                examples=s.examples,
                groups=None if s.groups is None else _unpacked(s.groups, "<i8", s.rows),
            )
            for s in record.sets
        ]
    except (zlib.error, ValueError, OverflowError) as error:
        raise InputError(f"{path}: is damaged: {error}.\n{remedy}") from error


def _packed(values: NDArray[Any], dtype: str) -> bytes:
    return zlib.compress(values.astype(dtype).tobytes(), 9)


def _unpacked(packed: bytes, dtype: str, rows: int) -> NDArray[Any]:
    size, stream = rows * np.dtype(dtype).itemsize, zlib.decompressobj()
    content = stream.decompress(packed, size + 1)
    if len(content) != size or not stream.eof:
        raise ValueError(f"a column does not hold {rows} rows")
    return np.frombuffer(content, dtype)
