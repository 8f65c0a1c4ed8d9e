"""A sentiment classifier made from a pretrained encoder, by fitting only its last layer.

It stands in for a fine-tuned model. A head with random weights would hide the errors that int8 has to avoid.
"""

import gzip
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from sklearn.linear_model import LogisticRegression

FILE = "dynasent/round01-yelp-dev.jsonl.gz"
LABELS = ("negative", "positive")
ROWS, BATCH = 512, 32


def with_fitted_head(name: str, data: Path) -> Any:
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, id2label=dict(enumerate(LABELS)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    with gzip.open(data / FILE) as file:
        rows = [row for row in map(json.loads, file) if row["gold_label"] in LABELS][:ROWS]
    rows.sort(key=lambda row: len(row["sentence"]))
    features: list[torch.Tensor] = []
    with model.classifier.register_forward_pre_hook(lambda _, x: features.append(x[0])), torch.no_grad():
        for start in range(0, len(rows), BATCH):
            texts = [row["sentence"] for row in rows[start : start + BATCH]]
            model(**tokenizer(texts, padding=True, return_tensors="pt"))
    positive = [row["gold_label"] == LABELS[1] for row in rows]
    fitted = LogisticRegression(C=0.05, max_iter=1000).fit(torch.cat(features).numpy(), positive)
    halves = torch.tensor([-0.5, 0.5])
    model.classifier.weight.data = halves.outer(torch.from_numpy(fitted.coef_[0]).float())
    model.classifier.bias.data = halves * float(fitted.intercept_[0])
    return model
