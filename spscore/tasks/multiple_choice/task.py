"""Multiple choice: one logit for each pair of the question and an option, and a softmax over a row's options."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats32, Ints
from spscore.data.columns import Columns
from spscore.data.dataset import Layout
from spscore.data.example import Chunk
from spscore.data.list_arrays import first_items, list_lengths, offsets_of, ragged_column, row_sums
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.sequences import spans
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.choice import OptionChoice
from spscore.tasks.multiple_choice.layout import HEADER_ROLES, MultipleChoiceLayout, has_choices
from spscore.tasks.protocol import Model, Reader, Runner, Task, model_columns
from spscore.tasks.spreads import of_one_logit, spread_of_options, variances_of


class MultipleChoiceReader(Reader):
    header_roles = HEADER_ROLES

    def recognises(self, columns: Columns) -> bool:
        return has_choices(columns)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        return table, MultipleChoiceLayout(table, options)


class MultipleChoiceRunner(Runner):
    name = "multiple-choice"

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        counts = list_lengths(chunk["options"])
        rows, options = np.repeat(np.arange(len(chunk)), counts), pc.list_slice(chunk["texts"], 1).flatten()
        # The question comes after its context, and must not be the part that is cut.
        encoded = model.encoder.encode_columns([first_items(chunk["texts"]).take(rows), options], first_keeps_end=True)
        outputs = model.score(encoded.sequences, rows, gradient=of_one_logit(0))
        logits, samples, states = outputs.logits, outputs.samples, outputs.states
        ensemble = samples if model.run.conditions.predict == "ensemble" else None
        chosen, choices = chosen_options(chunk, options, logits if ensemble is None else ensemble[..., 0])
        spread = None
        if model.spread:
            spread = spread_of_options(logits.ravel(), variances_of(outputs), counts, chosen - offsets_of(counts)[:-1])
        return {
            **choices,
            **model_columns(
                ragged_column(logits.ravel(), counts),
                None if samples is None else samples_column(samples[..., 0], counts),
                encoded.text_lengths[chosen],
                row_sums(encoded.truncated, counts) > 0,
                None if states is None else states[chosen],
                spread,
            ),
        }


def chosen_options(chunk: Chunk, options: pa.StringArray, logits: Floats32) -> tuple[Ints, Arrays]:
    """Return each row's prediction as an index into `options`, and its columns. `logits` is [options, passes]."""
    names = chunk["options"]
    chosen = _best_options(logits, list_lengths(names))
    return chosen, {"prediction": names.flatten().take(chosen), "choice": options.take(chosen), "option_names": names}


def _best_options(logits: Floats32, counts: Ints) -> Ints:
    """Return each row's first option of highest mean probability, as an index into `logits`: [options, passes]."""
    starts, rows = offsets_of(counts)[:-1], np.repeat(np.arange(len(counts)), counts)
    weights = np.exp(logits.astype(np.float64) - np.maximum.reduceat(logits, starts)[rows])
    probabilities = weights / np.add.reduceat(weights, starts)[rows]
    return np.asarray(np.lexsort((-probabilities.mean(axis=1), rows))[starts])


def samples_column(samples: Floats32, counts: Ints) -> pa.Array:
    """Return [options, passes] as one list per row, which holds a list of the row's options for each pass."""
    options, passes = samples.shape
    starts, lengths = offsets_of(counts)[:-1, None] + options * np.arange(passes), np.repeat(counts, passes)
    return ragged_column(samples.T.ravel()[spans(starts.ravel(), lengths)], np.full(len(counts), passes), lengths)


MULTIPLE_CHOICE_TASK = Task(MultipleChoiceReader(), MultipleChoiceRunner(), OptionChoice())
