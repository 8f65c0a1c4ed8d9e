"""Dumps made by hand."""

import numpy as np
import pyarrow as pa

from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.signals import Signals
from spscore.store.conditions import Conditions
from spscore.store.dump import Dump, ModelRun, Provenance


def dump(logits, predict="plain", folded=(), task="text-classification", labels=(), model="", **columns):
    samples = len(columns["samples"][0]) if "samples" in columns else 0
    conditions = Conditions(
        model_hash=model, labels=labels, precision="", max_length=9, predict=predict, samples=samples, seed=0
    )
    run = Provenance(
        spscore_version="",
        task=task,
        source="",
        scored_by=ModelRun("", ""),
        conditions=conditions,
        passes=samples,
        merged_classes=folded,
    )
    return Dump("made", pa.table({"logits": pa.array(list(logits), pa.list_(pa.float32()))} | columns), run)


def log(probabilities):
    return np.log(probabilities).tolist()


def confidence(method, made):
    return ESTIMATORS[method].confidence(Signals(made))


def fitted(method, heldout, made):
    estimator = ESTIMATORS[method]
    return estimator.confidence(Signals(made), estimator.fit(Signals(heldout)))
