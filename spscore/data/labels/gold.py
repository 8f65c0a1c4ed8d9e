"""What a gold cell means. Every reader of a dataset, a table or a log asks `GoldPolicy`.

All of them hand a row's gold to the kind of output in one form: a list of texts, which is null if the row is
unlabelled. A null inside the list stands for a label that is out of scope, which no prediction matches.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import pyarrow as pa

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import parsed
from spscore.data.labels.synonyms import UNLABELLED, is_missing_marker, meaning, spelling
from spscore.data.options import ReadOptions
from spscore.data.table import Block
from spscore.errors import InputError, listed, quoted

log = logging.getLogger(__name__)

Gold = tuple[str, ...] | None
NOTHING = ("",)
"""The gold of a row that has no label, no entity or no answer. An empty tuple would pass for an unlabelled row."""
EMPTY_LIST = "[]"
"""What --label-map gives a mark that means that no label applies."""
EXPORT_AS_MULTI_LABEL = (
    "If it was trained with a sigmoid for each label, export it again with --task multi-label-classification"
)
_WITHHELD_TAGS = frozenset({*UNLABELLED, "_", "?"})
"""What a test set has in place of every tag."""
_NUMBERS = re.compile(r"\[(\s*+-?[0-9]++(\.0)?\s*+,?)*+\s*+\]")


@dataclass(frozen=True)
class LabelReading:
    """What was learnt about a file's labels by reading all of it."""

    merged_classes: tuple[str, ...] = ()
    """If the file has fewer classes than the model, the class that each of the model's is judged as."""
    by_position: Mapping[str, str] = field(default_factory=dict)
    """The classes that were matched only by their number, with that number."""
    is_mapped: bool = False
    """Whether --label-map had a part in giving those numbers."""
    classes: tuple[str, ...] = ()
    """The classes that were found in a file to train on."""
    class_of_key: Mapping[str, str] = field(default_factory=dict)
    """Such a file's labels are read as keys, because a class's name is known only at the end."""


class GoldReader(Protocol):
    """Reads a file's gold column through a `GoldPolicy`."""

    def read(self, block: Block) -> pa.ListArray:
        """Return each row's gold, and record the faulty rows in `block.problems`."""

    def conclude(self) -> LabelReading:
        """Report how the labels were read. It is called once, after the last block."""


def means_unlabelled(label: str) -> bool:
    """Return whether a label means that there is none, unless a class has that name."""
    return spelling(label) in UNLABELLED or is_missing_marker(label)


def are_withheld(tags: Sequence[str]) -> bool:
    """Return whether a sentence's tags all stand for no tag, so that it is unlabelled."""
    return bool(tags) and _WITHHELD_TAGS.issuperset(tags)


def without_blank(options: ReadOptions) -> ReadOptions:
    """Return the options without what --label-map says of an empty cell or set, which is no label to match."""
    blank = options.label_map.get("", "")
    if blank != EMPTY_LIST and not means_unlabelled(blank):
        raise InputError(f"--label-map: an empty cell can mean - or {EMPTY_LIST}, not {quoted(blank)}.")
    label_map = {label: name for label, name in options.label_map.items() if label and name != EMPTY_LIST}
    return replace(options, label_map=label_map)


