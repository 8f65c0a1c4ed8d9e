"""Labels and predictions that are lists: sets of labels, sequences, or several acceptable answers."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from spscore.data.cells import RowError, cell_text
from spscore.data.labels.synonyms import spelling
from spscore.data.lists import listed_cell

Label = str | tuple[str, ...]

ROWS_FOR_RANKINGS = 10
"""If so many labels have the same items in differing orders, the order must be what is predicted."""

_PYTHON_COLLECTION = re.compile(r"""\s*[{(]\s*(["'].*["']),?\s*[})]\s*""", re.DOTALL)
_BARE_SET = re.compile(r"""\s*(?:\{([^{}:"']*)\}|set\(\))\s*""")
"""A set without quotes, as Python writes numbers and PostgreSQL writes any array."""


def labels_in(cells: Sequence[object]) -> list[Label]:
    """Return each cell as a text, or as the texts of its items if it is a list."""
    labels = list(map(_label, cells))
    # Among texts, an answer such as the interval [0, 1] is a text too.
    bare = [i for i, cell in enumerate(cells) if isinstance(labels[i], tuple) and _is_unquoted_text(cell)]
    if len(bare) <= sum(label != "" for label in labels) / 2 and len(bare) == sum(map(_is_list, labels)):
        for row in bare:
            labels[row] = str(cells[row])
    return labels


def single_label(cell: object, classes: Sequence[str] = ()) -> str:
    """Return a cell's text, or its item's if it is a list of one. A class such as "[other]" keeps its brackets."""
    label, text = _label(cell), cell_text(cell) or ""
    return label[0] if isinstance(label, tuple) and len(label) == 1 and text.strip() not in classes else text


def class_label(cell: object, classes: Sequence[str]) -> str:
    """Like `single_label`, but a one-hot vector also stands for its class."""
    label = _label(cell)
    if isinstance(label, tuple) and len(label) == len(classes):
        marks = list(map(spelling, label))
        if marks.count("1") == 1 and marks.count("0") == len(marks) - 1:
            return classes[marks.index("1")]
    return single_label(cell, classes)


def items_of(label: Label) -> tuple[str, ...]:
    return label if isinstance(label, tuple) else (label,) if label.strip() else ()


def is_ordered(labels: Sequence[Label], predictions: Sequence[Label]) -> bool:
    """Return whether the lists have an entry per position, as tags, rankings and vectors of 0 and 1 do."""
    pairs = [(label, items_of(other)) for label, other in zip(labels, predictions, strict=True) if _is_list(label)]
    if sum(len(label) == len(other) for label, other in pairs) <= 0.8 * len(pairs):
        return False
    sets = [frozenset(map(spelling, label)) for label, _ in pairs]
    repeats = sum(len(items) < len(label) for items, (label, _) in zip(sets, pairs, strict=True))
    is_ranking = len(pairs) >= ROWS_FOR_RANKINGS and len({label for label, _ in pairs}) > 1
    return (len(set(sets)) == 1 and (is_ranking or sets[0] == {"0", "1"})) or repeats > 0.1 * len(pairs)


def _is_list(label: Label) -> bool:
    return isinstance(label, tuple)


def _is_unquoted_text(cell: object) -> bool:
    return isinstance(cell, str) and not re.search("['\"]", cell)


def _label(cell: object) -> Label:
    parsed = cell
    if isinstance(cell, str):
        if not cell.lstrip().startswith(("[", "{", "(", "set(")):
            return cell
        if bare := _BARE_SET.fullmatch(cell):
            return _label(f"[{bare[1] or ''}]")
        collection = _PYTHON_COLLECTION.fullmatch(cell)
        with suppress(RowError):
            parsed = listed_cell(f"[{collection[1]}]" if collection and ":" not in cell else cell, "")
    if isinstance(parsed, list | tuple | set | frozenset | np.ndarray):
        return tuple(map(_text, parsed))
    return cell if isinstance(cell, str) and isinstance(parsed, str) else _text(parsed)


def _text(item: object) -> str:
    if isinstance(item, Mapping):
        return json.dumps({str(key): _text(value) for key, value in item.items()}, ensure_ascii=False, sort_keys=True)
    return cell_text(item) or ""
