"""Comparing a table's predictions with its labels, when there is no model to say what the classes are."""

from spscore.data.cells import cell_text
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import meaning, spelling
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed

ENOUGH_ROWS = 10


class ComparedLabels:
    def __init__(self, table: Table, prediction: str, label: str, options: ReadOptions) -> None:
        self._rules = LabelRules(options, table.class_names.get(label, ()))
        self._out_of_scope = {meaning(name) for name in options.out_of_scope}
        rows = list(table.rows([prediction, label]))
        predictions = {meaning(cell_text(cells.get(prediction)) or "") for cells in rows}
        labels = {self._meaning(cell_text(cells.get(label))) for cells in rows} - {"", "-"}
        self._unlabelled = {"", "-"} if "-1" in predictions or labels == {"-1", "1"} else {"", "-", "-1"}
        if len(rows) >= ENOUGH_ROWS and labels - self._unlabelled and not labels & predictions:
            raise InputError(
                f"{table.name}: no label ({listed(sorted(labels), 4)}) is ever a prediction "
                f"({listed(sorted(predictions), 4)}).\nMap the labels with --label-map, or add a correct column."
            )

    def judge(self, prediction: str | None, label: str | None) -> bool | None:
        gold = self._meaning(label)
        if gold in self._out_of_scope:
            return False
        return None if gold in self._unlabelled else gold == meaning(prediction or "")

    def _meaning(self, label: str | None) -> str:
        return meaning(spelling(self._rules.mapped(label or "")))
