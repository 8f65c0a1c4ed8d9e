"""A file's labels, matched to a model's classes."""

import difflib
import logging
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from spscore.data.cells import RowError
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import NON_ENTAILMENT, UNLABELLED, is_nli, meaning, spelling
from spscore.data.options import ReadOptions
from spscore.errors import InputError, listed, printable, quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelReading:
    """What was learnt about a file's labels by reading all of it."""

    merged_classes: tuple[str, ...] = ()
    """If the file has fewer classes than the model, the class that each of the model's is judged as."""
    by_position: Mapping[str, str] = field(default_factory=dict)
    """The classes that were matched only by their number, with that number."""
    classes: tuple[str, ...] = ()
    """The classes that were found in a file to train on."""
    class_of_key: Mapping[str, str] = field(default_factory=dict)
    """Such a file's labels are read as keys, because a class's name is known only at the end."""


class LabelMatcher:
    def __init__(self, classes: tuple[str, ...], options: ReadOptions, class_names: Sequence[str] = ()) -> None:
        self._classes, self._rules = classes, LabelRules(options, class_names)
        self._nli = is_nli(classes)
        self._meanings = {meaning(name) for name in classes}
        self._matched: dict[str, str | None] = {}
        self._by_position: dict[str, str] = {}
        self._mapped = {key: self._target(name) for key, name in self._rules.label_map.items()}

    def match(self, label: str) -> str | None:
        """Return the class's name, the label itself if it is out of scope, or None if it means unlabelled."""
        if label not in self._matched:
            self._matched[label] = self._match(label)
        return self._matched[label]

    def knows(self, label: str) -> bool:
        return self._by_name(label) is not None

    def conclude(self, file: str) -> LabelReading:
        """Log how the labels were read, unless it was simply by name."""
        spellings = {spelling(label): name for label, name in self._matched.items()}
        if spellings.keys() - {"", "-"} == {"-1", "1"} and spellings["-1"] is None and len(self._classes) == 2:
            log.warning(
                "%s: its labels are 1 and -1, and -1 means unlabelled.\nIf it is a class, use --label-map=%s.",
                file,
                shlex.quote(f"-1={self._classes[0]}"),
            )
        if self._by_position:
            pairs = (f"{self._by_position[name]}={name}" for name in self._classes if name in self._by_position)
            log.info("%s: its labels are numbers, read in the model's order: %s", file, listed(pairs))
        elif self._rules.class_names:
            log.info("%s: label numbers are read by the file's own names: %s", file, listed(self._rules.class_names))
        merged_classes: tuple[str, ...] = ()
        if NON_ENTAILMENT in self._matched.values() and self._is_three_way:
            log.info("%s: neutral and contradiction are judged together, as %s", file, NON_ENTAILMENT)
            merged_classes = tuple(name if meaning(name) == "entailment" else NON_ENTAILMENT for name in self._classes)
        return LabelReading(merged_classes, dict(self._by_position))

    @property
    def _is_three_way(self) -> bool:
        return self._meanings == {"entailment", "neutral", "contradiction"}

    def _match(self, label: str) -> str | None:
        spelled, name = spelling(label), self._rules.name(label)
        for candidate in (spelled, spelling(name)):
            if candidate in self._mapped:
                return self._mapped[candidate]
            if candidate in self._rules.out_of_scope:
                if self._by_name(name):
                    raise InputError(f"--out-of-scope {quoted(name)} is one of the model's classes.")
                return name.strip()
        if match := self._by_name(name):
            return match
        if spelled in UNLABELLED:
            return None
        # A name that the file gives a number outranks the number, unless the model has no names to match.
        number = label if self._unnamed and not meaning(name).isdecimal() else name
        if (self._rules.has_name(label) or not self._rules.class_names) and (match := self._by_number(number)):
            self._by_position[match] = meaning(number)
            return match
        raise RowError(self._unknown(name))

    def _by_name(self, label: str) -> str | None:
        forms: tuple[Callable[[str], str], ...] = (str.strip, spelling, lambda name: meaning(name, self._nli))
        for form in forms:
            matches = [name for name in self._classes if form(name) == form(label)]
            if len(matches) == 1:
                return matches[0]
        if meaning(label) == "non entailment" and self._is_three_way:
            return NON_ENTAILMENT
        if meaning(label, self._nli) in ("neutral", "contradiction") and self._meanings == {
            "entailment",
            "non entailment",
        }:
            return self._by_name(NON_ENTAILMENT)
        return None

    def _by_number(self, label: str) -> str | None:
        number = meaning(label)
        # Where the classes are themselves numbers, a number that is not among them is not a position.
        numbered = any(spelling(name).removeprefix("-").isdecimal() for name in self._classes)
        in_range = number.isdecimal() and len(number) < 10 and int(number) < len(self._classes)
        is_word = spelling(label) in ("yes", "no") and len(self._classes) > 2
        return self._classes[int(number)] if in_range and not numbered and not is_word else None

    @property
    def _unnamed(self) -> bool:
        return all(re.fullmatch(r"LABEL_\d+", name) for name in self._classes)

    def _target(self, name: str) -> str | None:
        match = self._by_name(name) or self._by_number(name)
        if match is None and spelling(name) not in UNLABELLED:
            raise InputError(f"--label-map: {quoted(name)} is not one of the model's labels ({listed(self._classes)}).")
        return match

    def _unknown(self, label: str) -> str:
        short = printable(label.strip()[:60])
        problem = f"label {quoted(label)} is not one of the model's ({listed(self._classes)}).\n"
        nearest = [*difflib.get_close_matches(short, self._classes, 1), self._classes[-1]][0]
        remedy = f"Map it, for example with --label-map {shlex.quote(f'{short}={nearest}')}, "
        if self._unnamed:
            return problem + remedy + "or name the model's classes with `spscore export --labels`."
        return problem + remedy + f"or use --out-of-scope {shlex.quote(short)} if the model has no class for it."
