"""What the user and the file say about labels. Every way of matching labels starts from these."""

from collections.abc import Callable, Sequence

from spscore.data.labels.synonyms import spelling
from spscore.data.options import ReadOptions


class LabelRules:
    """--label-map, --out-of-scope, and the names that a file gives its class numbers.

    Two labels are the same if `key` gives the same text for both.
    """

    def __init__(self, options: ReadOptions, class_names: Sequence[str], key: Callable[[str], str] = spelling) -> None:
        self.class_names, self._key = class_names, key
        self.label_map = {key(label): target for label, target in options.label_map.items()}
        self.out_of_scope = {key(label) for label in options.out_of_scope}

    def has_name(self, label: str) -> bool:
        """Return whether `label` is a class number that the file gives a name."""
        number = self._key(label)
        return number.isdecimal() and len(number) < 20 and int(number) < len(self.class_names)

    def name(self, label: str) -> str:
        """Return the file's name for a class number, and any other label as it is."""
        return self.class_names[int(self._key(label))] if self.has_name(label) else label

    def mapped(self, label: str) -> str:
        """Return what --label-map makes of the label or else of its name; without an entry, return the name."""
        name = self.name(label)
        return self.label_map.get(self._key(label), self.label_map.get(self._key(name), name))
