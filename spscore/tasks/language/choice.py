"""Choosing by a language model: a softmax over the options' or labels' summed log-probabilities after the prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats32, Ints
from spscore.data.columns import Columns
from spscore.data.dataset import Layout
from spscore.data.example import Chunk
from spscore.data.list_arrays import array_column, list_lengths, lists_of, offsets_of, ragged_column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.sequences import spans
from spscore.errors import InputError
from spscore.store.conditions import Variant
from spscore.store.dump import TOKEN_LOGPROBS
from spscore.tasks.classification.task import CLASSIFICATION_TASK, ClassificationReader
from spscore.tasks.extractive_qa.task import EXTRACTIVE_QA_TASK
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.choice import OPTION_LENGTHS, ClassChoice, ContinuationChoice, chosen_classes
from spscore.tasks.language.layout import LetteredChoiceLayout, PromptedChoiceLayout, PromptedClassesLayout
from spscore.tasks.language.runner import CHOICE, CLASSIFICATION, PromptedRunner, require_finite
from spscore.tasks.multiple_choice.layout import has_choices
from spscore.tasks.multiple_choice.task import (
    MULTIPLE_CHOICE_TASK,
    MultipleChoiceReader,
    chosen_options,
    samples_column,
)
from spscore.tasks.probabilities import predicted
from spscore.tasks.prompt import Prompt
from spscore.tasks.protocol import Exported, Model, Reader, Task, model_columns
from spscore.tasks.zero_shot import check_labels

COLUMNS = (OPTION_LENGTHS, TOKEN_LOGPROBS)
LABELS = "labels"
"""The field that lists the labels."""
LABELS_PER_INPUT = 10
"""About so many labels have as many tokens as a short text."""


@dataclass(frozen=True)
class ScoredOptions:
    """The options of all rows, one row's after another's."""

    logits: Floats32
    samples: Floats32 | None
    """[options, passes]"""
    counts: Ints
    lengths: Ints
    token_log_probabilities: Floats32
    prompt_lengths: Ints
    truncated: Bools
    states: Floats32 | None

    def columns(self, chosen: Ints, logits: pa.Array, samples: pa.Array | None) -> Arrays:
        """`chosen` gives each row's prediction, as an index into the options."""
        lengths = self.lengths[chosen]
        tokens = self.token_log_probabilities[spans(offsets_of(self.lengths)[chosen], lengths)]
        text_lengths = np.column_stack([self.prompt_lengths, lengths])
        return {
            TOKEN_LOGPROBS: lists_of(pa.array(tokens, pa.float64()), lengths),
            OPTION_LENGTHS: lists_of(pa.array(self.lengths, pa.int32()), self.counts),
            **model_columns(logits, samples, text_lengths, self.truncated, self.states),
        }


def score_options(
    runner: PromptedRunner, model: Model, values: Mapping[str, pa.StringArray], options: pa.StringArray, counts: Ints
) -> ScoredOptions:
    """`values` holds the prompt's fields, and `counts` each row's number of `options`."""
    (engine, encoder), rows, passes = runner.loaded(model), np.repeat(np.arange(len(counts)), counts), model.run.passes
    tokens, bounds = encoder.answers(options, rows), offsets_of(counts)
    lengths, answers = np.array(list(map(len, tokens))), [tuple(tokens[a:b]) for a, b in pairwise(bounds)]
    encoded = encoder.encode(values, np.maximum.reduceat(lengths, bounds[:-1]))

    def summed(log_probabilities: Floats32) -> Floats32:
        sums = np.add.reduceat(log_probabilities.astype(np.float64), offsets_of(lengths)[:-1]).astype(np.float32)
        require_finite(sums, rows, model)
        return sums

    prompts, seed, samples = encoded.prompts, model.run.conditions.seed or 0, None
    plain = engine.likelihoods(prompts, answers, model.states, lambda share: model.advance(share / (1 + passes)))
    if passes:
        part = passes / (1 + passes)
        samples = summed(engine.sampled_likelihoods(prompts, answers, passes, seed, lambda s: model.advance(s * part)))
    found = plain.log_probabilities
    return ScoredOptions(
        summed(found), samples, counts, lengths, found, encoded.lengths, encoded.truncated, plain.states
    )


