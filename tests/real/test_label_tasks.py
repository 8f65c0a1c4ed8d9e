"""A zero-shot and a multi-label classifier, against transformers' pipelines in fp32."""

import csv
import gzip
import json
from itertools import islice

import numpy as np
import pytest
import transformers
from sklearn.metrics import f1_score

import spscore

pytestmark = pytest.mark.real

NLI = "cross-encoder/nli-MiniLM2-L6-H768"
GOEMOTIONS = {"columns": "text=1,label=2"}


def auc(confidences, losses):
    ranked = np.asarray(losses, float)[np.argsort(confidences)[::-1]]
    return 100 * (ranked.cumsum() / np.arange(1, len(ranked) + 1)).mean()


def agree(name, ours, theirs, tolerance):
    print(f"{name}: {ours:.5f}, and {theirs:.5f} in PyTorch")
    assert ours == pytest.approx(theirs, abs=tolerance), name


def test_zero_shot_gives_the_pipelines_accuracy_and_auc(shared, exported):
    path, labels = shared / "dynasent/round01-yelp-dev.jsonl.gz", ["negative", "neutral", "positive"]
    with gzip.open(path) as file:
        rows = list(map(json.loads, islice(file, 200)))
    pipeline = transformers.pipeline("zero-shot-classification", NLI, device="cpu", batch_size=3)
    found = pipeline([row["sentence"] for row in rows], labels, hypothesis_template="The sentiment is {}.")
    right = np.array([one["labels"][0] == row["gold_label"] for one, row in zip(found, rows, strict=True)])
    result = spscore.score(path, model=exported(NLI), labels=labels, prompt="The sentiment is {}.", limit=200)
    agree("accuracy", result.accuracy, right.mean(), 1e-9)
    agree("AUC", result.methods["maxprob"].auc, auc([one["scores"][0] for one in found], ~right), 0.01)


@pytest.fixture(scope="module")
def emotions(shared, tmp_path_factory):
    """The model of the multi-label results in docs/measurements/estimators.md."""
    out, names = tmp_path_factory.mktemp("emotions"), (shared / "goemotions/labels.txt").read_text().split()
    spscore.finetune(
        "sentence-transformers/all-MiniLM-L6-v2",
        shared / "goemotions/train.tsv.gz",
        out=out,
        task="multi-label-classification",
        label_map=dict(enumerate(names)),
        limit=14_000,
        epochs=1,
        learning_rate=4e-4,
        **GOEMOTIONS,
    )
    return str(out)


def test_multi_label_gives_the_pipelines_accuracy_f1_and_aucs(shared, exported, emotions):
    path, names = shared / "goemotions/test.tsv", (shared / "goemotions/labels.txt").read_text().split()
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(islice(csv.reader(file, delimiter="\t"), 1000))
    pipeline = transformers.pipeline("text-classification", emotions, device="cpu", top_k=None, batch_size=8)
    scores = [{one["label"]: one["score"] for one in found} for found in pipeline([row[0] for row in rows])]
    probabilities = np.array([[row[name] for name in names] for row in scores])
    gold = np.array([[str(number) in row[1].split(",") for number in range(len(names))] for row in rows])
    chosen, sure = probabilities >= 0.5, np.maximum(probabilities, 1 - probabilities)
    wrong = (chosen != gold).any(axis=1)

    result = spscore.score(path, model=exported(emotions), limit=1000, **GOEMOTIONS)
    agree("exact match", result.accuracy, 1 - wrong.mean(), 1e-9)
    agree("micro F1", result.f1, f1_score(gold, chosen, average="micro"), 1e-9)
    agree("AUC", result.methods["maxprob"].auc, auc(sure.prod(axis=1), wrong), 0.01)
    by_label = spscore.eval(result, unit="label").methods["maxprob"].auc
    agree("AUC by label", by_label, auc(sure.ravel(), (chosen != gold).ravel()), 0.001)
    assert result.f1 > 0.3
