"""A task that the run has never heard of, added with one line in the catalogue."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import spscore
from spscore.data.list_arrays import array_column, first_items
from spscore.tasks import catalog
from spscore.tasks.classification.task import Classification
from spscore.tasks.protocol import model_columns


class BothOrders(Classification):
    """Calls the model twice, with the texts in each order, and adds up the logits."""

    def score(self, chunk, model):
        texts, rows = [pc.list_element(chunk["texts"], i) for i in (0, 1)], np.arange(len(chunk))
        encoded = [model.encoder.encode_columns(columns) for columns in (texts, texts[::-1])]
        logits = sum(model.score(one.sequences, rows, share=0.5).logits for one in encoded)
        predictions, labels = pa.array(model.run.conditions.labels).take(logits.argmax(1)), first_items(chunk["gold"])
        judged = {"prediction": predictions, "label": labels, "correct": pc.equal(predictions, labels)}
        return judged | model_columns(array_column(logits), None, encoded[0].text_lengths, encoded[0].truncated, None)

    def probabilities(self, dump):
        return super().probabilities(dump) ** 2


def test_a_task_may_call_the_model_twice_and_say_what_its_probabilities_are(bundle, rows, monkeypatch):
    swapped = [row | {"premise": row["hypothesis"], "hypothesis": row["premise"]} for row in rows]
    logits = sum(np.array(spscore.score(some, model=bundle).table["logits"].to_pylist()) for some in (rows, swapped))
    monkeypatch.setattr(catalog, "TASKS", (BothOrders(),))
    table = spscore.score(rows, model=bundle).table
    assert np.array(table["logits"].to_pylist()) == pytest.approx(logits, abs=1e-4)
    largest = np.exp(logits).max(axis=1) / np.exp(logits).sum(axis=1)
    assert table["conf_maxprob"].to_pylist() == pytest.approx(largest**2, abs=1e-4)
