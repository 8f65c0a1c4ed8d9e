"""Scores made elsewhere: a confidence and whether it was correct, or probabilities and a label."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import PAIRS, TEXT, Columns, plain
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.synonyms import meaning, spelling
from spscore.data.lists import listed_cell
from spscore.data.options import ReadOptions
from spscore.data.score_columns import ABSTAIN, CONFIDENCE, CORRECT, GROUP, LABEL, PREDICTION, PROBABILITIES
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.external.compared_labels import ComparedLabels

SUM_TOLERANCE = 0.02

_METHOD = re.compile(r"conf(?:idence)?[_ ](.+)", re.IGNORECASE)
_CLASS = re.compile(r"(?:probability|proba?|p)(?:[_ .](.+)|([0-9]+))", re.IGNORECASE)
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True, slots=True)
class Scored:
    confidences: tuple[float, ...]
    probabilities: tuple[float, ...]
    prediction: str | None
    label: str | None
    correct: bool | None
    abstain: bool | None


def holds_scores(table: Table) -> bool:
    columns = Columns(table, {}, ())
    confident = columns.candidates(CONFIDENCE) or any(map(_METHOD.fullmatch, table.columns))
    judged = columns.candidates(CORRECT) or (columns.candidates(PREDICTION) and columns.candidates(LABEL))
    probable = columns.candidates(PROBABILITIES) or _class_columns(table.columns)
    # A dataset may have a column of its annotators' confidence, and then it has texts too.
    textless = not columns.candidates([*TEXT, [first for first, _ in PAIRS]])
    return bool((confident and (judged or textless)) or (probable and columns.candidates(LABEL)))


class ScoresLayout:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        roles = ("confidence", "correct", "probabilities", "label", "prediction", "group", "id")
        columns = Columns(table, options.columns, roles)
        self._table, self._options = table, options
        self._listed = columns.choose("probabilities", PROBABILITIES)
        self._by_class = {} if self._listed else _class_columns(tuple(columns.free))
        first = next(table.rows(table.columns), {})
        numeric = [name for name in columns.free if not (cell_text(first.get(name)) or "").isalpha()]
        self._confidences = {m[1]: name for name in numeric if (m := _METHOD.fullmatch(name))}
        if main := columns.choose("confidence", CONFIDENCE):
            self._confidences = {"confidence": main} | self._confidences
        self._has_probabilities = bool(self._listed or self._by_class)
        if not self._confidences and not self._has_probabilities:
            raise InputError(
                f"{table.name}: is neither a dump nor a table of scores: it has no confidence or probabilities "
                f"among: {listed(table.columns, 20)}.\n"
                "Make a dump with `spscore score`, or use --columns confidence=NAME."
            )
        self.roles = {
            **{f"conf_{method}": name for method, name in self._confidences.items()},
            **{f"p({label})": name for label, name in self._by_class.items()},
            "probabilities": self._listed,
            "correct": columns.choose("correct", CORRECT),
            "label": columns.choose("label", LABEL),
            "prediction": columns.choose("prediction", PREDICTION),
            "abstain": next(iter(columns.candidates(ABSTAIN)), None),
            "group": columns.choose("group", GROUP),
            "id": columns.choose_id(),
        }
        if self._has_probabilities:
            self._confidences.pop("maxprob", None)
        self.methods = (*["maxprob"] * self._has_probabilities, *self._confidences)
        self.classes = tuple(self._by_class)
        self._matcher: LabelMatcher | None = None
        self._commas: set[bool] = set()
        self._compared: ComparedLabels | None = None
        prediction, label = self.roles["prediction"], self.roles["label"]
        if label and not self._has_probabilities and not self.roles["correct"]:
            if not prediction:
                raise InputError(f"{table.name}: has a label, but no prediction, probabilities or correct column.")
            self._compared = ComparedLabels(table, prediction, label, options)
        if main and prediction and "confidence" not in columns.given and plain(main) in CONFIDENCE[-1]:
            self._refuse_one_class_probability(main, prediction)

    def scored(self, cells: Mapping[str, object]) -> Scored:
        confidences = tuple(self._number(cells.get(name), name) for name in self._confidences.values())
        prediction, label = (self._text(cells, role) for role in ("prediction", "label"))
        if spelling(self._text(cells, "id") or "") == "total":
            raise RowError("it is a row of totals, not an example.")
        probabilities = self._probabilities(cells) if self._has_probabilities else ()
        if probabilities:
            self._matcher = self._matcher or self._label_matcher()
            label = self._matcher.match(label or "")
            prediction = self._matcher.match(prediction or "")
            if prediction not in self.classes:
                prediction = self.classes[probabilities.index(max(probabilities))]
            confidences = (probabilities[self.classes.index(prediction)], *confidences)
            correct = None if label is None else label == prediction
        else:
            correct = self._compared.judge(prediction, label) if self._compared else None
        if self.roles["correct"]:
            correct = self._truth(cells, "correct")
        return Scored(confidences, probabilities, prediction, label, correct, self._truth(cells, "abstain"))

    def conclude(self) -> None:
        if self._commas == {True}:
            raise InputError(
                f"{self._table.name}: a comma in its numbers, as in 1,234, could mark decimals or thousands.\n"
                "Write them with a decimal point and no other mark."
            )
        if self._matcher:
            self._matcher.conclude(self._table.name)

    def _refuse_one_class_probability(self, column: str, prediction: str) -> None:
        """Refuse a probability of class 1, such as scikit-learn gives: it is low where the model is sure of class 0."""
        values: dict[str | None, list[float]] = {}
        for cells in self._table.rows([column, prediction]):
            with suppress(RowError):
                number = self._number(cells.get(column), column)
                values.setdefault(cell_text(cells.get(prediction)), []).append(number)
        low, *others = sorted(values.values(), key=min) or [[]]
        if len(others) == 1 and min(len(low), len(others[0])) >= 5 and max(low) <= min(others[0]):
            raise InputError(
                f"{self._table.name}: {quoted(column)} decides the prediction, so it looks like one class's "
                "probability and not a confidence.\nGive a column for each class, such as p_0 and p_1. "
                "If it is a confidence, name it with --columns confidence=NAME."
            )

    def _label_matcher(self) -> LabelMatcher:
        names = self._table.class_names.get(self.roles["label"] or "", ())
        return LabelMatcher(self.classes, self._options, () if self.classes[0] == "0" else names)

    def _probabilities(self, cells: Mapping[str, object]) -> tuple[float, ...]:
        column = self._listed or "probabilities"
        found = {label: cells.get(name) for label, name in self._by_class.items()} or _collection(
            cells.get(column), column
        )
        self.classes = self.classes or tuple(found)
        if found.keys() != set(self.classes) or len(found) < 2:
            raise RowError(f"{quoted(column)} must hold one number for each class, the same two or more in every row.")
        probabilities = tuple(self._number(found[label], self._by_class.get(label, column)) for label in self.classes)
        if min(probabilities) < 0 or abs(sum(probabilities) - 1) > SUM_TOLERANCE:
            raise RowError(
                f"the probabilities add up to {sum(probabilities):.3g}; they must be from 0 to 1 and add up to 1."
            )
        return probabilities

    def _number(self, cell: object, column: str) -> float:
        text = (cell_text(cell) or "").strip()
        if "," in text:
            self._commas.add(bool(_THOUSANDS.fullmatch(text)))
        try:
            number = float(text.removesuffix("%").replace(",", ".").replace("−", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise RowError(f"{quoted(column)} is {quoted(text)}, not a finite number.")
        return number / 100 if text.endswith("%") else number

    def _text(self, cells: Mapping[str, object], role: str) -> str | None:
        return cell_text(cells.get(self.roles[role] or "")) if self.roles[role] else None

    def _truth(self, cells: Mapping[str, object], role: str) -> bool | None:
        text = self._text(cells, role) or ""
        if meaning(text) not in ("0", "1", "", "-"):
            raise RowError(f"{quoted(self.roles[role])} is {quoted(text)}, not true, false, 1, 0 or blank.")
        return {"0": False, "1": True}.get(meaning(text))


def _class_columns(names: tuple[str, ...]) -> dict[str, str]:
    """Return columns such as prob_cat and prob_dog, by the name of their class."""
    found = {m[1] or m[2]: name for name in names if (m := _CLASS.fullmatch(name)) and plain(name) != "pvalue"}
    return found if len(found) > 1 else {}


def _collection(cell: object, column: str) -> dict[str, object]:
    cell = listed_cell(cell, column)
    if isinstance(cell, list):
        return {str(number): value for number, value in enumerate(cell)}
    return {str(label): value for label, value in cell.items()} if isinstance(cell, Mapping) else {}
