"""A multiple-choice file's options: the columns that hold them, and how its labels name the right one."""

import logging
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import find_columns, plain
from spscore.data.labels.gold import GoldPolicy, marks_of, several_labels
from spscore.data.labels.synonyms import spelling
from spscore.data.options import ReadOptions, names_flag, pairs_flag, several_columns
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted

log = logging.getLogger(__name__)

_LETTERED = re.compile(r"(choice|option|ending|answer|ans|opt|op|alternative|)([a-j])")
_NUMBERED = re.compile(r"(choices?|options?|endings?|answers?|ans|opt|sol|solution|alternative|candidate)([0-9]{1,2})")
FROM_0, FROM_1, BY_TEXT = "positions from 0", "positions from 1", "the options' texts"


def option_columns(names: Sequence[str]) -> dict[str, str]:
    """Return the largest family of columns such as A, B, C or choice1, choice2, by their options' keys."""
    families: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := _LETTERED.fullmatch(plain(name)) or _NUMBERED.fullmatch(plain(name)):
            families[match[1], match[2].isdigit()][match[2].upper()] = name
    found = max(families.values(), key=len, default={})
    return dict(sorted(found.items(), key=lambda item: item[0].zfill(2))) if len(found) > 1 else {}


def may_be_answers(options: dict[str, str]) -> bool:
    """Return whether the columns are such as answer1 and answer2, which may as well be a question's gold answers."""
    return all(re.fullmatch(r"(answers?|ans|sol|solution|candidate)[0-9]+", plain(name)) for name in options.values())


def named_option_columns(table: Table, value: str) -> dict[str, str]:
    """Return the columns that `--columns choices=a+b+c` names, by their keys. Return none if it names one column."""
    names = several_columns(value)
    if len(names) < 2 or value in table.columns:
        return {}
    found = find_columns(table, names, "--columns")
    if len(set(found)) < len(found):
        raise InputError("--columns names a column twice among the choices.")
    if list((usual := option_columns(found)).values()) == found:
        return usual
    is_numbered = all(map(str.isdigit, found)) and len(found) <= len(string.ascii_uppercase)
    return dict(zip(string.ascii_uppercase if is_numbered else found, found, strict=False))


def headerless_flag(table: Table) -> str:
    """Return the flag for a file that has a question, its options and a label in that order, if this may be one."""
    width = len(table.columns)
    if not 4 <= width <= 28:
        return ""
    labels = [
        table.columns[-1],
        *(cell_text(cell) or "" for cell in table.sample(table.columns[-1:])[table.columns[-1]]),
    ]
    keys = {*string.ascii_uppercase[: width - 2], *map(str, range(width - 1))}
    if not {label.strip().upper() for label in labels} <= keys or len(table.columns[0].split()) < 2:
        return ""
    choices = "+".join(map(str, range(2, width)))
    return pairs_flag("--columns", {"question": "1", "choices": choices, "label": str(width)})


@dataclass(frozen=True)
class Option:
    place: int
    """The option's position from 0. A blank column before it counts."""
    key: str | None
    text: str
    column: str = ""


READINGS: dict[str, Callable[[Option], str]] = {
    "the options' own keys": lambda option: option.key or "",
    FROM_0: lambda option: str(option.place),
    "letters": lambda option: _letter(option.place),
    BY_TEXT: lambda option: option.text,
    FROM_1: lambda option: str(option.place + 1),
    "the options' columns": lambda option: option.column,
}
"""How each reading names an option. Keys and letters outrank the other readings that fit equally many rows."""


def label_of(cell: object, options: Sequence[Option]) -> str:
    """Return a row's label, which may be the one item of a list."""
    text = cell_text(cell) or ""
    if not text.startswith("[") or any(option.text == text for option in options):
        return text
    labels = dict.fromkeys(marks_of(cell).chosen)
    if len(labels) > 1:
        raise several_labels(listed(labels))
    return next(iter(labels), "")


def _letter(place: int) -> str:
    return string.ascii_uppercase[place : place + 1]


