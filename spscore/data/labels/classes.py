"""The classes of a file to train on, found from its labels."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from spscore.data.cells import RowError
from spscore.data.labels.matching import LabelReading
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import UNLABELLED, spelling
from spscore.data.options import ReadOptions
from spscore.errors import listed, quoted

log = logging.getLogger(__name__)

_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]+")


class ClassFinder:
    """Labels that differ only in case, spacing or number format are one class, named by its commonest spelling."""

    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self._rules = LabelRules(options, class_names, _key)
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._places: dict[str, tuple[float, str]] = {}

    def match(self, label: str) -> str | None:
        """Return the key of the label's class, or None if it means unlabelled. `conclude` names the classes."""
        if label.startswith(('["', "['", '{"')):
            raise RowError(f"the label {quoted(label)} is a list or an object, and a row can have only one class.")
        given, name = _key(label), self._rules.mapped(label)
        key = _key(name)
        self._spellings[key][key if _is_number(key) else name.strip()] += 1
        if key in UNLABELLED:
            return None
        if not self._rules.out_of_scope & {given, key}:
            # Classes are ordered by their numbers, so that other files with the same numbers are read alike.
            place = (int(given) if _is_number(given) else float("inf"), key)
            self._places[key] = min(place, self._places.get(key, place))
        return key

    def conclude(self, file: str) -> LabelReading:
        names = {key: max(sorted(seen), key=seen.__getitem__) for key, seen in self._spellings.items()}
        keys = sorted(self._places, key=self._places.__getitem__)
        if merged := [" = ".join(sorted(self._spellings[key])) for key in keys if len(self._spellings[key]) > 1]:
            log.info("%s: these spellings are one class each: %s", file, listed(merged))
        if "-1" in self._spellings and len(keys) > 1:
            log.warning("%s: the label -1 means unlabelled.\nIf it is a class, name it: --label-map=-1=negative", file)
        if fractions := list(filter(_FRACTION.fullmatch, keys)):
            log.warning("%s: labels such as %s are trained as classes, not as scores.", file, listed(fractions, 3))
        return LabelReading(classes=tuple(names[key] for key in keys), class_of_key=names)


def _key(label: str) -> str:
    """Return the label's spelling, but keep a final minus, because the grade B- is not B."""
    return spelling(label) + "-" * bool(re.search(r"\w[-−]\s*$", label))


def _is_number(key: str) -> bool:
    return key.removeprefix("-").isdecimal() and len(key) < 20
