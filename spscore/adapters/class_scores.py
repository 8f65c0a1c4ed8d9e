"""A classifier's table: probabilities or logits in a list, in a column per class, or as one number for two classes."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import (
    SUM_TOLERANCE,
    NumberReader,
    class_label,
    labels_in,
    number_in,
    single_label,
    texts_of,
)
from spscore.adapters.named_scores import (
    CLASSES,
    NEARLY_ALL,
    RankedColumns,
    Row,
    is_sorted,
    numbers_of,
    sample_of,
    scores_in,
)
from spscore.adapters.roles import PREDICTED_CLASS, PREDICTED_LABEL, ScoresLayout
from spscore.adapters.score_table import ScoreTable, TableScores, logit_columns
from spscore.arrays import Floats, Ints
from spscore.data.cells import RowError
from spscore.data.columns import names_in, plain
from spscore.data.formats.shards import natural_order
from spscore.data.labels.gold import GoldPolicy, LabelReading, means_unlabelled
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.synonyms import UNLABELLED, is_missing_marker, meaning, spelling, whole_number
from spscore.data.list_arrays import array_column, single_items
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.score_columns import PREDICTION
from spscore.data.table import Block, Table
from spscore.errors import InputError, listed, quoted, storable
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.probabilities import softmax

log = logging.getLogger(__name__)


Key = TypeVar("Key")
Value = TypeVar("Value")

_RANK = re.compile("[0-9]+(st|nd|rd|th)?|top|best|runnerup|first|second|third|fourth|fifth")
_NUMBER = re.compile("[0-9]+")
_RANKED_NAME = re.compile("pred|guess|cand|top|rank|best|choice|class|label|intent|name")
MOST_NAMES_IN_A_HINT = 20
ROWS_THAT_SHOW_RANKS = 20
"""A weak model gives nearly the same scores to every row, so fewer rows are often in order by chance."""
COMMON_SHARE = 0.8
"""If the first of two classes is the label of this share of the rows, a model may well favour it in all of them."""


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


class ClassScoresAdapter(ScoreTable):
    def __init__(self, scores: TableScores, classes: tuple[str, ...], values: Floats) -> None:
        super().__init__(scores, CLASSIFICATION_TASK)
        self.classes, self.scores = classes, class_scores(self.block, self.layout, classes, values)
        self.given: Sequence[str | None] = ()
        """Each row's own prediction. It is empty where the cell is, and None if the column is not read."""
        if self.layout.label:
            self.gold = _ClassLabels(self.table, self.block, self.layout, self.scores, self.options)

    def outputs(self) -> Arrays:
        block, layout, scores, names = self.block, self.layout, self.scores, self.table.class_names
        # Predictions may be in the labels' terms, so advice about them is only safe once the labels can be read.
        if block.problems and not self.options.skip_bad_rows:
            layout = replace(layout, prediction=None)
        class_names = names.get(layout.prediction or "", names.get(layout.label or "", ()))
        self.given = given = _matched_predictions(block, layout, scores, self.options, class_names)
        _advise_on_sets(block, layout)
        places = scores.columns_of(given)
        predictions = (name or scores.classes[place] for name, place in zip(given, places.tolist(), strict=True))
        return {
            "prediction": pa.array(map(storable, predictions), pa.string()),
            **logit_columns(array_column(scores.logits), scores.probabilities[np.arange(len(block)), places]),
            **super().outputs(),
        }


