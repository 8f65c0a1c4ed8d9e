"""How a file counts the places in its texts, and the spans that those places mark.

Python counts code points. JavaScript and Java, and so some annotation tools, count UTF-16 units, and Go and Rust count
bytes. Some sets give a span's last place in place of the one after it.
"""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spscore.arrays import Ints
from spscore.data.cells import RowError
from spscore.data.list_arrays import offsets_of
from spscore.errors import InputError, quoted

log = logging.getLogger(__name__)

Place = tuple[int, int]


class Counting(NamedTuple):
    unit: str
    start_shift: int = 0
    end_shift: int = 0


USUAL = "characters"
UNITS = (USUAL, "utf-16", "bytes")
COUNTINGS = {
    **{unit: Counting(unit) for unit in UNITS},
    **{f"{unit}-inclusive": Counting(unit, end_shift=1) for unit in UNITS},
    "characters-from-1": Counting(USUAL, start_shift=-1),
    "characters-from-1-exclusive": Counting(USUAL, start_shift=-1, end_shift=-1),
}
"""The values of --offsets."""
_TELLING_TIES = {"utf-16": 1, "bytes": 3, "characters-inclusive": 200}
"""How many spans must fit a counting as well as the usual one, to put that in doubt.

A short span fits bytes by chance. In a script without spaces, an inclusive end fits until a span meets punctuation.
"""
_SENTENCE_MARKS = tuple("。，、！？；：")
_RULED_OUT = 50
"""A counting that has misplaced so many more spans than the usual one is tried no further."""


class Marked(NamedTuple):
    """A span as the file gives it."""

    start: int
    end: int
    type: str
    text: str | None = None
    """What the file says that the span's characters are."""
    names: tuple[str, ...] = ()
    """Its other fields that may say so. One that the text does not hold is something else, such as a canonical name."""


class CountedText:
    def __init__(self, text: str) -> None:
        self.text = text
        self._bounds: dict[str, Ints] = {}

    def position(self, offset: int, unit: str) -> int | None:
        """Return the code points before an offset. Return None if it is outside the text, or inside a character."""
        if unit == USUAL or self.text.isascii():
            return offset if 0 <= offset <= len(self.text) else None
        if unit not in self._bounds:
            codes = np.frombuffer(self.text.encode("utf-32-le", "surrogatepass"), "<u4")
            limits = [0x10000] if unit == "utf-16" else [0x80, 0x800, 0x10000]
            self._bounds[unit] = offsets_of(1 + np.searchsorted(limits, codes, "right"))
        bounds = self._bounds[unit]
        position = int(bounds.searchsorted(min(offset, bounds[-1])))
        return position if bounds[position] == offset else None

    def place(self, span: Marked, counting: Counting) -> Place | None:
        """Return a span's place in code points, or None if it marks no part of the text."""
        start = self.position(span.start + counting.start_shift, counting.unit)
        end = self.position(span.end + counting.end_shift, counting.unit)
        return None if start is None or end is None or not self.text[start:end].strip() else (start, end)

    def trimmed(self, place: Place) -> Place:
        cut = self.text[slice(*place)]
        return place[1] - len(cut.lstrip()), place[0] + len(cut.rstrip())

    def agrees(self, span: Marked, place: Place) -> bool | None:
        """Return whether the span's stated text is at `place`, or None if it states none."""
        if span.text is None and not span.names:
            return None
        cut = self.text[slice(*place)]
        if span.text is not None:
            return span.text == cut or _bare(span.text) == _bare(cut)
        if cut in span.names or _bare(cut) in map(_bare, span.names):
            return True
        return False if any(name and name in self._bare_text for name in map(_bare, span.names)) else None

    def cuts_a_word(self, place: Place) -> bool:
        pairs = (self.text[edge - 1 : edge + 1] for edge in place if 0 < edge < len(self.text))
        return any(pair.isalnum() and all(map(_ends_words_with_spaces, pair)) for pair in pairs)

    def fits(self, span: Marked, place: Place | None) -> bool:
        """Return whether a place has the span's stated text or, if it states none, is whole words and no more."""
        if place is None:
            return False
        agrees = self.agrees(span, place)
        if agrees is not None:
            return agrees
        cut = self.text[slice(*place)]
        return cut == cut.strip() and not cut.endswith(_SENTENCE_MARKS) and not self.cuts_a_word(place)

    @cached_property
    def _bare_text(self) -> str:
        return _bare(self.text)


def _bare(text: str) -> str:
    """Leave out what a tokenizer changes when it spells a span: case, accents, spaces and WordPiece's marks."""
    text = "".join(unicodedata.normalize("NFKD", text.replace("##", "")).casefold().split())
    return text if text.isascii() else "".join(c for c in text if not unicodedata.combining(c))


def _ends_words_with_spaces(character: str) -> bool:
    """Arabic and the scripts of Asia join particles to a name, or have no spaces at all."""
    return character < "\u0600" or "\u1e00" <= character <= "\u1fff"


