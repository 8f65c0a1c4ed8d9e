"""Tags such as B-PER, the entities that a run of them marks, and entities as columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spscore.arrays import Bools, Ints
from spscore.data.labels.gold import NOTHING
from spscore.data.list_arrays import lists_of, offsets_of

OUTSIDE = "O"
NAME_THE_NUMBERS = "Give each number its tag, as in --label-map 0=O,1=B-PER,2=I-PER"
UNTYPED = "entity"
"""The type of the tags B and I, which name none."""

_PREFIXED = re.compile(r"([BIESLUM])[-_](.+)", re.IGNORECASE)
_SUFFIXED = re.compile(r"(.+)[-_]([BIES])")
Span = tuple[int, int, str]
"""An entity's start, end and type."""


class Tag(NamedTuple):
    position: str
    """B, I, E or S. BILOU's L and U are E and S, and BMES's M is I."""
    type: str | None
    """None outside every entity."""


def parse_tag(name: str, word_by_word: bool = False) -> Tag:
    """A bare type such as PER continues an entity, unless the tags are `word_by_word`, as parts of speech are."""
    name = name.strip()
    if word_by_word:
        return Tag("S", name)
    if name in (OUTSIDE, "o", "0"):
        return Tag(OUTSIDE, None)
    if match := _PREFIXED.fullmatch(name):
        letter = match[1].upper()
        return Tag({"L": "E", "U": "S", "M": "I"}.get(letter, letter), match[2])
    if match := _SUFFIXED.fullmatch(name):
        return Tag(match[2], match[1])
    return Tag(name, UNTYPED) if name in ("B", "I", "E", "S") else Tag("I", name)


def are_word_by_word(names: Sequence[str]) -> bool:
    """Return whether tags mark no spans: there is no O among them, and nothing that begins an entity."""
    return not any(name in (OUTSIDE, "o") or name.upper().startswith(("B-", "B_", "I-")) for name in names)


@dataclass(frozen=True)
class Spans:
    """Runs of words, in order. Words are numbered through all the rows."""

    first: Ints
    last: Ints
    type: Ints
    row: Ints

    @property
    def lengths(self) -> Ints:
        return self.last - self.first + 1


class TagSet:
    """Tags by their number."""

    def __init__(self, tags: Sequence[Tag]) -> None:
        self.types = list(dict.fromkeys(tag.type for tag in tags if tag.type is not None))
        numbers = {name: number for number, name in enumerate(self.types)}
        self._type = np.array([-1 if tag.type is None else numbers[tag.type] for tag in tags], np.int64)
        self._opens = np.array([tag.position in "BS" for tag in tags], bool)
        self._closes = np.array([tag.position in "ES" for tag in tags], bool)

    @classmethod
    def of(cls, names: Sequence[str]) -> "TagSet":
        word_by_word = are_word_by_word(names)
        return cls([parse_tag(name, word_by_word) for name in names])

    def is_inside(self, tags: Ints) -> Bools:
        return np.asarray(self._type[tags] >= 0)

    def spans(self, tags: Ints, counts: Ints) -> Spans:
        """Read rows of `counts` tags as conlleval and seqeval do, so that BIO, IOB1 and BIOES need no telling apart.

        A tag that continues nothing starts an entity.
        """
        types, bounds = self._type[tags], offsets_of(counts)
        continues = np.zeros(len(tags) + 1, bool)
        continues[1:-1] = (types[1:] == types[:-1]) & ~self._opens[tags[1:]] & ~self._closes[tags[:-1]]
        continues[bounds] = False
        first, last = np.flatnonzero((types >= 0) & ~continues[:-1]), np.flatnonzero((types >= 0) & ~continues[1:])
        return Spans(first, last, types[first], bounds.searchsorted(first, side="right") - 1)


def gold_of(found: Iterable[Span]) -> tuple[str, ...]:
    """Return a row's gold, which holds one "START END TYPE" per entity."""
    return tuple(f"{start} {end} {kind}" for start, end, kind in sorted(set(found))) or NOTHING


def entity_text(text: str | None, start: int, end: int) -> str:
    """Return an entity's characters, or its place if the text is not known."""
    return f"{start}:{end}" if text is None else text[start:end]


def spans_in(gold: Sequence[str]) -> list[Span]:
    return [(int(start), int(end), kind) for start, end, kind in (one.split(" ", 2) for one in gold if one)]


@dataclass(frozen=True)
class Entities:
    """The entities of some rows, one row's after another's."""

    row: Ints
    start: Ints
    end: Ints
    type: pa.StringArray

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of_column(cls, column: pa.ListArray) -> "Entities":
        items, row = column.flatten(), pc.list_parent_indices(column).to_numpy()
        return cls(row, _numbers(items.field("start")), _numbers(items.field("end")), items.field("type"))

    @classmethod
    def of_gold(cls, gold: pa.ListArray) -> "Entities":
        is_entity = pc.not_equal(gold.flatten(), NOTHING[0])
        parts = pc.split_pattern(gold.flatten().filter(is_entity), " ", max_splits=2)
        start, end, kind = (pc.list_element(parts, number) for number in range(3))
        return cls(pc.list_parent_indices(gold).filter(is_entity).to_numpy(), _numbers(start), _numbers(end), kind)

    def column(
        self, texts: Sequence[str | None], null: Bools | None = None, **more: NDArray[Any] | pa.Array
    ) -> pa.ListArray:
        """Return a list of entities for each of `texts`, with `more` fields. The rows in `null` get no list."""
        places = zip(self.row.tolist(), self.start.tolist(), self.end.tolist(), strict=True)
        fields = {
            "text": pa.array([entity_text(texts[row], start, end) for row, start, end in places], pa.string()),
            "start": pa.array(self.start, pa.int32()),
            "end": pa.array(self.end, pa.int32()),
            "type": self.type,
            **more,
        }
        items = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return lists_of(items, np.bincount(self.row, minlength=len(texts)), null)

    def positions_in(self, others: "Entities", with_type: bool = True) -> pa.Array:
        """Return the position of each entity among `others`, or null if it is not one of them."""
        return pc.index_in(self._keys(with_type), others._keys(with_type))

    def _keys(self, with_type: bool) -> pa.Array:
        places = np.column_stack([self.row, self.start, self.end]).astype("<i8")
        keys = pa.array(places.view("V24").ravel(), pa.binary(24)).cast(pa.binary())
        return pc.binary_join_element_wise(keys, self.type.cast(pa.binary()), b"") if with_type else keys


def _numbers(values: pa.Array) -> Ints:
    return np.asarray(values.cast(pa.int64()).to_numpy())
