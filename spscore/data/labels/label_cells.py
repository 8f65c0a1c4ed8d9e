"""Label cells that hold more than a name: a list, an object of marks, or several annotators' choices."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from spscore.data.cells import RowError, cell_text
from spscore.data.fields import parsed
from spscore.data.labels.synonyms import meaning
from spscore.errors import quoted

_NUMBERS = re.compile(r"\[(\s*+-?[0-9]++(\.0)?\s*+,?)*+\s*+\]")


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


def several_labels(labels: object, is_training: bool = False) -> RowError:
    alternative = " `spscore score` can instead ignore the labels, with --columns label="
    if is_training:
        alternative = " To train a model that gives several, add --task multi-label-classification"
    return RowError(
        f"the row has several labels ({labels}), and can have only one class.\n"
        f"Leave such rows out with --skip-bad-rows.{alternative}"
    )
