"""Scores whose classes no prefix such as p_ names: those that each row names itself, and bare columns of classes.

transformers' pipelines and top-k tables sort each row's scores by rank, so a position says nothing about the class.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from spscore.adapters.cells import SUM_TOLERANCE, items_of, labels_in, number_in, single_label
from spscore.arrays import Bools, Floats
from spscore.data import score_columns as usual
from spscore.data.cells import RowError, cell_text, is_blank, listed_cell
from spscore.data.columns import ID, Columns, find_columns, names_in, plain
from spscore.data.labels.synonyms import spelling
from spscore.data.options import names_flag
from spscore.data.table import SAMPLE_ROWS, Block
from spscore.errors import InputError, listed, quoted

CLASSES = "classes"
"""The role of the column that names each row's scores. Left empty, it says that the scores are in class order."""
NEARLY_ALL = 0.9
"""The share of rows that show what a column holds. The others may be bad rows."""

_RANK_WORDS = re.compile("top(k|n)?|rank(ed)?|best|sorted")
_NAME_WORD = re.compile("(pred(icted)?)?(label|class|intent|category|tag|name)?(id|idx|index)?|prediction")
_SCORE_WORD = re.compile("(pred(icted)?|label|class)?(score|prob|proba|probability|p|conf|confidence|logit)")
_NAME_LISTS = re.compile(
    "(pred(icted)?)?(labels|classes|intents|categories|(label|class)(names|ids)|indices)|preds|predictions"
)
_SCORE_LISTS = re.compile("(pred(icted)?|label|class)?(scores|probs|probas?|probabilities|confidences|logits)")
_PRINTED_ARRAY = re.compile(r"\s*(?:tensor|array)\((\[[^()]*\])[^\]]*\)\s*")
_LABELS = (*usual.LABEL, *usual.RARER_LABEL)
_LABELLING = (*_LABELS, *usual.PREDICTION, *usual.RARER_PREDICTION)

Row = dict[str, object]


@dataclass(frozen=True)
class RankedColumns:
    """A list of names beside a list of scores, or a column of each for every rank, or one list of named scores."""

    names: tuple[str, ...]
    scores: tuple[str, ...]

    def rows(self, block: Block) -> list[Row | None]:
        """Return each row's scores by the name of their class. A row that does not name each score once is bad."""
        if not self.names:
            return block.convert(lambda cell: scores_in(cell, self.scores[0])[0], block.cells(self.scores[0]))
        return block.convert(self._row, zip(_lists(block, self.names), _lists(block, self.scores), strict=True))

    def _row(self, lists: tuple[Sequence[object], Sequence[object]]) -> Row:
        names, scores = lists
        row = {(cell_text(name) or "").strip(): score for name, score in zip(names, scores, strict=False)}
        if not row or "" in row or not len(row) == len(names) == len(scores):
            raise RowError(
                f"{listed(map(quoted, self.names), 3)} must name a different class for each number in "
                f"{listed(map(quoted, self.scores), 3)}."
            )
        return row


def scores_in(cell: object, column: str) -> tuple[Row, bool]:
    """Return a cell's scores by class, and whether it names them. If not, the classes are their positions."""
    cell = _listed(cell, column)
    if isinstance(cell, Mapping):
        return {str(label): value for label, value in cell.items()}, True
    if not isinstance(cell, list):
        return {}, False
    # A transformers pipeline gives a label and a score for each class.
    if all(isinstance(item, Mapping) and {"label", "score"} <= item.keys() for item in cell):
        return {str(item["label"]): item["score"] for item in cell}, True
    if all(isinstance(item, list | tuple) and len(item) == 2 and _is_word(item[0]) for item in cell):
        return dict(cell), True
    return {str(number): value for number, value in enumerate(cell)}, False


def _is_word(item: object) -> bool:
    return isinstance(item, str) and math.isnan(number_in(item))


def _listed(cell: object, column: str) -> object:
    if isinstance(cell, str) and (printed := _PRINTED_ARRAY.fullmatch(cell)):
        cell = printed[1]
    cell = listed_cell(cell, column)
    # A model that is given one row returns a batch of one.
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], list | tuple | np.ndarray):
        return list(cell[0])
    return cell


