"""The peer: PyTorch fp32 from file to confidences, in batches sorted by length."""

import gzip
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BatchEncoding

from spscore.arrays import Floats

BATCH_SIZES = (8, 16, 32, 64)


class Classifier:
    def __init__(self, source: str, passes: int) -> None:
        self._model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
        self._tokenizer = AutoTokenizer.from_pretrained(source)
        self.passes = passes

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
