"""Classification of one text or a pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.dataset import Dataset
from spscore.data.example import Example, Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.batching import Tokens
from spscore.errors import InputError
from spscore.store.dump import Dump, Provenance, list_column
from spscore.store.dump_stream import DumpStream
from spscore.tasks.classification.label_fit import warn_if_another_reading_fits
from spscore.tasks.classification.layout import ClassificationLayout
from spscore.tasks.encoder import Encoded, Encoder
from spscore.tasks.probabilities import best_probabilities, one_hot, predicted, softmax
from spscore.tasks.protocol import Chunk, Outputs, model_columns


class Classification:
    name = "text-classification"
    losses = ("error",)
    can_ensemble = True

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        return table, ClassificationLayout(table, options, classes)

    def encode(self, encoder: Encoder, examples: Sequence[Example]) -> Chunk:
        return _Chunk(examples, encoder.encode([example.texts for example in examples]))

    def features(self, dump: Dump) -> Floats:
        """Each text's length, each label's probability, the predicted label, and the five best of many."""
        logits = dump.padded("logits", -np.inf)
        probabilities = softmax(logits)
        label = predicted(logits, dump.ensemble)
        best = [best_probabilities(probabilities)] if probabilities.shape[1] > 3 else []
        return np.column_stack([dump.padded("text_lengths", 0), probabilities, label, *best])

    def cues(self, dump: Dump) -> Floats:
        """Which label was predicted."""
        logits = dump.padded("logits", -np.inf)
        return one_hot(predicted(logits, dump.ensemble), logits.shape[1]).astype(np.float64)

    def classes(self, dump: Dump) -> Ints | None:
        if dump.provenance.folded or not dump.has("label"):
            return None
        labels = pa.array(dump.provenance.conditions.labels, pa.string())
        return np.asarray(pc.index_in(dump.table["label"], labels).fill_null(-1).to_numpy(), np.int64)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        run = dump.provenance
        return [[name.casefold() for name in dict.fromkeys(run.folded or run.conditions.labels)]] * len(dump)

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        warn_if_another_reading_fits(dump, dataset.labels.by_position)


@dataclass(frozen=True)
class _Chunk:
    examples: Sequence[Example]
    encoded: Sequence[Encoded]

    @property
    def sequences(self) -> Sequence[Sequence[Tokens]]:
        return [[row.tokens] for row in self.encoded]

    def decode(self, outputs: Outputs, run: Provenance) -> dict[str, pa.Array]:
        classes = run.conditions.labels
        judged_as = dict(zip(classes, run.folded or classes, strict=True))
        logits, samples = [only for (only,) in outputs.logits], [only for (only,) in outputs.samples]
        if len(logits[0]) != len(classes):
            raise InputError(f"{run.model}: is damaged: it names {len(classes)} labels for {len(logits[0])} classes.")
        ensemble = np.stack(samples) if run.conditions.predict == "ensemble" else None
        labels = [judged_as.get(e.gold[0], e.gold[0]) if e.gold else None for e in self.examples]
        lengths, truncated = [row.text_lengths for row in self.encoded], [row.truncated for row in self.encoded]
        return {
            **_judged(np.stack(logits), ensemble, pa.array(labels, pa.string()), run),
            **model_columns(logits, samples, lengths, truncated, [only for (only,) in outputs.states]),
        }


def ensembled(dump: Dump, passes: int) -> Dump:
    """The dump that `--predict ensemble` would have given with its first `passes` samples."""
    conditions = replace(dump.provenance.conditions, predict="ensemble", samples=passes)
    run, samples = replace(dump.provenance, conditions=conditions, passes=passes), dump.padded("samples", 0)[:, :passes]
    changed = _judged(dump.padded("logits", 0), samples, dump.table["label"], run) | {
        "samples": list_column(list(samples))
    }
    columns = {name: changed.get(name, dump.table[name]) for name in dump.table.column_names}
    return Dump(dump.name, pa.table(columns), run)


def _judged(logits: Floats32, ensemble: Floats32 | None, labels: pa.Array, run: Provenance) -> dict[str, pa.Array]:
    names = pa.array(list(dict.fromkeys(run.folded or run.conditions.labels)), pa.string())
    predictions = names.take(predicted(logits, ensemble, run.folded))
    return {"prediction": predictions, "label": labels, "correct": pc.equal(predictions, labels)}
