"""Multiple choice by a language model: a softmax over the options' summed log-probabilities after the prompt."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats
from spscore.data.example import Chunk
from spscore.data.layout import Layout
from spscore.data.list_arrays import list_lengths
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.store.dump import Dump
from spscore.tasks.classification.task import Classification
from spscore.tasks.model import Model, ragged_column
from spscore.tasks.multiple_choice.task import MultipleChoice, chosen_options, samples_column
from spscore.tasks.prompted.task import CHOICE, PromptedTask
from spscore.tasks.prompted_choice.layout import PromptedChoiceLayout
from spscore.tasks.prompted_choice.likelihoods import COLUMNS, length_features, score_options


class PromptedChoice(PromptedTask, MultipleChoice):
    name = CHOICE
    columns = (*MultipleChoice.columns, *COLUMNS)
    reads_files_of = (MultipleChoice.name, Classification.name)
    example_prompt = "Question: {question} Answer:"

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        layout = PromptedChoiceLayout(table, options, self.fields)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        values = self.field_values(chunk)
        options, counts = pc.list_slice(chunk["texts"], len(values)).flatten(), list_lengths(chunk["options"])
        scored = score_options(self, model, values, options, counts)
        ensemble = scored.samples if model.run.conditions.predict == "ensemble" else None
        chosen, judged = chosen_options(chunk, options, scored.logits[:, None] if ensemble is None else ensemble)
        samples = None if scored.samples is None else samples_column(scored.samples, counts)
        return judged | scored.columns(chosen, ragged_column(scored.logits, counts), samples)

    def features(self, dump: Dump) -> Floats:
        return np.column_stack([super().features(dump), self.extra_features(dump)])

    def extra_features(self, dump: Dump) -> Floats:
        return length_features(dump, self.predicted(dump))
