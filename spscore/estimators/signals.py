"""A dump's columns as the arrays that estimators read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import array_column, list_lengths
from spscore.options.groups import DEFAULT_SAMPLES
from spscore.store.dump import SAMPLED_ANSWERS, SPREAD, TEXTS, TOKEN_LOGPROBS, Dump
from spscore.tasks.catalog import task_named
from spscore.tasks.kinds.base import OutputKind, ProductKind
from spscore.tasks.kinds.choice import OPTION_LENGTHS
from spscore.tasks.probabilities import Factors, log_odds, one_hot
from spscore.tasks.protocol import Task


class MissingSignal(Exception):  # noqa: N818
    """A dump lacks a column that `score` records. Its one argument is the column's name."""


class Signals:
    def __init__(self, dump: Dump, model_dumps: Sequence[Dump] = ()) -> None:
        """`model_dumps` has one dump per model that scored these rows, in the same order. This model is among them."""
        self.dump, self.model_dumps = dump, model_dumps

    def in_label_order(self, labels: tuple[str, ...]) -> "Signals":
        """Return the signals of a run that named its labels in this order. No labels leave them as they are."""
        if not labels:
            return self
        table, run = self.dump.table, self.dump.provenance
        places = list(map(run.conditions.labels.index, labels))
        for name in filter(self.dump.has_recorded, ("logits", "samples", OPTION_LENGTHS)):
            reordered = array_column(self.dump.padded(name, 0)[..., places])
            table = table.set_column(table.column_names.index(name), name, reordered)
        return Signals(Dump(self.dump.name, table, replace(run, conditions=replace(run.conditions, labels=labels))))

    @property
    def task(self) -> Task:
        return task_named(self.dump.provenance.task)

    @property
    def output(self) -> OutputKind:
        return self.task.output

    @property
    def samples(self) -> int:
        """The run's --samples."""
        return self.dump.provenance.conditions.samples or DEFAULT_SAMPLES

    @property
    def correct(self) -> Bools:
        return self.dump.correct

    @cached_property
    def logits(self) -> Floats32:
        return self.dump.padded("logits", -np.inf)

    @cached_property
    def probabilities(self) -> Floats:
        """The dropout-free probabilities of the classes that the rows are judged by: [rows, classes]."""
        return self.output.probabilities(self.dump)

    @cached_property
    def predicted(self) -> Ints:
        """The prediction's column in `probabilities`."""
        return self.output.predicted(self.dump)

    @property
    def is_predicted(self) -> Bools:
        return one_hot(self.predicted, self.probabilities.shape[1])

    @property
    def prediction_probability(self) -> Floats:
        return self.probabilities[np.arange(len(self.dump)), self.predicted]

    @property
    def prediction_log_odds(self) -> Floats:
        return log_odds(self.probabilities, self.is_predicted)

    def sampled_probabilities(self, passes: int) -> Floats:
        """Return the probabilities in each of the first dropout passes: [rows, passes, classes]."""
        if not self.dump.has("samples"):
            raise MissingSignal("samples")
        return self.output.sampled_probabilities(self.dump, passes)

    def sampled_probability(self, passes: int) -> Floats:
        """Return the prediction's probability in each of the first dropout passes: [rows, passes]."""
        return self.sampled_probabilities(passes)[np.arange(len(self.dump)), :, self.predicted]

    @property
    def is_product(self) -> bool:
        """Whether a prediction is made of several choices, so that `probabilities` does not list its rivals."""
        return isinstance(self.output, ProductKind)

    @cached_property
    def factors(self) -> Factors:
        """The independent choices that make each row's prediction. Most tasks have one per row."""
        if isinstance(output := self.output, ProductKind):
            return output.factors(self.dump)
        return Factors.one_per_row(self.probabilities, self.predicted)

    @cached_property
    def tokens(self) -> Factors:
        """The tokens of a language model's prediction. Any other model's factors stand for them."""
        if not self.dump.has_recorded(TOKEN_LOGPROBS):
            return self.factors
        column = self.dump.column(TOKEN_LOGPROBS).combine_chunks()
        probabilities = np.exp(np.asarray(column.flatten(), np.float64))[:, None]
        return Factors(probabilities, list_lengths(column), np.zeros(len(probabilities), np.int64))

    @property
    def lacks_sampled_answers(self) -> bool:
        return self.task.runner.generates and not self.dump.has(SAMPLED_ANSWERS)

    @property
    def sampled_answers(self) -> list[list[str]]:
        return list(self.dump.column(SAMPLED_ANSWERS).to_pylist())

    def sampled_factors(self, passes: int) -> Factors:
        """Return the same in each of the first dropout passes."""
        if isinstance(output := self.output, ProductKind) and self.dump.has("samples"):
            return output.sampled_factors(self.dump, passes)
        return Factors.one_per_row(self.sampled_probabilities(passes), self.predicted)

    @cached_property
    def states(self) -> Floats32:
        """The hidden states: [rows, vectors, width]"""
        if not self.dump.has("hidden"):
            raise MissingSignal("hidden")
        return self.dump.padded("hidden", 0)

    @cached_property
    def spread(self) -> Floats:
        """The standard deviation of `prediction_log_odds` under dropout, to first order."""
        if not self.dump.has_recorded(SPREAD):
            raise MissingSignal(SPREAD)
        return self.dump.array(SPREAD).astype(np.float64)

    @cached_property
    def texts(self) -> list[list[str]]:
        """Each row's one or two texts, or its question followed by its passages or options."""
        return list(self.dump.column(TEXTS).to_pylist())

    @cached_property
    def features(self) -> Floats:
        """The features that the kind of output gives the forests."""
        return self.output.features(self.dump)
