"""What the user and the file say about labels. Every way of matching labels starts from these."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from spscore.data.labels.synonyms import UNLABELLED, is_missing_marker, spelling
from spscore.data.options import ReadOptions
from spscore.errors import listed, quoted

log = logging.getLogger(__name__)


def means_unlabelled(label: str) -> bool:
    """Return whether a label means that there is none, unless a class has that name."""
    return spelling(label) in UNLABELLED or is_missing_marker(label)


class LabelRules:
    """--label-map, --out-of-scope, and the names that a file gives its class numbers."""

    def __init__(self, options: ReadOptions, class_names: Sequence[str]) -> None:
        self.class_names = class_names
        self.label_map = {spelling(label): target for label, target in options.label_map.items()}
        self.out_of_scope = set(map(spelling, options.out_of_scope))

    def has_name(self, label: str) -> bool:
        """Return whether `label` is a class number that the file gives a name."""
        number = spelling(label)
        return number.isdecimal() and len(number) < 20 and int(number) < len(self.class_names)

    def name(self, label: str) -> str:
        """Return the file's name for a class number, and any other label as it is."""
        return self.class_names[int(spelling(label))] if self.has_name(label) else label

    def is_mapped(self, label: str) -> bool:
        return spelling(label) in self.label_map or spelling(self.name(label)) in self.label_map

    def mentions(self, label: str) -> bool:
        return spelling(label) in self.label_map or spelling(label) in self.out_of_scope

    def mapped(self, label: str) -> str:
        """Return what --label-map makes of the label or else of its name; without an entry, return the name."""
        name = self.name(label)
        return self.label_map.get(spelling(label), self.label_map.get(spelling(name), name))

    def warn_of_merges(self, file: str, class_of: Mapping[str, str | None], remedy: str = "") -> bool:
        """Warn if --label-map gave several of the file's labels one class, or left one class. Return whether it did."""
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        for label, name in class_of.items():
            if name is not None:
                labels[name].setdefault(spelling(label), label.strip())
        merges = [
            f"{listed(map(quoted, sorted(merged.values())))} are each read as {quoted(name)}"
            for name, merged in labels.items()
            if len(merged) > 1 and any(map(self.is_mapped, merged.values()))
        ]
        dropped = any(
            name is None and self.is_mapped(label) and not means_unlabelled(label) for label, name in class_of.items()
        )
        if len(labels) == 1 and (merges or dropped):
            merges.append("every labelled row has the same class")
        if merges:
            log.warning("%s: with --label-map, %s.%s", file, "; ".join(merges[:6]), remedy and f"\n{remedy}")
        return bool(merges)
