"""Slices: the rows of a dump that share a value in some column."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Ints
from spscore.data.columns import plain
from spscore.data.labels.synonyms import spelling
from spscore.errors import InputError, listed, quoted
from spscore.store.dump import PART, STAGE, Dump, kept_name

MAX_SLICES = 1000
BLANK = "(blank)"
_LEADING_ZERO = re.compile(r"[+-]?0\d")


def sliceable_columns(dump: Dump) -> list[str]:
    own = ("label", "prediction", PART) if dump.provenance.conditions.unit else ("label", "prediction")
    return [*dump.provenance.kept, *filter(dump.has, own), *([STAGE] if dump.provenance.cascade else [])]


def find_slice_column(dump: Dump, name: str) -> str | None:
    """Return the dump's name for a column, whatever its letter case and punctuation."""
    offered = sliceable_columns(dump)
    if name in offered:
        return name
    wanted = plain(name), plain(kept_name(name))
    return next((column for one in wanted for column in offered if plain(column) == one != ""), None)


def slice_column(dump: Dump, name: str, flag: str, refused: Sequence[str] = ()) -> str:
    """Return the dump's name for a column. If it has none, the error offers all but the `refused` columns."""
    if (column := find_slice_column(dump, name)) is None:
        remedy = "\nScore with --keep to copy it to the dump." if dump.provenance.scored_by else ""
        offered = listed(one for one in sliceable_columns(dump) if one not in refused) or "none"
        raise InputError(f"{dump.name}: has no column {quoted(name)} for {flag}. It could use: {offered}.{remedy}")
    return column


def slices_of(dump: Dump, column: str, flag: str) -> dict[str, Ints]:
    """Return `rows_by_value`, and refuse a column that has too many values."""
    slices = rows_by_value(dump, column)
    if len(slices) > MAX_SLICES:
        raise InputError(
            f"{dump.name}: {quoted(column)} has {len(slices):,} values, and {flag} takes at most {MAX_SLICES:,}.\n"
            "Name a column with fewer."
        )
    return slices


def rows_by_value(dump: Dump, column: str) -> dict[str, Ints]:
    """Return the rows of each value, the largest slice first. "Gold" and "gold" are one value, as are 1 and 1.0."""
    codes, values = _encoded(dump, column)
    names: dict[str, str] = {}
    for code in sorted(range(len(values)), key=values.__getitem__):
        names.setdefault(_key(values[code]), values[code].strip() or BLANK)
    members = split_by(_positions(codes, values, list(names.values())), len(names))
    return dict(sorted(zip(names.values(), members, strict=True), key=lambda item: (-len(item[1]), item[0])))


def positions_among(dump: Dump, column: str, known: Sequence[str]) -> Ints:
    """Return the position of each row's value in `known`, or the length of `known` if it is not there."""
    return _positions(*_encoded(dump, column), known)


def split_by(positions: Ints, count: int) -> list[Ints]:
    """Return the rows at each position from 0 to below `count`."""
    ends = np.bincount(positions, minlength=count).cumsum()
    return np.split(positions.argsort(kind="stable"), ends[:-1])


def _positions(codes: Ints, values: Sequence[str], known: Sequence[str]) -> Ints:
    position = {_key(value): number for number, value in enumerate(known)}
    return np.array([position.get(_key(value), len(known)) for value in values], np.int64)[codes]


def _encoded(dump: Dump, column: str) -> tuple[Ints, list[str]]:
    texts = dump.texts(column)
    texts = texts.cast(pa.string()) if pa.types.is_integer(texts.type) else texts
    encoded = pc.dictionary_encode(texts.fill_null(""))
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _key(value: str) -> str:
    """A number with a leading zero is a code, so "007" is not "7"."""
    value = value.strip() or BLANK
    return value.casefold() if _LEADING_ZERO.match(value) else spelling(value)