class GoldPolicy:
    """Decides which labels mean unlabelled, and applies --label-map, --out-of-scope and the file's class names."""

    def __init__(self, options: ReadOptions, class_names: Sequence[str] = ()) -> None:
        self.class_names = class_names
        self.label_map = {spelling(label): target for label, target in options.label_map.items()}
        self.out_of_scope = set(map(spelling, options.out_of_scope))
        self.blank = options.label_map.get("")
        """What --label-map says that an empty cell means, among sets of labels."""
        self.marks = Counter[str]()
        """The marks, such as NA, that were taken to mean unlabelled."""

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

    def is_out_of_scope(self, label: str) -> bool:
        """Return whether --out-of-scope names the label, as it is written or as it is mapped."""
        return bool(self.out_of_scope) and not self.out_of_scope.isdisjoint(map(spelling, (label, self.mapped(label))))

    def means_no_label(self, label: str) -> bool:
        """Return whether --label-map says that a mark stands for the empty set of labels."""
        return bool(self.label_map) and self.label_map.get(spelling(label)) == EMPTY_LIST

    def is_unlabelled(self, label: str, is_possible: bool = False, free_text: bool = False) -> bool:
        """Return whether a label means that the row has none.

        The user's flags come first. After them, a blank is unlabelled, and so is a mark such as NA, - or -1, unless
        it `is_possible` as a prediction. In `free_text`, - and -1 are answers like any other.
        """
        name = self.mapped(label)
        key = spelling(name)
        if self.is_out_of_scope(label):
            return False
        if not (name.strip() if free_text else key):
            return True
        if self.is_mapped(label):
            # Mapping - to itself changes what it would have meant: a class becomes a mark, and a mark a class.
            if key == "-":
                return is_possible or key != spelling(label)
            if key == spelling(label):
                return False
        if is_possible or not (is_missing_marker(name) or (key in UNLABELLED and not free_text)):
            return False
        if not self.is_mapped(label):
            self.marks[name.strip()] += 1
        return True

    def answers(self, answers: Gold, is_possible: Callable[[str], bool]) -> Gold:
        """Return a row's acceptable answers after --label-map, or None if they mean that the row is unlabelled."""
        if answers is None or answers == NOTHING:
            return answers
        # Only a mark that stands alone is in place of the answers.
        is_lone_mark = len(answers) == 1 and is_missing_marker(answers[0])
        if not (is_lone_mark or self.label_map or self.class_names):
            return tuple(dict.fromkeys(answers))
        kept = []
        for answer in answers:
            is_mark = is_lone_mark and not self.is_mapped(answer)
            if not self.is_unlabelled(answer, not is_mark or is_possible(answer), free_text=True):
                kept.append(self.mapped(answer))
        return tuple(dict.fromkeys(kept)) or None

    def warn_of_marks(self, file: str, remedy: Callable[[list[str]], str], dashes: bool = False) -> None:
        """Name the marks that were taken to mean unlabelled. - and -1 are so usual that they need `dashes`."""
        if marks := sorted(mark for mark in self.marks if dashes or is_missing_marker(mark)):
            log.warning("%s: the label %s means unlabelled.\n%s", file, listed(marks), remedy(marks))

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


class Votes(list[object]):
    """One label cell for each annotator of a row."""


class Marks(NamedTuple):
    """The labels that one annotator chose, and those that they ruled out."""

    chosen: tuple[str, ...]
    rejected: tuple[str, ...] = ()


def marks_of(cell: object) -> Marks:
    """Read a label, a list of labels, Label Studio's {"choices": […]}, or spaCy's {"cat": 1, "dog": 0}."""
    if isinstance(cell, str) and _NUMBERS.fullmatch(cell.strip()):
        return Marks(tuple(re.findall(r"-?[0-9.]+", cell)))
    cell = parsed(cell)
    if isinstance(cell, Mapping) and "choices" in cell:
        cell = parsed(cell["choices"])
    if isinstance(cell, Mapping):
        marks = {str(name): meaning(cell_text(mark) or "") for name, mark in cell.items()}
        if not set(marks.values()) <= {"0", "1", ""}:
            raise RowError(
                f"the label {quoted(cell_text(cell))} is an object, and does not mark each class with 1 or 0.\n"
                "If one of its fields is the label, name it with --columns label=COLUMN.FIELD."
            )
        return Marks(*(tuple(name for name in marks if marks[name] == mark) for mark in "10"))
    items = cell if isinstance(cell, list) else [cell]
    if any(isinstance(item, list | Mapping) for item in items):
        raise RowError(
            f"the label {quoted(cell_text(cell))} is a list of lists or of objects.\n"
            "If one of its fields is the label, name it with --columns label=COLUMN.0.FIELD."
        )
    return Marks(tuple(filter(None, map(cell_text, items))))


def several_labels(labels: object, is_training: bool = False, is_classifier: bool = False) -> RowError:
    alternative = " `spscore score` can instead ignore the labels, with --columns label="
    if is_training:
        alternative = " To train a model that gives several, add --task multi-label-classification"
    export = f"The model is read as giving one. {EXPORT_AS_MULTI_LABEL}\n" if is_classifier and not is_training else ""
    return RowError(
        f"the row has several labels ({labels}), and can have only one class.\n"
        f"{export}Leave such rows out with --skip-bad-rows.{alternative}"
    )
