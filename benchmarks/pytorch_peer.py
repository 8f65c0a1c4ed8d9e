"""The peer: PyTorch fp32 from file to confidences, in batches sorted by length."""

import gzip
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification, AutoTokenizer, BatchEncoding

from spscore.arrays import Floats

BATCH_SIZES = (4, 8, 16, 32, 64)


class Classifier:
    passes = 0

    def __init__(self, source: str) -> None:
        self._model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
        self._tokenizer = AutoTokenizer.from_pretrained(source)

    @torch.inference_mode()
    def confidences(self, path: Path, rows: int, batch_size: int) -> Floats:
        """MaxProb, or with dropout passes their mean probability of the dropout-free prediction."""
        with gzip.open(path) as file:
            records = [json.loads(line) for line in islice(file, rows)]
        texts = ([record[name] for record in records] for name in ("sentence1", "sentence2"))
        encoded = self._tokenizer(*texts, truncation=True, max_length=512)
        confidence = np.empty(len(records))
        for indices, batch in sorted_batches(self._tokenizer, encoded, batch_size):
            probabilities = self._model.eval()(**batch).logits.double().softmax(-1)
            predicted = probabilities.argmax(-1, keepdim=True)
            if self.passes:
                samples = [self._model.train()(**batch).logits.double().softmax(-1) for _ in range(self.passes)]
                probabilities = torch.stack(samples).mean(0)
            confidence[indices] = probabilities.gather(1, predicted)[:, 0].numpy()
        return confidence


def sorted_batches(tokenizer: Any, encoded: BatchEncoding, size: int) -> Iterator[tuple[list[int], BatchEncoding]]:
    order = sorted(range(len(encoded["input_ids"])), key=lambda i: len(encoded["input_ids"][i]))
    for start in range(0, len(order), size):
        indices = order[start : start + size]
        inputs = {name: [encoded[name][i] for i in indices] for name in tokenizer.model_input_names}
        yield indices, tokenizer.pad(inputs, return_tensors="pt")


class Reader:
    """Tokenises and runs the model, and is not charged for a span search."""

    passes = 0

    def __init__(self, source: str) -> None:
        self._model = AutoModelForQuestionAnswering.from_pretrained(source, dtype=torch.float32)
        self._tokenizer = AutoTokenizer.from_pretrained(source)

    @torch.inference_mode()
    def confidences(self, path: Path, rows: int, batch_size: int) -> None:
        paragraphs = (p for article in json.loads(path.read_bytes())["data"] for p in article["paragraphs"])
        pairs = islice(((qa["question"].strip(), p["context"]) for p in paragraphs for qa in p["qas"]), rows)
        questions, passages = map(list, zip(*pairs, strict=True))
        encoded = self._tokenizer(
            questions, passages, truncation="only_second", max_length=384, stride=128, return_overflowing_tokens=True
        )
        for _, batch in sorted_batches(self._tokenizer, encoded, batch_size):
            self._model(**batch)
