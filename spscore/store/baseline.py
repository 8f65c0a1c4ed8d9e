"""The baseline: what a paired test needs of earlier dumps, and none of their text."""

import re
import shlex
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.errors import InputError, quoted
from spscore.store.records import Fields, decode_record, write_record

FORMAT_VERSION = 2
AUC_DIGITS = 4
PAIRED_BY = ("content", "id", "position")
"""What can identify a row, from the surest to the weakest."""
_SETTINGS = (
    *("name", "signature", "paired_by", "data_hash", "unit", "gold_parts", "label_form"),
    *("loss", "auc_rule", "answer_rule"),
)
_COLUMNS = {"keys": "<i8", "identities": "<i8", "groups": "<i8", "losses": "<f8", "grades": "<f8", "answered": "?"}
"""The fields that are stored as they are, and the arrays that are stored packed, with the type of each."""

Label = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ScoredSet:
    """One side of a comparison, made from a dump or read from a baseline. Each array has one value per row."""

    name: str
    source: str
    """What a message calls it."""
    signature: str
    paired_by: str
    """What identifies a row: its "content", "id" or "position"."""
    data_hash: str
    unit: str | None
    gold_parts: int | None
    """Where each model has rows of its own, the number of parts that the examples truly have. Otherwise None."""
    label_form: str | None
    """How the labels in `keys` were given, since keys of different forms never match. It is None if not known."""
    loss: str
    auc_rule: str
    answer_rule: str
    keys: Ints
    """The hash of each row's identity and label."""
    identities: Ints | None
    """The hash of each row's identity alone. It is None if not known, as in the baseline of a model's run."""
    labelled: Bools
    """A baseline holds only labelled rows."""
    groups: Ints | None
    """It is None if no rows are known to be related."""
    losses: Floats
    grades: Floats | None
    """How right each row is, where that is known and is not 1 − loss."""
    confidences: Mapping[str, Floats]
    """A baseline keeps only their order."""
    answered: Bools | None
    """Which rows the threshold answered, if the dump had an `abstain` column."""
    text_columns: tuple[str, ...] = ()
    """The columns that identify the rows of a table, for messages. They are not stored."""
    aucs: Mapping[str, float] = field(default_factory=dict)
    """These are for people who read a diff. The gate computes the AUCs again on the rows that it can pair."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def has_own_rows(self) -> bool:
        return self.gold_parts is not None

    def take(self, rows: Ints) -> "ScoredSet":
        columns: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **columns, confidences={name: values[rows] for name, values in self.confidences.items()})


_SYNONYMS = {
    "entailment": ("entails", "entail", "entailed", "e"),
    "neutral": ("neu", "n"),
    "contradiction": ("contradicts", "contradict", "contradictory", "c"),
    "non entailment": ("not entailment", "nonentailment", "no entailment", "not entailed", "non entailed"),
    "positive": ("pos",),
    "negative": ("neg",),
    "duplicate": ("duplicates", "is duplicate", "paraphrase", "equivalent"),
    "not duplicate": (
        *("non duplicate", "no duplicate", "not duplicates"),
        *("not paraphrase", "non paraphrase", "not equivalent"),
    ),
    "1": ("true", "yes"),
    "0": ("false", "no"),
}
_KEYS = {synonym: key for key, synonyms in _SYNONYMS.items() for synonym in synonyms}
_WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]{1,18})([.,]0*)?([eE][+-]?0+)?")


@lru_cache(maxsize=1024)
def label_key(label: str) -> str:
    """Return the form of a label that a row's key hashes. It is part of the stored format, so it must never change.

    It tells fewer labels apart than `labels.synonyms` does, which is harmless here: it only pairs rows that already
    have the same texts or id, and judges no prediction.
    """
    label = label.strip().replace("−", "-")
    if number := _WHOLE_NUMBER.fullmatch(label):
        return str(int(number[1]))
    if label in ("–", "—"):
        return "-"
    words = " ".join(re.sub(r"(?<=\w)-|[\s_]", " ", unicodedata.normalize("NFKC", label).casefold()).split())
    return _KEYS.get(words, words)


class _StoredSet(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    rows: int
    auc: dict[str, float]
    coverage: float | None = None
    signature: str
    paired_by: str
    data_hash: str
    unit: str | None = None
    gold_parts: int | None = None
    label_form: str | None = None
    loss: str
    auc_rule: str
    answer_rule: str
    keys: bytes
    identities: bytes | None = None
    groups: bytes | None = None
    losses: bytes
    grades: bytes | None = None
    ranks: dict[str, bytes]
    answered: bytes | None = None

    def __post_init__(self) -> None:
        if self.paired_by not in PAIRED_BY:
            raise ValueError(f"rows cannot be paired by {quoted(self.paired_by)}")
        if self.gold_parts is not None and self.groups is None:
            raise ValueError("a set of entities has no groups")


@dataclass(frozen=True)
class _Record:
    format_version: int
    sets: tuple[_StoredSet, ...]
    """Newest first."""


def write_baseline(path: Path, sets: Sequence[ScoredSet]) -> None:
    write_record(path, _Record(FORMAT_VERSION, tuple(map(_stored, sets))))


def update_hint(path: Path) -> str:
    return f"Write it with: spscore check DUMP {shlex.quote(f'--baseline={path}')} --update"


def read_baseline(path: Path) -> list[ScoredSet]:
    if not path.is_file():
        raise InputError(f"{path}: no such baseline.\n{update_hint(path)}")
    remedy = "A baseline is the JSON file that --update writes. Restore it from version control, or name another."
    record = decode_record(path.read_bytes(), _Record, FORMAT_VERSION, path, remedy, upgrade=_upgraded)
    try:
        return list(map(_loaded, record.sets))
    except (zlib.error, ValueError, OverflowError) as error:
        raise InputError(f"{path}: is damaged: {error}.\n{remedy}") from error


def _stored(scored: ScoredSet) -> _StoredSet:
    columns: dict[str, Any] = {
        name: None if (values := getattr(scored, name)) is None else _packed(values, dtype)
        for name, dtype in _COLUMNS.items()
    }
    levels = {method: np.unique(-values, return_inverse=True)[1] for method, values in scored.confidences.items()}
    return _StoredSet(
        **{name: getattr(scored, name) for name in _SETTINGS},
        rows=len(scored),
        auc={method: round(auc, AUC_DIGITS) for method, auc in scored.aucs.items()},
        coverage=None if scored.answered is None else round(float(scored.answered.mean()), 4),
        **columns,
        ranks={method: _packed(level, "<u4") for method, level in levels.items()},
    )


def _loaded(stored: _StoredSet) -> ScoredSet:
    columns: dict[str, Any] = {
        name: None if (packed := getattr(stored, name)) is None else _unpacked(packed, dtype, stored.rows)
        for name, dtype in _COLUMNS.items()
    }
    ranks = {method: _unpacked(packed, "<u4", stored.rows) for method, packed in stored.ranks.items()}
    return ScoredSet(
        **{name: getattr(stored, name) for name in _SETTINGS},
        **columns,
        source=f"the baseline's {quoted(stored.name)}",
        labelled=np.ones(stored.rows, bool),
        confidences={method: -level.astype(np.float64) for method, level in ranks.items()},
        aucs=stored.auc,
    )


def _packed(values: NDArray[Any], dtype: str) -> bytes:
    return zlib.compress(values.astype(dtype).tobytes(), 9)


def _unpacked(packed: bytes, dtype: str, rows: int) -> NDArray[Any]:
    size, stream = rows * np.dtype(dtype).itemsize, zlib.decompressobj()
    content = stream.decompress(packed, size + 1)
    if len(content) != size or not stream.eof:
        raise ValueError(f"a column does not hold {rows} rows")
    return np.frombuffer(content, dtype)


class _Version1Set(msgspec.Struct):
    """The fields that version 2's are derived from."""

    signature: str
    examples: str | None = None


def _upgraded(fields: Fields) -> Fields:
    if fields["format_version"] >= 2:
        return fields
    return fields | {"sets": list(map(_upgraded_set, msgspec.convert(fields.get("sets"), list[Fields])))}


def _upgraded_set(fields: Fields) -> Fields:
    """Version 1 had these settings only inside its signature, and the number of gold parts at the end of `examples`."""
    earlier = msgspec.convert(fields, _Version1Set)
    signed = dict(part.partition(":")[::2] for part in earlier.signature.split("|"))
    return fields | {
        "data_hash": signed.get("data"),
        "unit": signed.get("unit"),
        "answer_rule": signed.get("answers", "squad"),
        "gold_parts": earlier.examples and msgspec.convert(earlier.examples.rpartition(":")[2], int, strict=False),
    }