class _ClassLabels:
    """Reads a column in which each row has a class's name, its position or a one-hot vector."""

    def __init__(
        self, table: Table, block: Block, layout: ScoresLayout, scores: ClassScores, options: ReadOptions
    ) -> None:
        self._file, column = table.name, layout.label or ""
        self._labels = labels = [class_label(cell, scores.classes) for cell in block.cells(column)]
        self._are_positions = scores.is_numbered and not options.label_map
        if self._are_positions:
            _require_positions(labels, layout, scores, options)
        names = () if scores.is_numbered else table.class_names.get(column, ())
        self._matcher, self._classes = LabelMatcher(scores.classes, options, names, lambda: labels), scores.classes

    def read(self, block: Block) -> pa.ListArray:
        matched = block.convert(self._matcher.match, self._labels)
        return single_items(pa.array([label and storable(label) for label in matched], pa.string()))

    def conclude(self) -> LabelReading:
        reading = self._matcher.conclude(self._file)
        if not self._are_positions:
            return reading
        found = set(map(self._matcher.class_of, set(self._labels)))
        return replace(reading, by_position={name: name for name in self._classes if name in found})


def read_class_values(block: Block, layout: ScoresLayout, numbers: NumberReader) -> tuple[tuple[str, ...], Floats]:
    """Return the classes, and the numbers that each row gives them."""
    found, column = layout.classes, layout.classes.listed
    if len(set(found.names)) < len(found.names) or len(found.names) == 1:
        raise InputError(f"{layout.file}: the classes ({listed(found.names)}) must be two or more different names.")
    if found.ranked:
        return _ranked_values(block, layout, found.ranked, numbers)
    if column is None:
        classes = tuple(found.by_class)
        values = np.column_stack([numbers.column(name) for name in found.by_class.values()])
    elif _holds_single_numbers(block, column):
        return _in_given_order(layout, *_two_classes(block, layout, column, numbers.column(column)))
    else:
        classes, values = _from_lists(block, column, numbers)
    if _may_be_ranks(classes) and not (layout.is_own_output or CLASSES in layout.given) and is_sorted(values):
        _refuse_ranks(block, layout, classes)
    return _in_given_order(layout, classes, values)


def _may_be_ranks(classes: Sequence[str]) -> bool:
    """Return whether the names differ only in a number or an ordinal, as 1 and 2 or top1 and top2 do."""
    return len({_RANK.sub("", plain(name)) for name in classes}) == 1


def _refuse_ranks(block: Block, layout: ScoresLayout, classes: Sequence[str]) -> None:
    """Refuse scores that are in order of size in every row, unless the table shows that they are the classes' own."""
    sample = sample_of(block)
    unused = [name for name in block.columns if name and name not in layout.roles.values()]
    lists = [name for name in unused if _lists_classes(sample, name, len(classes))]
    has_ranking = bool(lists) or _has_column_per_rank(unused, layout)
    if not has_ranking and _are_class_places(block, layout, classes):
        return
    raise InputError(
        f"{layout.file}: every row's scores are in order of size, so they may be sorted by rank, and not by class.\n"
        "If a column lists each row's classes in that order, use "
        f"{layout.flag(**{CLASSES: lists[0] if len(lists) == 1 else 'NAME'})}\n"
        f"If each position is the same class in every row, use {layout.flag(**{CLASSES: ''})}"
    )


def _lists_classes(sample: Block, column: str, count: int) -> bool:
    """Return whether a column has a different name for each score. A vector of 0 and 1 or of fractions has none."""
    lists = [cell for cell in labels_in(sample.cells(column)) if isinstance(cell, tuple) and len(set(cell)) == count]
    names = {name for cell in lists for name in cell}
    return len(lists) >= NEARLY_ALL * len(sample) and not any(number_in(name) % 1 > 0 for name in names)


def _has_column_per_rank(unused: Sequence[str], layout: ScoresLayout) -> bool:
    """Return whether each score has a companion, as prob_1 and prob_2 have in guess_1 and guess_2."""
    numbers = {"".join(_NUMBER.findall(name)) for name in layout.classes.by_class}
    companions = {"".join(_NUMBER.findall(name)) for name in unused if _RANKED_NAME.search(plain(name))}
    return bool(numbers) and numbers <= companions


