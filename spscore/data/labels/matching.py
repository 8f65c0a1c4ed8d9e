"""A file's labels, matched to a model's classes."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from spscore.data.cells import RowError
from spscore.data.formats.fasttext import PREFIX
from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.advice import remedy, shifted_map, shifted_remedy, signed_map, template, whole_number
from spscore.data.labels.rules import LabelRules, means_unlabelled
from spscore.data.labels.synonyms import (
    NON_ENTAILMENT,
    has_nli_synonyms,
    has_signs,
    is_missing_marker,
    meaning,
    meanings,
    spelling,
)
from spscore.data.options import ReadOptions
from spscore.errors import InputError, listed, quoted

log = logging.getLogger(__name__)

_NAME, _POSITION, _MISSING, _UNKNOWN = "name", "position", "missing", "unknown"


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
    """`all_labels` gives every label in the file. It is called only if advice is needed."""

    def __init__(
        self,
        classes: tuple[str, ...],
        options: ReadOptions,
        class_names: Sequence[str] = (),
        all_labels: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._classes, self._rules, self._all_labels = classes, LabelRules(options, class_names), all_labels
        self._nli, self._meanings = has_nli_synonyms(classes), set(meanings(classes))
        self._matched: dict[str, str | None] = {}
        self._unknown: dict[str, None] = {}
        self._mapped = {key: self._target(name) for key, name in self._rules.label_map.items()}

    def match(self, label: str) -> str | None:
        """Return the class's name, the label itself if it is out of scope, or None if it means unlabelled."""
        label = self._bare(label)
        if label not in self._matched:
            name, rule = self._read(label)
            if rule == _UNKNOWN:
                self._unknown[label] = None
                shown = quoted(self._rules.name(label))
                raise RowError(f"label {shown} is not one of the model's ({listed(self._classes)}).\n{self._remedy}")
            self._matched[label] = name
        return self._matched[label]

    def class_of(self, label: str) -> str | None:
        """Like `match`, but without taking note of the label, and with None for one that is unknown."""
        return self._read(self._bare(label))[0]

    def knows(self, label: str) -> bool:
        return self._by_name(label) is not None

    def is_named(self, label: str) -> bool:
        """Return whether the label is a class's name, or one that --label-map or --out-of-scope gives."""
        return self._rules.mentions(label) or self.knows(label)

    def _bare(self, label: str) -> str:
        """Take fastText's prefix off a label that is not known with it."""
        return label.removeprefix(PREFIX) if label.startswith(PREFIX) and not self.is_named(label) else label

    def conclude(self, file: str) -> LabelReading:
        """Log how the labels were read, unless it was simply by name."""
        read = {label: self._read(label) for label in self._matched}
        by_position = {
            name: str(self._classes.index(name)) for name, rule in read.values() if name and rule == _POSITION
        }
        if by_position:
            pairs = (f"{by_position[name]}={name}" for name in self._classes if name in by_position)
            log.info("%s: its labels are numbers, read in the model's order: %s", file, listed(pairs))
        elif self._rules.class_names:
            log.info("%s: label numbers are read by the file's own names: %s", file, listed(self._rules.class_names))
        self._warn_of_numbers(file, by_position)
        if has_signs(self._matched) and self._read("-")[1] == _MISSING:
            log.warning("%s: the label - means unlabelled.\nIf it is a class, add %s", file, template(["-"]))
        if markers := [
            label.strip() for label, (_, rule) in read.items() if rule == _MISSING and is_missing_marker(label)
        ]:
            log.warning(
                "%s: the label %s means unlabelled.\nIf it is a class that the model lacks, use %s",
                *(file, listed(markers), names_flag("--out-of-scope", markers)),
            )
        merged_classes: tuple[str, ...] = ()
        if NON_ENTAILMENT in self._matched.values() and self._is_three_way:
            log.info("%s: neutral and contradiction are judged together, as %s", file, NON_ENTAILMENT)
            merged_classes = tuple(
                name if meaning(name, self._nli) == "entailment" else NON_ENTAILMENT for name in self._classes
            )
        # The map for labels that count from 1 assumes the model's order, so it is checked as positions are.
        from_one = {str(number): name for number, name in enumerate(self._classes, 1)}
        if self._mapped == from_one:
            by_position = {name: number for number, name in from_one.items()}
        return LabelReading(merged_classes, by_position)

    def _warn_of_numbers(self, file: str, by_position: Mapping[str, str]) -> None:
        """Warn if the numbers that were read as positions may not be positions, or if --label-map merges labels."""
        # Rows with the label that shows the shift may have been skipped, mapped, or lie beyond --limit.
        suspect = (by_position and "0" not in by_position.values()) or self._unknown or self._mapped
        shifted = self._shifted if suspect else None
        is_misread = shifted and any(
            name and shifted.get(spelling(label), name) != name and not self._rules.mentions(label)
            for label, name in self._matched.items()
        )
        advice = shifted_remedy(shifted) if shifted and is_misread else ""
        if not self._rules.warn_of_merges(file, self._matched, advice) and advice:
            log.warning("%s: its labels do not count as the model's classes do.\n%s", file, advice)
        numbers = sorted({number for number in map(whole_number, self._matched) if number is not None})
        is_scale = numbers == [-1, 1] if len(self._classes) == 2 else numbers == [-1, 0, 1] and not self._nli
        if is_scale and len(numbers) == len(self._classes) and self._read("-1")[1] == _MISSING:
            log.warning(
                "%s: its labels are %s, and -1 means unlabelled.\nIf it is a class, use %s",
                *(file, listed(numbers), pairs_flag("--label-map", signed_map(numbers, self._classes))),
            )

    @cached_property
    def _file_labels(self) -> list[str]:
        labels = (*map(self._bare, self._all_labels()), *self._matched, *self._unknown)
        return list({spelling(label): label.strip() for label in labels}.values())

    @cached_property
    def _shifted(self) -> dict[str, str] | None:
        numbers = [whole_number(label) for label in self._file_labels if not means_unlabelled(label)]
        return None if self._rules.class_names else shifted_map({n for n in numbers if n is not None}, self._classes)

    @cached_property
    def _remedy(self) -> str:
        rules = {label: self._read(label)[1] for label in self._file_labels}
        unknown, by_position = ([self._rules.name(k) for k in rules if rules[k] == r] for r in (_UNKNOWN, _POSITION))
        if self._shifted and all(spelling(label) in self._shifted for label in unknown):
            return shifted_remedy(self._shifted)
        if has_signs(rules) and "+" in unknown and self._read("-")[1] == _MISSING:
            return f"Give each label its class: {template([*unknown, '-'])}"
        naming = "\nThe model's classes can be named with `spscore export --labels`." if self._unnamed else ""
        return remedy(unknown, by_position, self._classes) + naming

    @property
    def _is_three_way(self) -> bool:
        return self._meanings == {"entailment", "neutral", "contradiction"}

    def _read(self, label: str) -> tuple[str | None, str]:
        """Return a label's class, and the rule that gave it."""
        name = self._rules.name(label)
        for candidate in (spelling(label), spelling(name)):
            if candidate in self._mapped:
                return self._mapped[candidate], _NAME
            if candidate in self._rules.out_of_scope:
                if self._by_name(name):
                    raise InputError(f"--out-of-scope {quoted(name)} is one of the model's classes.")
                return name.strip(), _NAME
        if match := self._by_name(name):
            return match, _NAME
        if means_unlabelled(label):
            return None, _MISSING
        # A name that the file gives a number outranks the number, unless the model has no names to match.
        number = label if self._unnamed and not meaning(name).isdecimal() else name
        if (self._rules.has_name(label) or not self._rules.class_names) and (match := self._by_number(number)):
            return match, _POSITION
        return None, _UNKNOWN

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
        if match is None and not means_unlabelled(name):
            raise InputError(f"--label-map: {quoted(name)} is not one of the model's labels ({listed(self._classes)}).")
        return match
