"""How a multiple-choice file names the right option. One reading serves the whole file."""

import logging
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from spscore.data.cells import RowError, cell_text
from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.label_cells import marks_of, several_labels
from spscore.data.labels.rules import LabelRules, means_unlabelled
from spscore.data.labels.synonyms import is_missing_marker, spelling
from spscore.data.options import ReadOptions
from spscore.errors import listed, quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Option:
    place: int
    """The option's position from 0. A blank column before it counts."""
    key: str | None
    text: str
    column: str = ""


FROM_0, FROM_1, TEXTS = "positions from 0", "positions from 1", "the options' texts"
READINGS: dict[str, Callable[[Option], str]] = {
    "the options' own keys": lambda option: option.key or "",
    FROM_0: lambda option: str(option.place),
    "letters": lambda option: _letter(option.place),
    TEXTS: lambda option: option.text,
    FROM_1: lambda option: str(option.place + 1),
    "the options' columns": lambda option: option.column,
}
"""How each reading names an option. If several readings fit equally many rows, the first is taken."""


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
        self._rules = LabelRules(options, class_names)
        self._reading, self._by_name = FROM_0, False
        self._doubt: str | None = None
        self._most_options = 0
        self._read_as: dict[str, str | None] = {}
        self._markers: set[str] = set()

    def settle(self, rows: Iterable[tuple[str, Sequence[Option]]]) -> None:
        """Choose the reading that fits the most of the file's labels."""
        namings = [True, False] if self._rules.class_names else [False]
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
        self._doubt = rivals[0][1] if rivals and self._reading in (FROM_0, TEXTS) else None

    def places(self, label: str, options: Sequence[Option]) -> list[int]:
        """Return where in `options` those are that the label names."""
        return self._places(self._resolved(label, self._by_name), options, self._reading)

    def gold(self, label: str, options: Sequence[Option], names: Sequence[str]) -> tuple[str, ...] | None:
        given, label = label, self._resolved(label, self._by_name)
        if spelling(label) in self._rules.out_of_scope:
            return (label.strip(),)
        places = self._places(label, options, self._reading)
        if self._rules.label_map and self._reading != TEXTS:
            self._read_as[given] = label.strip().upper() if places else None
        if places:
            return tuple(names[place] for place in places)
        if is_missing_marker(label):
            self._markers.add(label.strip())
        if means_unlabelled(label):
            return None
        raise RowError(
            f"the label {quoted(label)} is none of the choices ({listed(names)}). "
            f"The file's labels are {self._reading}.\n"
            f"Map it with --label-map. If no choice is right, use {names_flag('--out-of-scope', [label])}"
        )

    def conclude(self, file: str) -> None:
        self._rules.warn_of_merges(file, self._read_as)
        if markers := sorted(self._markers):
            log.warning(
                "%s: the label %s means unlabelled.\nIf it means that no choice is right, use %s",
                *(file, listed(markers), names_flag("--out-of-scope", markers)),
            )
        if not self._doubt:
            log.info("%s: its labels are read as %s", file, self._reading)
            return
        if self._doubt == FROM_1 and _letter(self._most_options - 1):
            letters = {str(place + 1): _letter(place) for place in range(self._most_options)}
            remedy = f"use {pairs_flag('--label-map', letters)}"
        else:
            remedy = "write the labels as letters, with A for the first option."
        log.warning(
            "%s: its labels were read as %s, but fit %s as well.\nIf that is meant, %s",
            file,
            self._reading,
            self._doubt,
            remedy,
        )

    def _resolved(self, label: str, by_name: bool) -> str:
        name = self._rules.name(label) if by_name else label
        return self._rules.label_map.get(spelling(name), name)

    @staticmethod
    def _places(label: str, options: Sequence[Option], reading: str) -> list[int]:
        """Options such as "Polish" and "polish" are told apart if the label is spelt just as one of them."""
        spelled, names = spelling(label), list(map(READINGS[reading], options))
        alike = [place for place, name in enumerate(names) if spelled and spelling(name) == spelled]
        return [place for place in alike if names[place].strip() == label.strip()] or alike