def _are_class_places(block: Block, layout: ScoresLayout, classes: Sequence[str]) -> bool:
    """Return whether the columns' names, a rare class or the fewness of the rows explain the scores' order."""
    found = layout.classes
    cells = block.cells(layout.label) if layout.label else ()
    labels = Counter(spelling(class_label(cell, classes)) for cell in cells)
    labels = Counter({label: count for label, count in labels.items() if not means_unlabelled(label)})
    if found.by_class:
        named = set(map(spelling, found.names)) or set(labels)
        if named and named <= set(map(spelling, classes)):
            return True
        if any(_RANK.search(_NUMBER.sub("", plain(name))) for name in classes):
            return False
        if any(_NUMBER.findall(name) == ["0"] for name in classes):
            return True
    if len(block) < ROWS_THAT_SHOW_RANKS:
        return True
    # Predictions that vary while the first score is always the largest are a sign of ranks.
    if len(classes) > 2 or not labels or (layout.prediction and len(set(texts_of(block, layout.prediction))) > 1):
        return False
    first = spelling((found.names or classes)[0])
    return sum(labels[label] for label in {first, spelling(classes[0])}) >= COMMON_SHARE * labels.total()


def _in_given_order(layout: ScoresLayout, classes: tuple[str, ...], values: Floats) -> tuple[tuple[str, ...], Floats]:
    """Apply --classes, which names classes that have only positions, and puts those that have names in order."""
    if not (names := layout.classes.names):
        return classes, values
    places = {spelling(name): place for place, name in enumerate(classes)}
    are_positions = classes in (tuple(map(str, range(first, first + len(names)))) for first in (0, 1))
    is_bare_list = bool(layout.classes.listed) and not layout.classes.ranked
    if are_positions and (is_bare_list or places.keys() != set(map(spelling, names))):
        return names, values
    if sorted(places) != sorted(map(spelling, names)):
        raise InputError(
            f"{layout.file}: has scores for {len(classes):,} classes ({listed(classes)}), and --classes names "
            f"{len(names):,} ({listed(names)}).\nName each class once, in the order of its scores."
        )
    return names, values[:, [places[spelling(name)] for name in names]]


def has_one_order(rows: Sequence[Row | None]) -> bool:
    """Return whether the rows give their classes in the model's order, and not by rank."""
    known = list(filter(None, rows))
    classes = max(map(len, known), default=0)
    whole = [row for row in known if len(row) == classes]
    if len(set(map(tuple, whole))) != 1:
        return False
    return not is_sorted(np.array(list(map(numbers_of, whole))))


def _ranked_values(
    block: Block, layout: ScoresLayout, ranked: RankedColumns, numbers: NumberReader
) -> tuple[tuple[str, ...], Floats]:
    """Where rows give their classes in differing orders, the first row's is no better than any, so names are sorted."""
    rows = ranked.rows(block)
    classes, values = _from_rows(block, rows, ranked.scores[0], numbers)
    if not has_one_order(rows) or all(map(str.isdecimal, classes)):
        order = sorted(range(len(classes)), key=lambda place: natural_order(classes[place]))
        classes, values = tuple(classes[place] for place in order), values[:, order]
    return _in_given_order(layout, classes, values)


def class_scores(block: Block, layout: ScoresLayout, classes: tuple[str, ...], values: Floats) -> ClassScores:
    """Read the values as those of one softmax."""
    if layout.classes.role == "logits":
        return ClassScores(classes, softmax(values), values)
    totals = values.sum(axis=1)
    remedy = reading_as(layout, "logits", "logit_")
    for row in np.flatnonzero((values.min(axis=1) < 0) | (abs(totals - 1) > SUM_TOLERANCE)).tolist():
        problem = f"the probabilities add up to {totals[row]:.3g}; they must be from 0 to 1 and add up to 1."
        # Scores that all lie from 0 to 1 are more likely a multi-label model's, or only the best few classes'.
        advice = f"\nIf they are logits, {remedy}" if values[row].min() < 0 else layout.multi_label_advice
        block.problems.setdefault(row, problem + advice)
    with np.errstate(divide="ignore", invalid="ignore"):
        return ClassScores(classes, values, np.log(values))