class OptionLabels:
    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self._policy = GoldPolicy(options, class_names)
        self._reading, self._by_name = FROM_0, False
        self._doubt: str | None = None
        self._most_options = 0
        self._read_as: dict[str, str | None] = {}

    def settle(self, rows: Iterable[tuple[str, Sequence[Option]]]) -> None:
        """Choose the reading that fits the most of the file's labels."""
        namings = [True, False] if self._policy.class_names else [False]
        candidates = [(by_name, name) for by_name in namings for name in READINGS]
        fits, disagrees = Counter[tuple[bool, str]](), set[object]()
        for label, options in rows:
            self._most_options = max(self._most_options, options[-1].place + 1 if options else 0)
            found = {c: self._places(self._resolved(label, c[0]), options, c[1]) for c in candidates}
            fitting = [candidate for candidate in candidates if found[candidate]]
            fits.update(fitting)
            disagrees.update((a, b) for a in fitting for b in fitting if found[a] != found[b])
        best = max(candidates, key=lambda candidate: fits[candidate])
        self._by_name, self._reading = best
        rivals = [c for c in candidates if c[0] == best[0] and fits[c] == fits[best] and (best, c) in disagrees]
        self._doubt = rivals[0][1] if rivals and self._reading in (FROM_0, BY_TEXT) else None

    def places(self, label: str, options: Sequence[Option]) -> list[int]:
        """Return where in `options` those are that the label names."""
        return self._places(self._resolved(label, self._by_name), options, self._reading)

    def gold(self, label: str, options: Sequence[Option], names: Sequence[str]) -> tuple[str, ...] | None:
        given, label = label, self._resolved(label, self._by_name)
        if self._policy.is_out_of_scope(given):
            return (label.strip(),)
        places = self._places(label, options, self._reading)
        if self._policy.label_map and self._reading != BY_TEXT:
            self._read_as[given] = label.strip().upper() if places else None
        if places:
            return tuple(names[place] for place in places)
        if self._policy.is_unlabelled(given):
            return None
        raise RowError(
            f"the label {quoted(label)} is none of the choices ({listed(names)}). "
            f"The file's labels are {self._reading}.\n"
            f"Map it with --label-map. If no choice is right, use {names_flag('--out-of-scope', [label])}"
        )

    def conclude(self, file: str) -> None:
        self._policy.warn_of_merges(file, self._read_as)
        self._policy.warn_of_marks(
            file, lambda marks: f"If it means that no choice is right, use {names_flag('--out-of-scope', marks)}"
        )
        log.info("%s: its labels are read as %s", file, self._reading)

    def require_one_reading(self, file: str) -> None:
        """Refuse labels that fit two readings equally, where the two name other options."""
        if not self._doubt:
            return
        remedies = [self._remedy(reading) for reading in (self._reading, self._doubt)]
        raise InputError(
            f"{file}: its labels fit {self._reading} and {self._doubt} equally, and those name other options.\n"
            + "\n".join(remedies)
        )

    def _remedy(self, reading: str) -> str:
        if reading not in (FROM_0, FROM_1) or not _letter(self._most_options - 1):
            return f"For {reading}, write the labels as letters, with A for the first option."
        letters = {str(place + (reading == FROM_1)): _letter(place) for place in range(self._most_options)}
        return f"For {reading}, use {pairs_flag('--label-map', letters)}"

    def _resolved(self, label: str, by_name: bool) -> str:
        name = self._policy.name(label) if by_name else label
        return self._policy.label_map.get(spelling(name), name)

    @staticmethod
    def _places(label: str, options: Sequence[Option], reading: str) -> list[int]:
        """Options such as "Polish" and "polish" are told apart if the label is spelt just as one of them."""
        spelled, names = spelling(label), list(map(READINGS[reading], options))
        alike = [place for place, name in enumerate(names) if spelled and spelling(name) == spelled]
        return [place for place in alike if names[place].strip() == label.strip()] or alike
