"""How a multiple-choice file names the right option. One reading serves the whole file."""

import logging
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from spscore.data.cells import RowError
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import UNLABELLED, spelling
from spscore.data.options import ReadOptions
from spscore.errors import listed, quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Option:
    key: str | None
    text: str


FROM_0, FROM_1, TEXTS = "positions from 0", "positions from 1", "the options' texts"
READINGS: dict[str, Callable[[int, Option], str]] = {
    "the options' own keys": lambda place, option: option.key or "",
    FROM_0: lambda place, option: str(place),
    "letters": lambda place, option: string.ascii_lowercase[place : place + 1],
    TEXTS: lambda place, option: option.text,
    FROM_1: lambda place, option: str(place + 1),
}
"""How each reading names an option. If several readings fit equally many rows, the first is taken."""


class OptionLabels:
    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self._rules = LabelRules(options, class_names)
        self._reading, self._by_name = FROM_0, False
        self._doubt: str | None = None

    def settle(self, rows: Iterable[tuple[str, Sequence[Option]]]) -> None:
        """Choose the reading that fits the most of the file's labels."""
        namings = [True, False] if self._rules.class_names else [False]
        candidates = [(by_name, name) for by_name in namings for name in READINGS]
        fits, disagrees = Counter[tuple[bool, str]](), set[object]()
        for label, options in rows:
            found = {c: self._places(self._resolved(label, c[0]), options, c[1]) for c in candidates}
            fitting = [candidate for candidate in candidates if found[candidate]]
            fits.update(fitting)
            disagrees.update((a, b) for a in fitting for b in fitting if found[a] != found[b])
        best = max(candidates, key=lambda candidate: fits[candidate])
        self._by_name, self._reading = best
        rivals = [c for c in candidates if c[0] == best[0] and fits[c] == fits[best] and (best, c) in disagrees]
        self._doubt = rivals[0][1] if rivals and self._reading in (FROM_0, TEXTS) else None

    def gold(self, label: str, options: Sequence[Option], names: Sequence[str]) -> tuple[str, ...] | None:
        label = self._resolved(label, self._by_name)
        if spelling(label) in self._rules.out_of_scope:
            return (label.strip(),)
        if places := self._places(label, options, self._reading):
            return tuple(names[place] for place in places)
        if spelling(label) in UNLABELLED:
            return None
        raise RowError(
            f"the label {quoted(label)} is none of the choices ({listed(names)}). "
            f"The file's labels are {self._reading}.\n"
            "Map it with --label-map, or use --out-of-scope if no choice is right."
        )

    def conclude(self, file: str) -> None:
        if self._doubt:
            log.warning(
                "%s: its labels were read as %s, but fit %s as well.\n"
                "If that is meant, give letters with --label-map 1=A,2=B.",
                *(file, self._reading, self._doubt),
            )
        else:
            log.info("%s: its labels are read as %s", file, self._reading)

    def _resolved(self, label: str, by_name: bool) -> str:
        name = self._rules.name(label) if by_name else label
        return self._rules.label_map.get(spelling(name), name)

    @staticmethod
    def _places(label: str, options: Sequence[Option], reading: str) -> list[int]:
        spelled, called = spelling(label), READINGS[reading]
        return [place for place, option in enumerate(options) if spelled and spelling(called(place, option)) == spelled]