def _lists(block: Block, columns: Sequence[str]) -> Iterator[Sequence[object]]:
    """Yield each row's items, from one column of lists or from a column for each rank."""
    for cells in zip(*map(block.cells, columns), strict=True):
        try:
            items = list(cells) if len(columns) > 1 else _listed(cells[0], columns[0])
        except RowError:
            items = None
        items = items if isinstance(items, list) else []
        # A row may have fewer ranks than the table.
        while len(columns) > 1 and items and is_blank(items[-1]):
            items.pop()
        yield items


def sample_of(block: Block) -> Block:
    """Return the first rows that could be parsed. Faults that are found in them do not reach `block`."""
    return block.take(np.setdiff1d(np.arange(len(block)), list(block.problems))[:SAMPLE_ROWS])


def ranked_columns(columns: Columns, block: Block, scores: str | None) -> RankedColumns | None:
    """Find scores that each row names. `scores` is the column of lists, if its name or --columns has settled it."""
    lists = [scores] if scores else [name for name in columns.free if _SCORE_LISTS.fullmatch(_unranked(name))]
    if names := columns.given.get(CLASSES):
        if len(lists) != 1:
            raise columns.missing("scores that the classes belong to", f"{CLASSES}={names},probabilities=NAME")
        return RankedColumns((names,), (lists[0],))
    sample = sample_of(block)
    if CLASSES not in columns.given:
        name_lists = [name for name in columns.free if _NAME_LISTS.fullmatch(_unranked(name))]
        pairs = [RankedColumns((names,), (one,)) for one in lists[:1] for names in name_lists]
        pairs += [] if scores else _columns_by_rank(columns.free)
        found = [pair for pair in pairs if _names_scores(pair, sample, columns)]
        if len({pair.names for pair in found}) > 1 and lists:
            raise columns.ambiguous("classes of the scores", [pair.names[0] for pair in found], f"{CLASSES}=NAME")
        if found:
            return found[0]
    others = [] if scores else [name for name in columns.free if _NAME_LISTS.fullmatch(_unranked(name))]
    return next((RankedColumns((), (name,)) for name in [*lists, *others] if _holds_named(sample, name)), None)


def is_top_k(rows: Sequence[Row | None]) -> bool:
    """Return whether most rows have only their best few classes, as opposed to a few rows having a stray one."""
    known = list(filter(None, rows))
    classes = len(set(chain.from_iterable(known)))
    if sum(len(row) == classes for row in known) >= len(known) / 2:
        return False
    ((usual_classes, count),) = Counter(map(frozenset, known)).most_common(1)
    totals = (sum(numbers_of(row)) for row in known if row.keys() == usual_classes)
    return count < NEARLY_ALL * len(known) or not all(abs(total - 1) <= SUM_TOLERANCE for total in totals)


def numbers_of(row: Row) -> list[float]:
    """Return a row's scores, with NaN for any that is no number."""
    return [number_in(cell_text(score) or "") for score in row.values()]


def _unranked(name: str) -> str:
    return _RANK_WORDS.sub("", re.sub("(?<=top)[0-9]+", "", plain(name)))


def _columns_by_rank(names: Sequence[str]) -> list[RankedColumns]:
    """Return the ways to pair columns such as label_1 and label_2 with columns such as score_1 and score_2."""
    families = defaultdict[str, dict[int, str]](dict)
    for name in names:
        if match := re.fullmatch("([a-z]*)([0-9]{1,4})([a-z]*)", plain(name)):
            families[match[1] + match[3]][int(match[2])] = name
    ranked = {word: dict(sorted(family.items())) for word, family in families.items() if len(family) > 1}
    return [
        RankedColumns(tuple(labels.values()), tuple(scores.values()))
        for word, labels in ranked.items()
        if word and _NAME_WORD.fullmatch(_RANK_WORDS.sub("", word))
        for other, scores in ranked.items()
        if _SCORE_WORD.fullmatch(_RANK_WORDS.sub("", other)) and labels.keys() == scores.keys()
    ]


def _names_scores(pair: RankedColumns, sample: Block, columns: Columns) -> bool:
    """Tell names from gold labels, which may be a set, a vector of 0 and 1, or annotators' shares."""
    rows = list(filter(None, pair.rows(sample_of(sample))))
    if len(rows) < NEARLY_ALL * len(sample) or max(map(len, rows), default=0) < 2:
        return False
    names = set(map(spelling, set(chain.from_iterable(rows))))
    if any(0 < number_in(name) < 1 for name in names):
        return False
    if names != {"0", "1"} or _RANK_WORDS.search(plain(pair.names[0])):
        return True
    has_other_gold = any(name not in pair.names for name in columns.called(names_in(_LABELS)))
    scores = list(map(numbers_of, rows))
    return (has_other_gold or "label" in columns.given) and all(row == sorted(row, reverse=True) for row in scores)


