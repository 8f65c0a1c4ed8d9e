"""Tags such as B-PER, and the spans that a run of them marks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spscore.arrays import Bools, Ints
from spscore.data.list_arrays import offsets_of

OUTSIDE = "O"
UNTYPED = "entity"
"""The type of the tags B and I, which name none."""

_PREFIXED = re.compile(r"([BIESLUM])[-_](.+)", re.IGNORECASE)
_SUFFIXED = re.compile(r"(.+)[-_]([BIES])")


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
