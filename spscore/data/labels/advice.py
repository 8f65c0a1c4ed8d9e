"""What to tell a user whose labels are not the model's. A class is suggested only where it is plainly the right one."""

import difflib
from collections.abc import Collection, Sequence

from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.synonyms import meaning, spelling
from spscore.errors import listed

MOST_LISTED = 12
PLACEHOLDER = "CLASS"
_POLARITY = ("negative", "neutral", "positive")


def whole_number(label: str) -> int | None:
    number = spelling(label)
    return int(number) if number.removeprefix("-").isdecimal() and len(number) < 20 else None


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