class PromptedChoiceReader(Reader):
    header_roles = MultipleChoiceReader.header_roles
    reads_files_of = (MULTIPLE_CHOICE_TASK.name, CLASSIFICATION_TASK.name)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        layout = PromptedChoiceLayout(table, options, fields)
        return layout.table, layout


class PromptedChoiceRunner(PromptedRunner):
    name = CHOICE
    columns = COLUMNS
    example_prompt = "Question: {question} Answer:"

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        values = self.field_values(chunk)
        options, counts = pc.list_slice(chunk["texts"], len(values)).flatten(), list_lengths(chunk["options"])
        scored = score_options(self, model, values, options, counts)
        ensemble = scored.samples if model.run.conditions.predict == "ensemble" else None
        chosen, choices = chosen_options(chunk, options, scored.logits[:, None] if ensemble is None else ensemble)
        samples = None if scored.samples is None else samples_column(scored.samples, counts)
        return choices | scored.columns(chosen, ragged_column(scored.logits, counts), samples)


class PromptedClassesReader(Reader):
    header_roles = ClassificationReader.header_roles
    reads_files_of = (CLASSIFICATION_TASK.name, EXTRACTIVE_QA_TASK.name, MULTIPLE_CHOICE_TASK.name)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        has_options = has_choices(Columns(table, {}, ()))
        if "choices" in fields and (has_options or options.columns.get("choices")):
            lettered = LetteredChoiceLayout(table, options, fields, classes)
            return lettered.table, lettered
        if has_options and not options.columns.keys() - {"id", "label"}:
            raise InputError(
                f"{table.name}: looks like a multiple-choice file, and --prompt does not show its options.\n"
                "To choose among the options' texts, use --task multiple-choice without --labels. "
                "To let the labels stand for the options, put {choices} in --prompt."
            )
        layout = PromptedClassesLayout(table, options, classes, fields)
        return layout.table, layout


class PromptedClassifierRunner(PromptedRunner):
    """Every row's options are the labels in --labels."""

    name = CLASSIFICATION
    columns = COLUMNS
    example_prompt = "Review: {text} Sentiment:"

    def variant(self, model: Exported, labels: tuple[str, ...], prompt: str | None) -> Variant:
        labels = labels or model.labels
        check_labels(labels, "a language model")
        return replace(super().variant(model, (), prompt), labels=labels)

    def bound(self, variant: Variant) -> Self:
        runner = super().bound(variant)
        runner.inputs_per_row = 1 + len(variant.labels) // LABELS_PER_INPUT
        return runner

    @property
    def prompt(self) -> Prompt:
        """The list of labels is part of the instruction, so it is never cut."""
        return super().prompt.with_text(LABELS, ", ".join(self.asked.labels))

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        labels, rows = model.run.conditions.labels, len(chunk)
        options = pa.array(labels).take(np.tile(np.arange(len(labels)), rows))
        scored = score_options(self, model, self.field_values(chunk), options, np.full(rows, len(labels)))
        logits, samples = scored.logits.reshape(rows, -1), None
        if scored.samples is not None:
            samples = scored.samples.reshape(rows, len(labels), -1).swapaxes(1, 2)
        ensemble = samples if model.run.conditions.predict == "ensemble" else None
        chosen = np.arange(rows) * len(labels) + predicted(logits, ensemble)
        return {
            "prediction": chosen_classes(logits, ensemble, model.run),
            **scored.columns(chosen, array_column(logits), None if samples is None else array_column(samples)),
        }


PROMPTED_CHOICE_TASK = Task(PromptedChoiceReader(), PromptedChoiceRunner(), ContinuationChoice())
PROMPTED_CLASSIFICATION_TASK = Task(PromptedClassesReader(), PromptedClassifierRunner(), ClassChoice())
