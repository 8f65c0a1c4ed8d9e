"""Scoring each of a row's answers by its summed log-probability after the prompt."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import lists_of, offsets_of
from spscore.engine.sequences import spans
from spscore.store.dump import TOKEN_LOGPROBS, Dump
from spscore.tasks.model import Model, model_columns
from spscore.tasks.prompted.task import PromptedTask, require_finite

OPTION_LENGTHS = "option_lengths"
COLUMNS = (OPTION_LENGTHS, TOKEN_LOGPROBS)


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

    def columns(self, chosen: Ints, logits: pa.Array, samples: pa.Array | None) -> dict[str, pa.Array]:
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
    task: PromptedTask, model: Model, values: Mapping[str, pa.StringArray], options: pa.StringArray, counts: Ints
) -> ScoredOptions:
    """`values` holds the prompt's fields, and `counts` each row's number of `options`."""
    (engine, encoder), rows, passes = task.loaded(model), np.repeat(np.arange(len(counts)), counts), model.run.passes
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


def length_features(dump: Dump, predicted: Ints) -> Floats:
    """A sum favours short options. Return the prediction's length, its mean per token, and that less its rivals'."""
    lengths, rows = dump.padded(OPTION_LENGTHS, 1), np.arange(len(dump))
    means = dump.padded("logits", -np.inf).astype(np.float64) / lengths
    own = means[rows, predicted]
    means[rows, predicted] = -np.inf
    return np.column_stack([np.log(lengths[rows, predicted]), own / 2, (own - means.max(axis=1)).clip(-6, 6) / 2])
