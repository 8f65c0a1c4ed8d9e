"""Classification of one text or a pair."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.columns import CONTEXT, LABEL, PAIRS, QUESTION, TEXT, Columns
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example
from spscore.data.layout import Layout
from spscore.data.list_arrays import first_items
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.store.dump import Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.classification.label_fit import warn_if_another_reading_fits
from spscore.tasks.classification.layout import HEADER_ROLES, ClassificationLayout
from spscore.tasks.model import Model, array_column, model_columns
from spscore.tasks.probabilities import best_probabilities, one_hot, predicted, softmax
from spscore.tasks.protocol import Task


class Classification(Task):
    name = "text-classification"
    header_roles = HEADER_ROLES
    can_ensemble = True
    has_classes = True
    training_roles: ClassVar[Sequence[str]] = ("text", "text2")

    def recognises(self, columns: Columns) -> bool:
        texts = [name for pair in PAIRS for name in pair if name != "question"]
        only_asks = columns.has(QUESTION) and not columns.has(LABEL)
        return columns.has([texts, *TEXT]) and not columns.has(CONTEXT) and not only_asks

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        layout = ClassificationLayout(table, options, classes)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        run, texts = model.run, chunk["texts"]
        encoded = model.encoder.encode_columns([pc.list_element(texts, i) for i in range(len(texts[0]))])
        outputs = model.score(encoded.sequences, np.arange(len(chunk)))
        logits, samples, states = outputs.logits, outputs.samples, outputs.states
        classes, width = run.conditions.labels, logits.shape[1]
        if width != len(classes):
            raise InputError(
                f"{model.engine.bundle.path}: is damaged: it names {len(classes)} labels for {width} classes."
            )
        sampled = None if samples is None else array_column(samples)
        return {
            **classified(logits, samples if run.conditions.predict == "ensemble" else None, chunk["gold"], run),
            **model_columns(array_column(logits), sampled, encoded.text_lengths, encoded.truncated, states),
        }

    def features(self, dump: Dump) -> Floats:
        """Return each text's length, the probabilities, the prediction, and with over three labels the best five."""
        logits = dump.padded("logits", -np.inf)
        probabilities = softmax(logits)
        label = predicted(logits, dump.ensemble)
        best = [best_probabilities(probabilities)] if probabilities.shape[1] > 3 else []
        return np.column_stack([dump.padded("text_lengths", 0), probabilities, label, *best])

    def extra_features(self, dump: Dump) -> Floats:
        """Return the predicted label, one-hot encoded."""
        logits = dump.padded("logits", -np.inf)
        return one_hot(predicted(logits, dump.ensemble), logits.shape[1]).astype(np.float64)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [[name.casefold() for name in _judged_classes(dump.provenance)]] * len(dump)

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        return [_judged_classes(dump.provenance)] * len(dump)

    def classes(self, dump: Dump) -> Ints | None:
        if dump.provenance.merged_classes or not dump.has("label"):
            return None
        labels = pa.array(dump.provenance.conditions.labels, pa.string())
        return np.asarray(pc.index_in(dump.table["label"], labels).fill_null(-1).to_numpy(), np.int64)

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        conditions = replace(dump.provenance.conditions, predict="ensemble", samples=passes)
        run = replace(dump.provenance, conditions=conditions, passes=passes)
        samples = dump.padded("samples", 0)[:, :passes]
        changed = _judged(dump.padded("logits", 0), samples, dump.table["label"], run)
        changed["samples"] = array_column(samples)
        columns = {name: changed.get(name, dump.table[name]) for name in dump.table.column_names}
        return Dump(dump.name, pa.table(columns), run)

    def training_row(self, example: Example) -> dict[str, object]:
        texts = dict(zip(("text", "text2"), example.texts, strict=False))
        return {"id": example.id, **texts, "label": example.gold and example.gold[0]}

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        warn_if_another_reading_fits(dump, dataset.labels.by_position, bool(dataset.options.label_map))


def classified(logits: Floats32, ensemble: Floats32 | None, gold: pa.ListArray, run: Provenance) -> dict[str, pa.Array]:
    """Return the columns `prediction`, `label` and `correct`."""
    labels = first_items(gold)
    if run.merged_classes:
        places = pc.index_in(labels, pa.array(run.conditions.labels))
        labels = pc.coalesce(pa.array(run.merged_classes).take(places), labels)
    return _judged(logits, ensemble, labels, run)


def _judged_classes(run: Provenance) -> list[str]:
    """Return the model's classes, or fewer if the file's labels merge some of them."""
    return list(dict.fromkeys(run.merged_classes or run.conditions.labels))


def _judged(logits: Floats32, ensemble: Floats32 | None, labels: pa.Array, run: Provenance) -> dict[str, pa.Array]:
    predictions = pa.array(_judged_classes(run), pa.string()).take(predicted(logits, ensemble, run.merged_classes))
    return {"prediction": predictions, "label": labels, "correct": pc.equal(predictions, labels)}
