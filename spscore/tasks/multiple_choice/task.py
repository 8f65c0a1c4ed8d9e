"""Multiple choice: one logit for each pair of the question and an option, and a softmax over a row's options."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.dataset import Dataset
from spscore.data.example import Example, Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.batching import Tokens
from spscore.store.dump import Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.encoder import Encoded, Encoder
from spscore.tasks.multiple_choice.layout import MultipleChoiceLayout
from spscore.tasks.probabilities import best_probabilities, predicted, softmax
from spscore.tasks.protocol import Chunk, Outputs, model_columns


class MultipleChoice:
    name = "multiple-choice"
    losses = ("error",)
    can_ensemble = True

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        return table, MultipleChoiceLayout(table, options)

    def encode(self, encoder: Encoder, examples: Sequence[Example]) -> Chunk:
        rows = [(e.texts[0], option) for e in examples for option in e.texts[1:]]
        # The question comes after its context, and must not be what is cut.
        pairs = iter(encoder.encode(rows, first_keeps_end=True))
        return _Chunk(examples, [list(islice(pairs, len(example.options))) for example in examples])

    def features(self, dump: Dump) -> Floats:
        """The question's and the chosen option's lengths, the number of options, and the five best probabilities."""
        logits = dump.padded("logits", -np.inf)
        options = np.isfinite(logits).sum(axis=1)
        return np.column_stack([dump.padded("text_lengths", 0), options, best_probabilities(softmax(logits))])

    def cues(self, dump: Dump) -> Floats:
        return np.empty((len(dump), 0))

    def classes(self, dump: Dump) -> None:
        return None

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [list(map(str, range(len(logits)))) for logits in dump.column("logits")]

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        """Nothing about a run is particular to this task."""


@dataclass(frozen=True)
class _Chunk:
    examples: Sequence[Example]
    encoded: Sequence[Sequence[Encoded]]

    @property
    def sequences(self) -> Sequence[Sequence[Tokens]]:
        return [[pair.tokens for pair in pairs] for pairs in self.encoded]

    def decode(self, outputs: Outputs, run: Provenance) -> dict[str, pa.Array]:
        logits = [np.concatenate(options) for options in outputs.logits]
        samples = [np.hstack(options) for options in outputs.samples]
        ensemble = run.conditions.predict == "ensemble"
        chosen = [int(predicted(row[None], samples[i][None] if ensemble else None)[0]) for i, row in enumerate(logits)]
        picks = list(zip(self.examples, chosen, strict=True))
        lengths = [pairs[choice].text_lengths for pairs, choice in zip(self.encoded, chosen, strict=True)]
        truncated = [any(pair.truncated for pair in pairs) for pairs in self.encoded]
        states = [options[choice] for options, choice in zip(outputs.states, chosen, strict=False)]
        return {
            "prediction": pa.array([e.options[choice] for e, choice in picks], pa.string()),
            "label": pa.array([e.gold and e.gold[0] for e, _ in picks], pa.string()),
            "correct": pa.array([e.gold and e.options[choice] in e.gold for e, choice in picks], pa.bool_()),
            "choice": pa.array([e.texts[1 + choice] for e, choice in picks], pa.string()),
            **model_columns(logits, samples, lengths, truncated, states),
        }
