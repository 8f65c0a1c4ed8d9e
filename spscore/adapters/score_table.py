"""What every table of scores may have: confidences, verdicts and decisions. The plainest has nothing else."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from spscore.adapters.adapter import Adapter
from spscore.adapters.cells import NumberReader, grades, number_in, text_column, texts_of, truths
from spscore.adapters.compared_labels import ComparedLabels
from spscore.adapters.named_scores import RankedColumns, Row
from spscore.adapters.roles import ScoresLayout
from spscore.adapters.rows import reject_totals
from spscore.adapters.tagged_scores import own_entities
from spscore.arrays import Floats
from spscore.data.cells import RowError
from spscore.data.list_arrays import lists_of
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table, column_of
from spscore.errors import quoted
from spscore.store.dump import CONFIDENCE, F1_COUNTS
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.kinds.base import Arrays, f1_columns
from spscore.tasks.protocol import Task
from spscore.tasks.token_classification.task import TAGGING_TASK

BEST_CLASS, TOP_SCORE = "the best class", "top_score"
"""What a top-k table's prediction is called, and its score if the table has another confidence too."""


@dataclass(frozen=True)
class TableScores:
    """A table's rows and roles, with the columns that are read alike whatever its classes are."""

    table: Table
    block: Block
    layout: ScoresLayout
    options: ReadOptions
    confidences: Arrays
    stated: Arrays

    @classmethod
    def read(
        cls, table: Table, block: Block, layout: ScoresLayout, options: ReadOptions, numbers: NumberReader
    ) -> Self:
        confidences = {
            CONFIDENCE + method: pa.array(-numbers.column(name) if name == layout.uncertainty else numbers.column(name))
            for method, name in layout.confidences.items()
        }
        if layout.top_k:
            best, scores = _best_of(block, layout, layout.top_k, numbers)
            confidences[CONFIDENCE + (TOP_SCORE if "confidence" in layout.confidences else "confidence")] = scores
            if not layout.prediction:
                block = replace(block, columns={**block.columns, BEST_CLASS: column_of(best)})
                layout = replace(layout, prediction=BEST_CLASS)
        reject_totals(block, layout)
        stated = {"correct": _stated_verdicts(block, layout, layout.correct)} if layout.correct else {}
        if layout.abstain:
            stated["abstain"] = truths(block, layout.abstain).fill_null(False)
        return cls(table, block, layout, options, confidences, stated | _own_f1_columns(block, layout))


class ScoreTable(Adapter):
    def __init__(self, scores: TableScores, task: Task) -> None:
        super().__init__(scores.table, scores.block, scores.layout, task, scores.options)
        self._confidences, self.stated = scores.confidences, dict(scores.stated)

    def outputs(self) -> Arrays:
        return dict(self._confidences)


class ConfidenceAdapter(ScoreTable):
    """A table without classes' scores. Its predictions and labels are shown as they are written."""

    def __init__(self, scores: TableScores) -> None:
        table, block, layout = scores.table, scores.block, scores.layout
        entities = own_entities(block, layout)
        super().__init__(scores, TAGGING_TASK if entities else CLASSIFICATION_TASK)
        shown = {role: text_column(block, name) for role in ("prediction", "label") if (name := layout.roles.get(role))}
        self.stated |= shown | entities
        self.output, self.also_used = None, entities
        if layout.label and layout.prediction and not (layout.correct and layout.is_own_output):
            self.gold = ComparedLabels(table, block, layout.prediction, layout.label, scores.options)
            self.output = self.gold.output

    def outputs(self) -> Arrays:
        predictions = {"prediction": self.gold.predictions()} if isinstance(self.gold, ComparedLabels) else {}
        return predictions | super().outputs()


def logit_columns(logits: pa.Array, maxprob: Floats) -> Arrays:
    """Return what the estimators read of a row that has logits but no text."""
    return {
        "logits": logits,
        "text_lengths": lists_of(pa.nulls(0, pa.int32()), np.zeros(len(logits), np.int64)),
        CONFIDENCE + "maxprob": pa.array(maxprob),
    }


def _best_of(
    block: Block, layout: ScoresLayout, ranked: RankedColumns, numbers: NumberReader
) -> tuple[list[str], pa.Array]:
    """Return each row's class and its score: the table's own prediction if that has a score, or else the best."""

    def best(row: tuple[Row | None, str]) -> tuple[str, float]:
        scores, predicted = row
        if not scores:
            raise RowError(f"{quoted(ranked.scores[0])} holds no scores.")
        names, values = list(scores), numbers.row(list(scores.values()), ranked.scores[0])
        place = names.index(predicted) if predicted in scores else int(values.argmax())
        return names[place], values[place]

    predictions = map(str.strip, texts_of(block, layout.prediction)) if layout.prediction else [""] * len(block)
    found = [row or ("", np.nan) for row in block.convert(best, zip(ranked.rows(block), predictions, strict=True))]
    return [name for name, _ in found], pa.array(np.array([score for _, score in found]))


def _stated_verdicts(block: Block, layout: ScoresLayout, column: str) -> pa.Array:
    can_be_gold = not layout.label and (layout.prediction or layout.classes)
    advice = f"\nIf it is the gold label, use {layout.flag(label=column)}" if can_be_gold else ""
    return grades(block, column, advice)


def _own_f1_columns(block: Block, layout: ScoresLayout) -> Arrays:
    """Return what spscore's own output for answers or sets has besides, so that it measures as its dump does."""
    if layout.is_own_output and {"f1", *F1_COUNTS} <= block.columns.keys():
        counts = np.array([list(map(number_in, texts_of(block, name))) for name in F1_COUNTS])
        found, wrong, missed = np.nan_to_num(counts, posinf=0, neginf=0).clip(0, 2**30).astype(np.int64)
        return f1_columns(found, wrong, missed, np.isnan(counts).any(axis=0))
    if not layout.is_own_output or not {"f1", "answerable", "best_answers"} <= block.columns.keys():
        return {}
    f1 = np.array([number_in(text) for text in texts_of(block, "f1")])
    return {"f1": pa.array(f1, from_pandas=True), "answerable": truths(block, "answerable")}
