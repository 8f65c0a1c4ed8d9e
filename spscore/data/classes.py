"""The classes of a file to train on, found from its labels."""

from collections.abc import Sequence

from spscore.data.labels import LabelReading
from spscore.data.options import ReadOptions
from spscore.data.synonyms import UNLABELLED, spelling


class ClassFinder:
    """Labels that differ only in case, spacing or number format are one class, named as it is first seen."""

    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self._mapped = {spelling(label): name for label, name in options.label_map.items()}
        self._out_of_scope = {spelling(label) for label in options.out_of_scope}
        self._names: dict[str, str] = {}
        self._places: dict[str, tuple[float, str]] = {}

    def match(self, label: str) -> str | None:
        """The class's name; the label itself where it is out of scope; None where it means unlabelled."""
        spelled = spelling(label)
        number = int(spelled) if _is_number(spelled) else None
        name = self._class_names[number] if number is not None and 0 <= number < len(self._class_names) else label
        name = self._mapped.get(spelled, self._mapped.get(spelling(name), name))
        key = spelling(name)
        if key in UNLABELLED:
            return None
        name = self._names.setdefault(key, key if _is_number(key) else name.strip())
        if not self._out_of_scope & {spelled, key}:
            # A class keeps its number's place, so that other files with those numbers are read alike.
            place = (float("inf") if number is None else number, key)
            self._places[name] = min(place, self._places.get(name, place))
        return name

    def conclude(self, file: str) -> LabelReading:
        return LabelReading(classes=tuple(sorted(self._places, key=self._places.__getitem__)))


def _is_number(spelled: str) -> bool:
    return spelled.removeprefix("-").isdecimal() and len(spelled) < 20
