"""The classes of a file to train on, found from its labels."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from spscore.data.labels.gold import GoldPolicy, LabelReading
from spscore.data.labels.synonyms import has_signs, is_missing_marker, spelling, whole_number
from spscore.data.options import ReadOptions, pairs_flag
from spscore.errors import counted, listed

log = logging.getLogger(__name__)

_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]+")


class ClassFinder:
    """Labels that differ only in case, spacing or number format are one class, named by its commonest spelling."""

    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self._policy = GoldPolicy(options, class_names)
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._places: dict[str, tuple[float, str]] = {}
        self._matched: dict[str, str | None] = {}
        self._missing = Counter[str]()

    def match(self, label: str) -> str | None:
        """Return the key of the label's class, or None if it means unlabelled. `conclude` names the classes."""
        name, key = self._policy.mapped(label), self._key(label)
        self._matched[label] = key
        if key is None:
            self._missing[name.strip()] += 1
            return None
        self._spellings[key][key if whole_number(key) is not None else name.strip()] += 1
        if not self._policy.is_out_of_scope(label):
            # Classes are ordered by their numbers, so that other files with the same numbers are read alike.
            number = whole_number(label)
            place = (float("inf") if number is None else number, key)
            self._places[key] = min(place, self._places.get(key, place))
        return key

    def class_of(self, label: str) -> str | None:
        """Return the key of a label's class, if it is one of those that were matched."""
        return key if (key := self._key(label)) in self._places else None

    def _key(self, label: str) -> str | None:
        name = self._policy.mapped(label)
        # "None" is as often a class as Python's missing value, so it is learnt, with a warning.
        is_named = spelling(name) == "none" or self._policy.is_mapped(label) or self._policy.has_name(label)
        return None if self._policy.is_unlabelled(label, is_named and is_missing_marker(name)) else spelling(name)

    def is_named(self, label: str) -> bool:
        return self._policy.mentions(label)

    def conclude(self, file: str) -> LabelReading:
        names = {key: max(sorted(seen), key=seen.__getitem__) for key, seen in self._spellings.items()}
        keys = sorted(self._places, key=self._places.__getitem__)
        if merged := [" = ".join(sorted(self._spellings[key])) for key in keys if len(self._spellings[key]) > 1]:
            log.info("%s: these spellings are one class each: %s", file, listed(merged))
        self._policy.warn_of_merges(file, {label: key and names[key] for label, key in self._matched.items()})
        self._warn_of_missing(file, len(keys))
        if fractions := list(filter(_FRACTION.fullmatch, keys)):
            log.warning("%s: labels such as %s are trained as classes, not as scores.", file, listed(fractions, 3))
        if joined := [names[key] for key in keys if _joins_classes(key, self._places)]:
            log.warning(
                "%s: labels such as %s list several classes, but are trained as one.\n"
                "To train a model that gives several labels, add --task multi-label-classification",
                *(file, listed(joined, 3)),
            )
        return LabelReading(classes=tuple(names[key] for key in keys), class_of_key=names)

    def _warn_of_missing(self, file: str, classes: int) -> None:
        if "-1" in map(spelling, self._missing) and classes:
            log.warning("%s: the label -1 means unlabelled.\nIf it is a class, use --label-map=-1=-1", file)
        if has_signs(self._matched) and not self._policy.is_mapped("-"):
            log.warning("%s: the label - means unlabelled.\nIf it is a class, use --label-map=-=-", file)
        if markers := list(filter(is_missing_marker, self._missing)):
            log.warning(
                "%s: the label %s means unlabelled, in %s.\nIf it is a class, use %s",
                *(file, listed(markers), counted(sum(map(self._missing.__getitem__, markers)), "row")),
                pairs_flag("--label-map", {marker: marker for marker in markers}),
            )
        if self._matched.get("None") and not self._policy.mentions("None"):
            log.warning("%s: None is trained as a class.\nIf it means unlabelled, use --label-map None=-", file)


def _joins_classes(key: str, classes: Collection[str]) -> bool:
    """Return whether a label is several others in one cell, as doccano's CSV writes a#b."""
    parts = [part.strip() for part in re.split("[#|,;]", key)]
    return len(parts) > 1 and any(part in classes for part in parts) and not _FRACTION.fullmatch(key)