def reading_as(layout: ScoresLayout, role: str, prefix: str) -> str:
    """Say how to have the classes' scores read in another role."""
    if layout.classes.listed:
        return f"use {layout.flag(**{role: layout.classes.listed})}"
    return f"name the columns like {quoted(prefix + next(iter(layout.classes.by_class), '1'))}"


def _holds_single_numbers(block: Block, column: str) -> bool:
    cells = block.cells(column)
    # Parsing long lists twice would double the time, and no single number is that long.
    short = (cell for cell in cells if not isinstance(cell, Sized) or len(cell) <= (40 if isinstance(cell, str) else 1))
    return sum(not math.isnan(number_in(single_label(cell).strip())) for cell in short) > len(cells) / 2


def _two_classes(block: Block, layout: ScoresLayout, column: str, second: Floats) -> tuple[tuple[str, ...], Floats]:
    """Read one number per row as the score of the class that --columns names, or else of the positive one."""
    role, scored = layout.classes.role, layout.classes.scored_class
    predictions = list(map(single_label, block.cells(layout.prediction))) if layout.prediction else []
    names = _names_in(predictions)
    flag = single_score_flag(layout, role, column, predictions, second)
    if scored is None and role not in layout.given:
        raise InputError(
            f"{layout.file}: {quoted(column)} holds one number per row, not one for each class.\n"
            f"If it is for class 1 of two, use {flag}\n"
            f"If it is for the predicted class, use {layout.flag(confidence=column)}"
        )
    if scored is None and layout.classes.names:
        classes = ("0", "1")
    elif scored is not None:
        classes = _beside(scored, names, block, layout)
    elif len(names) != 2:
        classes = ("0", "1")
    elif (positive := _positive(names)) and positive == _higher(predictions, second):
        classes = _beside(positive, names, block, layout)
    else:
        raise InputError(
            f"{layout.file}: {quoted(column)} may be the score of {' or of '.join(map(quoted, names))}.\n"
            f"Check this class, which the rows suggest, and give it: {flag}"
        )
    scored_name = classes[1] if scored else (layout.classes.names or classes)[-1]
    log.info("%s: %s is read as the score of the class %s", layout.file, quoted(column), quoted(scored_name))
    return classes, np.column_stack([np.zeros_like(second) if role == "logits" else 1 - second, second])


def single_score_flag(layout: ScoresLayout, role: str, column: str, predictions: Sequence[str], values: Floats) -> str:
    """Return the flag that reads a column as the score of one of two classes. The rows suggest which."""
    names = _names_in(predictions)
    if len(names) == 2 and (higher := _higher(predictions, values)) != _positive(names):
        role = f"{'logit' if role == 'logits' else 'p'}_{higher}"
    return layout.flag(**{role: column})


def _names_in(texts: Sequence[str]) -> list[str]:
    return sorted({text.strip() for text in set(texts)} - {""})


def _positive(names: Sequence[str]) -> str | None:
    """Return class 1 of two if their names tell: it is the larger number, or is called yes, true or positive."""
    numbers = [whole_number(meaning(name)) for name in names]
    if None not in numbers:
        return names[int(np.argmax(np.array(numbers)))]
    return next((name for name in names if meaning(name) == "positive"), None)


def _higher(predictions: Sequence[str], values: Floats) -> str:
    """Return the prediction whose rows have the higher scores on average."""
    texts, known = np.array([text.strip() for text in predictions]), np.nan_to_num(values)
    return max(_names_in(predictions), key=lambda name: known[texts == name].mean())


