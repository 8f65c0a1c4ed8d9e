"""A file's labels, matched to a model's classes, and what to tell a user whose labels are not the model's."""

import difflib
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property

from spscore.data.cells import RowError
from spscore.data.formats.plain_text import PREFIX
from spscore.data.labels.gold import GoldPolicy, LabelReading, means_unlabelled
from spscore.data.labels.synonyms import (
    NON_ENTAILMENT,
    has_nli_synonyms,
    has_signs,
    is_missing_marker,
    meaning,
    meanings,
    spelling,
    whole_number,
)
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.errors import InputError, listed, quoted

log = logging.getLogger(__name__)


_NAME, _POSITION, _MISSING, _UNKNOWN = "name", "position", "missing", "unknown"
MOST_LISTED = 12
PLACEHOLDER = "CLASS"
_POLARITY = ("negative", "neutral", "positive")


class LabelMatcher:
    """`all_labels` gives every label in the file. It is called only if advice is needed."""

    def __init__(
        self,
        classes: tuple[str, ...],
        options: ReadOptions,
        class_names: Sequence[str] = (),
        all_labels: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._classes, self._policy, self._all_labels = classes, GoldPolicy(options, class_names), all_labels
        self._nli, self._meanings = has_nli_synonyms(classes), set(meanings(classes))
        self._matched: dict[str, str | None] = {}
        self._unknown: dict[str, None] = {}
        self._mapped = {key: self._target(name) for key, name in self._policy.label_map.items()}

    def match(self, label: str) -> str | None:
        """Return the class's name, the label itself if it is out of scope, or None if it means unlabelled."""
        label = self._bare(label)
        if label not in self._matched:
            name, rule = self._read(label)
            if rule == _UNKNOWN:
                self._unknown[label] = None
                shown = quoted(self._policy.name(label))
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
        return self._policy.mentions(label) or self.knows(label)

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
        elif self._policy.class_names:
            log.info("%s: label numbers are read by the file's own names: %s", file, listed(self._policy.class_names))
        self._check_numbers(file, by_position)
        if has_signs(self._matched) and self._read("-")[1] == _MISSING:
            raise InputError(
                f"{file}: has the labels + and -, and - usually means unlabelled.\n"
                f"If it is a class, add {template(['-'])}\nOtherwise add {pairs_flag('--label-map', {'-': '-'})}"
            )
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
        return LabelReading(merged_classes, by_position, bool(self._mapped))

    def _check_numbers(self, file: str, by_position: Mapping[str, str]) -> None:
        """Refuse numbers that were read as positions and evidently are none. Warn if --label-map merges labels."""
        # Rows with the label that shows the shift may have been skipped, mapped, or lie beyond --limit.
        suspect = (by_position and "0" not in by_position.values()) or self._unknown or self._mapped
        shifted = self._shifted if suspect else None
        is_misread = shifted and any(
            name and shifted.get(spelling(label), name) != name and not self._policy.mentions(label)
            for label, name in self._matched.items()
        )
        if shifted and is_misread:
            raise InputError(
                f"{file}: its labels do not count as the model's classes do.\n{shifted_remedy(shifted)}\n"
                "Otherwise give each of its numbers a class with --label-map."
            )
        self._policy.warn_of_merges(file, self._matched)
        numbers = sorted({number for number in map(whole_number, self._matched) if number is not None})
        is_scale = numbers == [-1, 1] if len(self._classes) == 2 else numbers == [-1, 0, 1] and not self._nli
        if is_scale and len(numbers) == len(self._classes) and self._read("-1")[1] == _MISSING:
            raise InputError(
                f"{file}: its labels are {listed(numbers)}, as many as the model has classes, and -1 usually means "
                f"unlabelled.\nIf it is a class, use {pairs_flag('--label-map', signed_map(numbers, self._classes))}\n"
                f"Otherwise use {pairs_flag('--label-map', {'-1': '-'})}"
            )

    @cached_property
    def _file_labels(self) -> list[str]:
        labels = (*map(self._bare, self._all_labels()), *self._matched, *self._unknown)
        return list({spelling(label): label.strip() for label in labels}.values())

    @cached_property
    def _shifted(self) -> dict[str, str] | None:
        numbers = [whole_number(label) for label in self._file_labels if not means_unlabelled(label)]
        return None if self._policy.class_names else shifted_map({n for n in numbers if n is not None}, self._classes)

    @cached_property
    def _remedy(self) -> str:
        rules = {label: self._read(label)[1] for label in self._file_labels}
        unknown, by_position = ([self._policy.name(k) for k in rules if rules[k] == r] for r in (_UNKNOWN, _POSITION))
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
        name = self._policy.name(label)
        for candidate in (spelling(label), spelling(name)):
            if candidate in self._mapped:
                return self._mapped[candidate], _NAME
            if candidate in self._policy.out_of_scope:
                if self._by_name(name):
                    raise InputError(f"--out-of-scope {quoted(name)} is one of the model's classes.")
                return name.strip(), _NAME
        if match := self._by_name(name):
            return match, _NAME
        if not self._policy.has_name(label) and self._policy.is_unlabelled(label):
            return None, _MISSING
        # A name that the file gives a number outranks the number, unless the model has no names to match.
        number = label if self._unnamed and not meaning(name).isdecimal() else name
        if (self._policy.has_name(label) or not self._policy.class_names) and (match := self._by_number(number)):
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


def shifted_map(numbers: Collection[int], classes: Sequence[str]) -> dict[str, str] | None:
    """Return the whole map for labels that count from 1, or from 0 where the classes are themselves numbers."""
    named = [whole_number(name) for name in classes]
    first, count = 1, len(classes)
    if None not in named:
        classes = sorted(classes, key=lambda name: whole_number(name) or 0)
        first = 0 if 0 in numbers else 1
        if set(numbers) <= set(named):
            return None
    elif count not in numbers:
        return None
    if not numbers or not set(numbers) <= set(range(first, first + count)):
        return None
    return {str(number): name for number, name in enumerate(classes, first)}


def signed_map(numbers: Sequence[int], classes: Sequence[str]) -> dict[str, str]:
    """Return the map for -1 and 1, or -1, 0 and 1. Sentiments go by their meaning, and others by the model's order."""
    if {meaning(name) for name in classes} <= set(_POLARITY):
        classes = sorted(classes, key=lambda name: _POLARITY.index(meaning(name)))
    return dict(zip(map(str, numbers), classes, strict=True))


def shifted_remedy(mapping: dict[str, str]) -> str:
    return f"If the file's labels count from {next(iter(mapping))}, use {pairs_flag('--label-map', mapping)}"


def remedy(unknown: Sequence[str], by_position: Sequence[str], classes: Sequence[str]) -> str:
    """Say how to read a file's `unknown` labels. `by_position` are its numbers that were taken for positions."""
    if len(unknown) > MOST_LISTED:
        return (
            f"The file has {len(unknown):,} such labels ({listed(unknown, 4)}). "
            "Name another column with --columns label=NAME, or ignore the labels with --columns label="
        )
    # If some numbers are not positions, the others may not be either.
    if any(whole_number(label) is not None for label in unknown):
        numbers = {label: whole_number(label) for label in (*by_position, *unknown)}
        ordered = sorted(numbers, key=lambda label: (numbers[label] is None, numbers[label] or 0))
        return (
            f"Give each label its class, or - for unlabelled: {template(ordered)}\n"
            "Name any that the model has no class for with --out-of-scope instead."
        )
    mended = {label: _misspelt_class(label, classes) for label in unknown}
    if all(mended.values()):
        return f"If it is misspelt, use {pairs_flag('--label-map', {k: v for k, v in mended.items() if v})}"
    # The shell's --out-of-scope splits at commas.
    outside = names_flag("--out-of-scope", ["LABEL" if "," in label else label for label in unknown])
    return f"Give each label its class: {template(unknown)}\nIf the model has no such class, use {outside}"


def template(labels: Sequence[str]) -> str:
    """Return a --label-map in which the user fills in each label's class."""
    return pairs_flag("--label-map", dict.fromkeys(labels, PLACEHOLDER))


def _misspelt_class(label: str, classes: Sequence[str]) -> str | None:
    """Return the one class that differs by a slip inside a long word. "unhappy" and "class 3" are no slips."""

    def is_slip(typed: str, meant: str) -> bool:
        alike = typed[0] == meant[0] and abs(len(typed) - len(meant)) <= 1
        close = difflib.SequenceMatcher(None, typed, meant).ratio() >= 0.85
        return alike and close and len(meant) >= 5 and (typed + meant).isalpha()

    def fits(words: list[str], name: list[str]) -> bool:
        return len(words) == len(name) and all(a == b or is_slip(a, b) for a, b in zip(words, name, strict=True))

    found = [name for name in classes if fits(spelling(label).split(), spelling(name).split())]
    return found[0] if len(found) == 1 else None
