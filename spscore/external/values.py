"""A table's cells as numbers, truth values and texts, one column at a time."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.block import Block
from spscore.data.cells import RowError, cell_text
from spscore.data.labels.synonyms import is_missing_marker, meaning
from spscore.errors import InputError, quoted, storable
from spscore.external.label_sets import single_label

Arrays: TypeAlias = dict[str, pa.Array]

_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_ROUNDING = 1e-6
"""A similarity that was computed in float32 can be this far above 1."""
_ROWS_FOR_A_MEAN = 5
# R and PostgreSQL write T and F.
_TRUTHS = dict.fromkeys(("1", "t", "y", "correct", "right"), True) | dict.fromkeys(
    ("0", "f", "n", "incorrect", "wrong"), False
)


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
    if set(map(type, cells)) <= {str, float, int}:
        with suppress(ValueError, OverflowError):
            numbers = np.array(cells, np.float64)
            return numbers if np.isfinite(numbers).all() else None
    return None