def _beside(scored: str, predicted: Sequence[str], block: Block, layout: ScoresLayout) -> tuple[str, str]:
    """Return the other class and then the `scored` one. The predictions name it, or else the labels do."""
    names = list(predicted)
    if len(names) < 2 and layout.label:
        labels = _names_in(list(map(single_label, block.cells(layout.label))))
        names += [label for label in labels if not means_unlabelled(label)]
    others = {spelling(name): name for name in names if meaning(name) != meaning(scored)}
    if len(others) > 1:
        raise InputError(
            f"{layout.file}: --columns gives the score of {quoted(scored)} as one of two classes, and the rows have "
            f"{listed(map(quoted, others.values()))}.\nName a class that the rows have, or give each class a column."
        )
    own = next((name for name in names if meaning(name) == meaning(scored)), scored)
    return next(iter(others.values()), f"not {scored}"), own


def _from_lists(block: Block, column: str, numbers: NumberReader) -> tuple[tuple[str, ...], Floats]:
    cells = block.cells(column)
    shapes = {cell.shape if isinstance(cell, np.ndarray) and cell.dtype.kind == "f" else () for cell in cells}
    if len(shapes) > 1 or len(shape := list(shapes.pop())) != 1 or shape[0] < 2:
        return _from_rows(block, block.convert(lambda cell: scores_in(cell, column)[0], cells), column, numbers)
    values = np.array(cells, np.float64)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        block.problems.setdefault(row, f"{quoted(column)} holds NaN or an infinity, not a finite number.")
        values[row] = np.nan
    return tuple(map(str, range(shape[0]))), values


def _from_rows(
    block: Block, rows: Sequence[Row | None], column: str, numbers: NumberReader
) -> tuple[tuple[str, ...], Floats]:
    usual = Counter(frozenset(row) for row in rows if row and len(row) > 1).most_common(1)
    classes = next((tuple(row) for row in rows if row and usual and row.keys() == usual[0][0]), ("0", "1"))

    def in_order(row: Mapping[str, object] | None) -> Floats:
        if not row or not usual or row.keys() != usual[0][0]:
            raise RowError(f"{quoted(column)} must hold one number for each class, the same two or more in every row.")
        return numbers.row([row[name] for name in classes], column)

    nothing = np.full(len(classes), np.nan)
    return classes, np.array([nothing if row is None else row for row in block.convert(in_order, rows)])


def _matched_predictions(
    block: Block, layout: ScoresLayout, scores: ClassScores, options: ReadOptions, class_names: Sequence[str]
) -> list[str | None]:
    """Return each row's predicted class, its own text if it is out of scope, or "" if the row predicts nothing."""
    if (column := layout.prediction) is None:
        return [None] * len(block)
    texts = [class_label(cell, scores.classes) for cell in block.cells(column)]
    classes = _predicted_classes(set(texts), layout, scores, options, () if scores.is_numbered else class_names)
    out_of_scope = GoldPolicy(options).out_of_scope
    outside = {
        text for text in set(texts) - classes.keys() if spelling(text) in out_of_scope or not means_unlabelled(text)
    }
    unknown = sorted(text for text in outside if spelling(text) not in out_of_scope)
    if unknown and not classes and "prediction" not in layout.given and plain(column) not in names_in(PREDICTION):
        log.warning("%s: %s names none of the classes, so the likeliest is predicted.", layout.file, quoted(column))
        return [None] * len(block)
    remedy = f"To predict the likeliest class in every row, use {layout.flag(prediction='')}"
    # A number that is no position suggests that all the predictions are numbered differently.
    if classes and 0 < len(unknown) <= MOST_NAMES_IN_A_HINT and not any(map(str.isdecimal, map(spelling, unknown))):
        remedy = f"To count such rows as mistakes, add {names_flag('--out-of-scope', unknown)}\n{remedy}"
    advice = f"is not one of the classes ({listed(scores.classes)}).\n{remedy}"

    def match(text: str) -> str:
        if text not in outside:
            return classes.get(text, "")
        if spelling(text) not in out_of_scope:
            raise RowError(f"the prediction {quoted(text)} {advice}")
        return text.strip()

    return block.convert(match, texts)


