"""A table's cells as numbers, truth values, texts and lists of labels, one column at a time."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.cells import RowError, SheetCell, cell_text, listed_cell
from spscore.data.labels.synonyms import is_missing_marker, meaning, spelling
from spscore.data.table import Block
from spscore.errors import InputError, quoted, storable

SUM_TOLERANCE = 0.02
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_ROUNDING = 1e-6
"""A similarity that was computed in float32 can be this far above 1."""
_ROWS_FOR_A_MEAN = 5
# R and PostgreSQL write T and F.
_TRUTHS = dict.fromkeys(("1", "t", "y", "correct", "right"), True) | dict.fromkeys(
    ("0", "f", "n", "incorrect", "wrong"), False
)

Label = str | tuple[str, ...]
ROWS_FOR_RANKINGS = 10
"""If so many labels have the same items in differing orders, the order must be what is predicted."""
_PYTHON_COLLECTION = re.compile(r"""\s*[{(]\s*(["'].*["']),?\s*[})]\s*""", re.DOTALL)
_BARE_SET = re.compile(r"""\s*(?:\{([^{}:"']*)\}|set\(\))\s*""")
"""A set without quotes, as Python writes numbers and PostgreSQL writes any array."""


class NumberReader:
    """Reads numbers that may have a decimal comma or a per cent sign. A row without a finite one is bad."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._commas: set[bool] = set()

    def column(self, name: str) -> Floats:
        """Return a column's numbers, with NaN in bad rows."""
        cells = self._block.cells(name)
        if (numbers := plain_numbers(cells)) is not None:
            return numbers
        numbers = np.array(self._block.convert(lambda cell: self._number(cell, name), cells), np.float64)
        has_sign = np.array([isinstance(cell, str) and cell.rstrip().endswith("%") for cell in cells], bool)
        for row in np.flatnonzero(~has_sign & (numbers > 1) & has_sign.any()).tolist():
            self._block.problems[row] = (
                f"{quoted(name)} is {quoted(cell_text(cells[row]))}, without the per cent sign that other rows have."
            )
        return numbers

    def row(self, cells: Sequence[object], column: str) -> Floats:
        """Return the numbers of one row's list, or raise `RowError`."""
        numbers = plain_numbers(cells)
        return np.array([self._number(cell, column) for cell in cells]) if numbers is None else numbers

    def conclude(self, file: str) -> None:
        if self._commas == {True}:
            raise InputError(
                f"{file}: a comma in its numbers, as in 1,234, could mark decimals or thousands.\n"
                "Write them with a decimal point and no other mark."
            )

    def _number(self, cell: object, column: str) -> float:
        text = single_label(cell).strip()
        if not math.isfinite(number := number_in(text)):
            raise RowError(f"{quoted(column)} is {quoted(text) if text else 'blank or NaN'}, not a finite number.")
        if "," in text:
            self._commas.add(bool(_THOUSANDS.fullmatch(text)))
        return number


def number_in(text: str) -> float:
    """Return the number that a text spells, or NaN."""
    try:
        number = float(text.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
    return number / 100 if text.endswith("%") else number


def texts_of(block: Block, column: str) -> list[str]:
    """Return a column as texts, which are empty where a cell is null."""
    if isinstance(cells := block.columns.get(column), pa.Array):
        return list(cells.fill_null("").to_pylist())
    return [cell_text(cell) or "" for cell in block.cells(column)]


def text_column(block: Block, column: str) -> pa.StringArray:
    """Return a column as it is stored in a dump."""
    if isinstance(cells := block.columns.get(column), pa.Array):
        return cells
    return pa.array([text and storable(text) for text in map(cell_text, block.cells(column))], pa.string())


def truths(block: Block, column: str, advice: str = "") -> pa.BooleanArray:
    """Return a column of true and false, with null where a cell is blank or marked as missing."""

    def truth(text: str) -> bool | None:
        if meaning(text) not in (*_TRUTHS, "", "-") and not is_missing_marker(text):
            raise RowError(f"{quoted(column)} is {quoted(text)}, not true, false, 1, 0 or blank.{advice}")
        return _TRUTHS.get(meaning(text))

    return pa.array(block.convert(truth, map(single_label, block.cells(column))), pa.bool_())


def grades(block: Block, column: str, advice: str = "") -> pa.Array:
    """Return a column as `truths` does, or as numbers from 0 to 1 if any cell lies strictly between those."""
    texts = [single_label(cell).strip() for cell in block.cells(column)]
    numbers = {text: number_in(text) for row, text in enumerate(texts) if row not in block.problems}
    if max(filter(math.isfinite, numbers.values()), default=0) > 1 + _ROUNDING:
        advice += "\nA grade runs from 0 to 1, so divide any other scale by its highest mark."
    is_whole = not any(0 < number < 1 for number in numbers.values())
    if not is_whole and _ends_with_mean(texts):
        block.problems.setdefault(len(block) - 1, "it is a row of means, not an example.")
        is_whole = True
    if is_whole and not any(text.endswith("%") for row, text in enumerate(texts) if row not in block.problems):
        return truths(block, column, advice)

    def grade(text: str) -> float | None:
        if 0 <= numbers[text] <= 1 + _ROUNDING:
            return min(numbers[text], 1)
        if meaning(text) not in (*_TRUTHS, "", "-") and not is_missing_marker(text):
            raise RowError(f"{quoted(column)} is {quoted(text)}, not a grade from 0 to 1 or blank.{advice}")
        return float(_TRUTHS[meaning(text)]) if meaning(text) in _TRUTHS else None

    return pa.array(block.convert(grade, texts), pa.float64())


def _ends_with_mean(texts: Sequence[str]) -> bool:
    """Return whether the only fraction is the last cell, and is the mean of the verdicts above it."""
    *above, last = texts
    verdicts = [_TRUTHS.get(meaning(text)) for text in above if text]
    if len(verdicts) < _ROWS_FOR_A_MEAN or None in verdicts:
        return False
    return abs(verdicts.count(True) / len(verdicts) - number_in(last)) <= 0.005


def plain_numbers(cells: Sequence[object]) -> Floats | None:
    """Return the cells as an array if all are finite numbers in Python's own form, which is the fast case."""
    if set(map(type, cells)) <= {str, float, int, SheetCell}:
        with suppress(ValueError, OverflowError):
            numbers = np.array(cells, np.float64)
            return numbers if np.isfinite(numbers).all() else None
    return None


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