@dataclass(frozen=True)
class Offsets:
    """The counting of one column of spans."""

    name: str = USUAL
    may_cut_words: bool = False
    fits_few: bool = False
    """Whether most of the column's spans fit no counting, so that the offsets are more likely wrong than meant."""

    def place(self, span: Marked, text: CountedText) -> Place:
        """Return a span's place in code points, less any space at its edges."""
        where, whole = f"from {span.start} to {span.end}", text.text
        if (place := text.place(span, COUNTINGS[self.name])) is None:
            raise RowError(f"the entity {where} marks no part of a text of {len(whole):,} characters.\n{self._advice}")
        agrees, place = text.agrees(span, place), text.trimmed(place)
        cut = quoted(whole[slice(*place)]) if not agrees else ""
        if agrees is False:
            stated = quoted(span.names[0] if span.text is None else span.text)
            raise RowError(f"the entity {stated} is said to be {where}, where the text has {cut}.\n{self._advice}")
        if not (agrees or self.may_cut_words) and text.cuts_a_word(place):
            problem, flag = (
                f"the entity {where} is {cut}, which starts or ends inside a word.",
                f"--offsets {self.name}",
            )
            if self.fits_few:
                raise RowError(f"{problem}\n{self._advice}\nOnly if most entities are parts of words, use {flag}")
            raise RowError(f"{problem}\nCorrect its offsets. If {cut} is the entity that is meant, use {flag}")
        return place

    @property
    def _advice(self) -> str:
        if self.fits_few:
            return "Most of the column's spans fit no way of counting. Correct them: they may be for another text."
        return f"Its offsets were read as {self.name}. Correct them, or give --offsets if they are counted another way."


def column_offsets(
    where: str, rows: Iterable[tuple[str, Sequence[Marked]]], given: str | None, are_predicted: bool = False
) -> Offsets:
    """Find how a column counts, from its spans' stated texts and the words' boundaries. Refuse it if they do not tell.

    --offsets, which is `given`, settles the gold spans. Predicted ones may come from another program, so they follow
    it only where they do not show a counting of their own. A model may well predict a part of a word.
    """
    if given and not are_predicted:
        return Offsets(given, may_cut_words=True)
    expected = given or USUAL
    evidence, own_fits = _evidence(rows, expected)
    gains = {name: counts["better"] - counts["worse"] for name, counts in evidence.items()}
    # Of countings that fit alike, the simplest comes first.
    best = max(gains, key=gains.__getitem__)
    found = evidence[best]
    # Where most spans fit either way, one faulty span must not shift all the others.
    if found["better"] > found["both"] and not (found["worse"] or found["neither"]):
        log.info("%s: its offsets are read as %s, since they do not fit as %s", where, best, expected)
        return Offsets(best, are_predicted)
    if not are_predicted and 2 * (own_fits[True] + max(gains[best], 0)) < own_fits.total():
        return Offsets(expected, fits_few=True)
    if not given and found["better"] > found["both"] + found["worse"] + found["neither"]:
        raise InputError(
            f"{where}: most of its offsets fit as {best} and not as {USUAL}, but some do not fit as {best}.\n"
            f"Use --offsets {best}"
        )
    tied = (name for name, least in _TELLING_TIES.items() if not given and _is_tied(evidence[name], least))
    if not given and (rival := best if gains[best] > 0 else next(tied, None)):
        raise InputError(
            f"{where}: its offsets may be counted as {USUAL} or as {rival}, which mark other spans.\n"
            f"Say which, with --offsets {USUAL} or --offsets {rival}\n"
            "Python counts an emoji as one character. JavaScript, Java and some annotation tools count utf-16."
        )
    return Offsets(expected, are_predicted)


def _is_tied(counts: Counter[str], least: int) -> bool:
    return counts["better"] == counts["worse"] and counts["better"] + counts["both"] >= least


def _evidence(
    rows: Iterable[tuple[str, Sequence[Marked]]], expected: str
) -> tuple[dict[str, Counter[str]], Counter[bool]]:
    """For each other counting, count the spans that it places otherwise, by which of the two countings fits them.

    Also count all spans by whether the expected counting fits them.
    """
    evidence = {name: Counter[str]() for name in COUNTINGS if name != expected}
    left, totals = dict(evidence), Counter[bool]()
    for characters, spans in rows:
        text = CountedText(characters)
        for span in spans:
            own = text.place(span, COUNTINGS[expected])
            own_fits = text.fits(span, own)
            totals[own_fits] += 1
            for name, counts in left.items():
                if (place := text.place(span, COUNTINGS[name])) == own:
                    continue
                fits = text.fits(span, place)
                if not (fits and own_fits and own and place and text.trimmed(own) == text.trimmed(place)):
                    counts[(("neither", "worse"), ("better", "both"))[fits][own_fits]] += 1
        left = {name: counts for name, counts in left.items() if counts["worse"] - counts["better"] < _RULED_OUT}
    return evidence, totals


def start_of(answers: Sequence[str], offset: int, texts: Sequence[CountedText]) -> int:
    """Return in code points an offset at which one of the `answers` is said to begin, in whatever unit it does so."""
    for unit in UNITS:
        for text in texts:
            position = text.position(offset, unit)
            if position is not None and text.text.startswith(tuple(answers), position):
                return position
    return offset