def _predicted_classes(
    texts: set[str], layout: ScoresLayout, scores: ClassScores, options: ReadOptions, class_names: Sequence[str]
) -> dict[str, str]:
    """Return the class that each prediction stands for, leaving out those that stand for none."""

    def read(label_map: Mapping[str, str]) -> dict[str, str]:
        return _classes_among(texts, LabelMatcher(scores.classes, ReadOptions(label_map=label_map), class_names))

    knows = LabelMatcher(scores.classes, ReadOptions(), class_names).knows
    foreign = {spelling(text) for text in texts if not knows(text) and not means_unlabelled(text)}
    return read_predictions(layout, options, read, not foreign.isdisjoint(map(spelling, options.label_map)))


def read_predictions(
    layout: ScoresLayout,
    options: ReadOptions,
    read: Callable[[Mapping[str, str]], dict[Key, Value]],
    may_be_labels: bool,
) -> dict[Key, Value]:
    """Read the predictions as the classes' names, or through --label-map, which is meant for the labels.

    `read` takes a map, and returns those of the predictions that it can then read. The reading that leaves fewer
    unread is taken. If neither does and they differ, --columns must say which is meant.
    """
    if layout.given.get(PREDICTED_LABEL):
        return read(options.label_map)
    literal = read({})
    if layout.given.get(PREDICTED_CLASS) or not may_be_labels:
        return literal
    mapped = read(options.label_map)
    if len(mapped) > len(literal):
        log.info("%s: the predictions are not the classes' names either, so --label-map reads them too", layout.file)
        return mapped
    if len(mapped) == len(literal) and mapped != literal:
        as_labels, as_classes = (
            layout.flag(**{role: layout.prediction or ""}) for role in (PREDICTED_LABEL, PREDICTED_CLASS)
        )
        raise InputError(
            f"{layout.file}: {quoted(layout.prediction)} means one thing with --label-map, and another without.\n"
            f"If it is written as the labels are, use {as_labels}\n"
            f"If it has the classes' own names or positions, use {as_classes}"
        )
    return literal


def _classes_among(texts: set[str], matcher: LabelMatcher) -> dict[str, str]:
    classes = {}
    for text in texts:
        try:
            if (name := matcher.match(text)) is not None:
                classes[text] = name
        except RowError:
            continue
    return classes


def _require_positions(labels: Sequence[str], layout: ScoresLayout, scores: ClassScores, options: ReadOptions) -> None:
    """Refuse names where the classes have only positions. The scores show which name is likely to be where."""
    ignored = {*UNLABELLED, *GoldPolicy(options).out_of_scope}
    spellings = {spelling(label): label.strip() for label in sorted(set(labels)) if not is_missing_marker(label)}
    names = {key: name for key, name in spellings.items() if key not in ignored}
    if not names or any(meaning(key).isdecimal() for key in names):
        return
    keys, known = np.array(list(map(spelling, labels))), np.nan_to_num(scores.probabilities)
    places = {
        name: str((known[keys == key].mean(0) - known.mean(0)).argmax()) for key, name in list(names.items())[:200]
    }
    if len(set(places.values())) == len(names):
        remedy = f"Check this order, which the scores suggest, and give it: {pairs_flag('--label-map', places)}"
    else:
        remedy = f"Give each name its position from 0, as in {pairs_flag('--label-map', {next(iter(places)): 'N'})}"
    raise InputError(
        f"{layout.file}: its labels are names ({listed(names.values(), 6)}), and its {layout.classes.role} "
        f"do not say which class has which.\n{remedy}\nOr name all the classes in their order, with --classes A,B,..."
    )


def _advise_on_sets(block: Block, layout: ScoresLayout) -> None:
    """Add to the problem of each row that was read as a classifier's, but holds a list of several labels or none."""
    if layout.label and (rows := list(block.problems)):
        labels, advice = labels_in(block.cells(layout.label)), layout.multi_label_advice
        for row in (row for row in rows if isinstance(labels[row], tuple) and len(labels[row]) != 1):
            block.problems[row] = block.problems[row].removesuffix(advice) + advice
