"""A language model as a classifier: every row's options are the labels in --labels."""

from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from spscore.data.columns import Columns
from spscore.data.example import Chunk
from spscore.data.layout import Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.store.conditions import Variant
from spscore.tasks.classification.task import Classification, classified
from spscore.tasks.extractive_qa.task import ExtractiveQA
from spscore.tasks.model import Model, array_column
from spscore.tasks.multiple_choice.layout import has_choices
from spscore.tasks.multiple_choice.task import MultipleChoice
from spscore.tasks.probabilities import predicted
from spscore.tasks.prompt import Prompt
from spscore.tasks.prompted.task import CLASSIFICATION, PromptedTask
from spscore.tasks.prompted_choice.layout import LetteredChoiceLayout, PromptedClassesLayout
from spscore.tasks.prompted_choice.likelihoods import COLUMNS, score_options
from spscore.tasks.protocol import Exported
from spscore.tasks.zero_shot.task import check_labels

LABELS = "labels"
"""The field that lists the labels."""
LABELS_PER_INPUT = 10
"""About so many labels have as many tokens as a short text."""


class PromptedClassifier(PromptedTask, Classification):
    name = CLASSIFICATION
    columns = COLUMNS
    reads_files_of = (Classification.name, ExtractiveQA.name, MultipleChoice.name)
    example_prompt = "Review: {text} Sentiment:"

    def variant(self, model: Exported, labels: tuple[str, ...], prompt: str | None) -> Variant:
        labels = labels or model.labels
        check_labels(labels, "a language model")
        return replace(super().variant(model, (), prompt), labels=labels)

    def bound(self, variant: Variant) -> Self:
        task = super().bound(variant)
        task.inputs_per_row = 1 + len(variant.labels) // LABELS_PER_INPUT
        return task

    @property
    def prompt(self) -> Prompt:
        """The list of labels is part of the instruction, so it is never cut."""
        return super().prompt.with_text(LABELS, ", ".join(self.asked.labels))

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        has_options = has_choices(Columns(table, {}, ()))
        if "choices" in self.fields and (has_options or options.columns.get("choices")):
            lettered = LetteredChoiceLayout(table, options, self.fields, classes)
            return lettered.table, lettered
        if has_options and not options.columns.keys() - {"id", "label"}:
            raise InputError(
                f"{table.name}: looks like a multiple-choice file, and --prompt does not show its options.\n"
                "To choose among the options' texts, use --task multiple-choice without --labels. "
                "To let the labels stand for the options, put {choices} in --prompt."
            )
        layout = PromptedClassesLayout(table, options, classes, self.fields)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        labels, rows = model.run.conditions.labels, len(chunk)
        options = pa.array(labels).take(np.tile(np.arange(len(labels)), rows))
        scored = score_options(self, model, self.field_values(chunk), options, np.full(rows, len(labels)))
        logits, samples = scored.logits.reshape(rows, -1), None
        if scored.samples is not None:
            samples = scored.samples.reshape(rows, len(labels), -1).swapaxes(1, 2)
        ensemble = samples if model.run.conditions.predict == "ensemble" else None
        chosen = np.arange(rows) * len(labels) + predicted(logits, ensemble)
        return {
            **classified(logits, ensemble, chunk["gold"], model.run),
            **scored.columns(chosen, array_column(logits), None if samples is None else array_column(samples)),
        }
