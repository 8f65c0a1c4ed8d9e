"""Classification of one text or a pair."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32
from spscore.data.columns import CONTEXT, LABEL, PAIRS, QUESTION, TEXT, Columns
from spscore.data.dataset import Layout
from spscore.data.example import Chunk, Example
from spscore.data.list_arrays import array_column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.engine import Outputs
from spscore.errors import InputError
from spscore.store.dump import Provenance
from spscore.tasks.classification.layout import HEADER_ROLES, ClassificationLayout
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.choice import ClassChoice, chosen_classes
from spscore.tasks.multi_label.gold import refuse_label_columns
from spscore.tasks.probabilities import membership, one_hot, predicted
from spscore.tasks.protocol import Model, Reader, Runner, Task, model_columns
from spscore.tasks.spreads import log_odds_gradient, variances_of


class ClassificationReader(Reader):
    header_roles = HEADER_ROLES
    training_roles: ClassVar[Sequence[str]] = ("text", "text2")

    def recognises(self, columns: Columns) -> bool:
        texts = [name for pair in PAIRS for name in pair if name != "question"]
        only_asks = columns.has(QUESTION) and not columns.has(LABEL)
        return columns.has([texts, *TEXT]) and not columns.has(CONTEXT) and not only_asks

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        layout = ClassificationLayout(table, options, classes)
        if classes and not (layout.roles["label"] or options.ignore_gold or "label" in options.columns):
            refuse_label_columns(layout.table, set(layout.roles.values()), options, classes)
        return layout.table, layout

    def training_row(self, example: Example) -> dict[str, object]:
        texts = dict(zip(("text", "text2"), example.texts, strict=False))
        return {"id": example.id, **texts, "label": example.gold and example.gold[0]}


class ClassificationRunner(Runner):
    name = "text-classification"

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        texts = chunk["texts"]
        encoded = model.encoder.encode_columns([pc.list_element(texts, i) for i in range(len(texts[0]))])
        outputs = model.score(
            encoded.sequences,
            np.arange(len(chunk)),
            gradient=lambda _, batch: self.gradient(*_deciding(batch, model), model.run),
        )
        return {
            "prediction": self.predictions(*_deciding(outputs, model), model.run),
            **model_columns(
                array_column(outputs.logits),
                None if outputs.samples is None else array_column(outputs.samples),
                encoded.text_lengths,
                encoded.truncated,
                outputs.states,
                np.sqrt(variances_of(outputs)) if model.spread else None,
            ),
        }

    def predictions(self, logits: Floats32, ensemble: Floats32 | None, run: Provenance) -> pa.Array:
        return chosen_classes(logits, ensemble, run)

    def gradient(self, logits: Floats32, ensemble: Floats32 | None, run: Provenance) -> Floats:
        """Return the gradient of the predictions' log-odds."""
        chosen = predicted(logits, ensemble, run.merged_classes)
        is_chosen = membership(run.merged_classes).T[chosen] if run.merged_classes else one_hot(chosen, logits.shape[1])
        return log_odds_gradient(logits, is_chosen)


def _deciding(outputs: Outputs, model: Model) -> tuple[Floats32, Floats32 | None]:
    """Return the logits, and the samples if they make the predictions."""
    logits, classes = outputs.logits, model.run.conditions.labels
    if logits.shape[1] != len(classes):
        raise InputError(
            f"{model.engine.bundle.path}: is damaged: it names {len(classes)} labels for {logits.shape[1]} classes."
        )
    return logits, outputs.samples if model.run.conditions.predict == "ensemble" else None


CLASSIFICATION_TASK = Task(ClassificationReader(), ClassificationRunner(), ClassChoice())