def _holds_named(sample: Block, column: str) -> bool:
    def is_named(cell: object) -> bool:
        row, named = scores_in(cell, column)
        return named and bool(row) and not math.isnan(numbers_of(row)[0])

    # A long list of bare numbers is slow to parse, so the first rows must do.
    top = sample.take(np.arange(min(len(sample), 20)))
    return sum(map(bool, top.convert(is_named, top.cells(column)))) > len(top) / 2


def is_sorted(values: Floats) -> bool:
    """Return whether every row is in order of size, in more rows than chance would explain once in twenty times."""
    steps = np.diff(values[np.isfinite(values).all(axis=1)], axis=1)
    # With two classes, a model that always favours the second is likelier than a sort from the smallest.
    if not ((steps <= 0).all() or (values.shape[1] > 2 and (steps >= 0).all())):
        return False
    return bool(steps.any(axis=1).sum() * math.lgamma(values.shape[1] + 1) > math.log(20))


def label_spellings(columns: Columns, block: Block) -> set[str]:
    """Return every class that a column of labels or of predictions may name."""
    given = filter(None, map(columns.given.get, ("label", "prediction")))
    cells = (cell for name in [*columns.called(names_in(_LABELLING)), *given] for cell in labels_in(block.cells(name)))
    return {spelling(text) for cell in set(cells) for text in items_of(cell)}


def bare_class_columns(columns: Columns, block: Block, classes: Sequence[str]) -> dict[str, str]:
    """Return the columns that are named by their class alone: those of `classes`, or else those that hold shares.

    A column of fractions that no label names is a class too if it makes the rows add up to 1.
    """
    file, sample = columns.table.name, sample_of(block)
    if classes:
        # A DataFrame that is made of an array numbers its columns.
        positions = list(map(str, range(len(classes))))
        if not columns.called(list(map(plain, classes))) and list(filter(str.isdecimal, columns.free)) == positions:
            return dict(zip(classes, positions, strict=True))
        return dict(zip(classes, find_columns(columns.table, classes, "--classes"), strict=True))
    labels = label_spellings(columns, block)
    # A column that a label names is a class, even if its name is also usual for a role.
    roles = columns.called(names_in([*_LABELLING, *ID, *usual.CONFIDENCE, *usual.GROUP]))
    others = {name for name in roles if spelling(name) not in labels}
    numbers = {name: _numbers(sample, name) for name in columns.free if name and name not in others}
    numbers = {name: cells for name, cells in numbers.items() if np.isfinite(cells).mean() > 0.5}
    named = [name for name in numbers if spelling(name) in labels]
    fractions = {
        name for name, cells in numbers.items() if _is_nearly_all(_are_shares(cells)) and (cells % 1 > 0).any()
    }
    every = [name for name in numbers if name in fractions or name in named]

    def add_up(names: Sequence[str]) -> bool:
        totals = np.sum([numbers[name] for name in names], axis=0)
        return len(names) > 1 and _is_nearly_all(abs(totals[np.isfinite(totals)] - 1) <= SUM_TOLERANCE)

    if fractions and add_up(every):
        return {name: name for name in every}
    if len(named) < 2 or not any((numbers[name] % 1 > 0).any() for name in named):
        return {}
    if named != every and not add_up(named):
        doubtful = listed(quoted(name) for name in every if name not in named)
        raise InputError(
            f"{file}: its labels name the columns {listed(map(quoted, named))}, and {doubtful} may be a class too.\n"
            f"Name all the classes, as in {names_flag('--classes', named)}"
        )
    return {name: name for name in named}


def _numbers(block: Block, column: str) -> Floats:
    numbers = np.array([number_in(single_label(cell).strip()) for cell in block.cells(column)])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _are_shares(numbers: Floats) -> Bools:
    return np.asarray(abs(numbers[np.isfinite(numbers)] - 0.5) <= 0.5)


def _is_nearly_all(marks: Bools) -> bool:
    """One bad row is allowed for in any table, so that its error names its line."""
    return bool(marks.sum() > len(marks) / 2 and (~marks).sum() <= max(1, (1 - NEARLY_ALL) * len(marks)))
