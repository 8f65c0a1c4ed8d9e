"""A table's probabilities or logits: a list per row, a column per class, or one number for two classes."""

import logging
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.data.block import Block
from spscore.data.cells import RowError
from spscore.data.lists import listed_cell
from spscore.errors import InputError, quoted
from spscore.external.label_sets import single_label
from spscore.external.layout import ScoresLayout
from spscore.external.values import NumberReader, number_in
from spscore.tasks.probabilities import softmax

log = logging.getLogger(__name__)

SUM_TOLERANCE = 0.02

_PRINTED_ARRAY = re.compile(r"\s*(?:tensor|array)\((\[[^()]*\])[^\]]*\)\s*")


@dataclass(frozen=True)
class ClassScores:
    """Each row's scores for the classes, [rows, classes]. A bad row holds NaN."""

    classes: tuple[str, ...]
    probabilities: Floats
    logits: Floats

    @property
    def is_numbered(self) -> bool:
        """Whether the classes are known only by their positions."""
        return self.classes == tuple(map(str, range(len(self.classes))))

    def columns_of(self, predictions: Sequence[str | None]) -> Ints:
        """Return each prediction's column, or the likeliest class's where the prediction is not a class."""
        places = {name: place for place, name in enumerate(self.classes)}
        named = np.array([places.get(prediction or "", -1) for prediction in predictions], np.int64)
        return np.where(named < 0, self.probabilities.argmax(axis=1), named)


def read_class_values(block: Block, layout: ScoresLayout, numbers: NumberReader) -> tuple[tuple[str, ...], Floats]:
    """Return the classes, and the numbers that each row gives them."""
    found, column = layout.classes, layout.classes.listed
    if column is None:
        classes = tuple(found.by_class)
        values = np.column_stack([numbers.column(name) for name in found.by_class.values()])
    elif _holds_single_numbers(block, column):
        classes, values = _two_classes(block, layout, column, numbers.column(column))
    else:
        classes, values = _from_lists(block, column, numbers)
    return classes, values


def class_scores(block: Block, layout: ScoresLayout, classes: tuple[str, ...], values: Floats) -> ClassScores:
    """Read the values as those of one softmax."""
    if layout.classes.role == "logits":
        _comment_on_probabilities(layout, values)
        return ClassScores(classes, softmax(values), values)
    totals = values.sum(axis=1)
    remedy = _reading_as(layout, "logits", "logit_")
    for row in np.flatnonzero((values.min(axis=1) < 0) | (abs(totals - 1) > SUM_TOLERANCE)).tolist():
        problem = f"the probabilities add up to {totals[row]:.3g}; they must be from 0 to 1 and add up to 1."
        # Scores that all lie from 0 to 1 are more likely a multi-label model's, or only the best few classes'.
        advice = f"\nIf they are logits, {remedy}" if values[row].min() < 0 else layout.multi_label_advice
        block.problems.setdefault(row, problem + advice)
    with np.errstate(divide="ignore", invalid="ignore"):
        return ClassScores(classes, values, np.log(values))


def _reading_as(layout: ScoresLayout, role: str, prefix: str) -> str:
    """Say how to have the classes' scores read in another role."""
    if layout.classes.listed:
        return f"use {layout.flag(**{role: layout.classes.listed})}"
    return f"name the columns like {quoted(prefix + next(iter(layout.classes.by_class)))}"


def _comment_on_probabilities(layout: ScoresLayout, logits: Floats) -> None:
    known = logits[~np.isnan(logits).any(axis=1)]
    if len(known) > 1 and known.min() >= 0 and abs(known.sum(axis=1) - 1).max() <= SUM_TOLERANCE:
        log.warning(
            "%s: the logits of each row add up to 1, as probabilities do.\nIf they are probabilities, %s",
            *(layout.file, _reading_as(layout, "probabilities", "p_")),
        )


def _holds_single_numbers(block: Block, column: str) -> bool:
    cells = block.cells(column)
    # Parsing long lists twice would double the time, and no single number is that long.
    short = (cell for cell in cells if not isinstance(cell, Sized) or len(cell) <= (40 if isinstance(cell, str) else 1))
    return sum(not math.isnan(number_in(single_label(cell).strip())) for cell in short) > len(cells) / 2


def _two_classes(block: Block, layout: ScoresLayout, column: str, second: Floats) -> tuple[tuple[str, ...], Floats]:
    """Read one number per row as the score of the second of two classes."""
    role = layout.classes.role
    if role not in layout.given:
        raise InputError(
            f"{layout.file}: {quoted(column)} holds one number per row, not one for each class.\n"
            f"If it is for class 1 of two, use {layout.flag(**{role: column})}\n"
            f"If it is for the predicted class, use {layout.flag(confidence=column)}"
        )
    classes: tuple[str, ...] = ("0", "1")
    if layout.prediction:
        means = _mean_by_label(list(map(single_label, block.cells(layout.prediction))), second)
        if len(means) == 2:
            classes = tuple(sorted(means, key=means.__getitem__))
    log.info("%s: %s is read as the score of the class %s", layout.file, quoted(column), quoted(classes[1]))
    return classes, np.column_stack([np.zeros_like(second) if role == "logits" else 1 - second, second])


def _from_lists(block: Block, column: str, numbers: NumberReader) -> tuple[tuple[str, ...], Floats]:
    rows = block.convert(lambda cell: _by_class(cell, column), block.cells(column))
    usual = Counter(frozenset(row) for row in rows if row and len(row) > 1).most_common(1)
    classes = next((tuple(row) for row in rows if row and usual and row.keys() == usual[0][0]), ("0", "1"))

    def in_order(row: Mapping[str, object] | None) -> Floats:
        if not row or not usual or row.keys() != usual[0][0]:
            raise RowError(f"{quoted(column)} must hold one number for each class, the same two or more in every row.")
        return numbers.row([row[name] for name in classes], column)

    nothing = np.full(len(classes), np.nan)
    return classes, np.array([nothing if row is None else row for row in block.convert(in_order, rows)])


def _by_class(cell: object, column: str) -> dict[str, object]:
    if isinstance(cell, str) and (printed := _PRINTED_ARRAY.fullmatch(cell)):
        cell = printed[1]
    cell = listed_cell(cell, column)
    # A model that is given one row returns a batch of one.
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], list | tuple | np.ndarray):
        cell = list(cell[0])
    if isinstance(cell, Mapping):
        return {str(label): value for label, value in cell.items()}
    if not isinstance(cell, list):
        return {}
    # A transformers pipeline gives a label and a score for each class.
    if all(isinstance(item, Mapping) and {"label", "score"} <= item.keys() for item in cell):
        return {str(item["label"]): item["score"] for item in cell}
    return {str(number): value for number, value in enumerate(cell)}


def _mean_by_label(labels: Sequence[str], values: Floats) -> dict[str, float]:
    rows: dict[str, list[float]] = {}
    for label, value in zip(labels, values.tolist(), strict=True):
        if label.strip() and not math.isnan(value):
            rows.setdefault(label.strip(), []).append(value)
    return {label: float(np.mean(found)) for label, found in rows.items()}
