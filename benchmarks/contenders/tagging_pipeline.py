"""transformers' token-classification pipeline, given batches that are sorted by length."""

import json
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, TokenClassificationPipeline

from benchmarks.contenders.peer import sorted_batches
from benchmarks.contenders.serving import Scores, Setup, serve


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    torch.set_num_threads(setup.cores // setup.streams)
    folder, own = setup.path("checkpoint"), threading.local()
    model, tokenizer = AutoModelForTokenClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    def open_pipeline() -> None:
        """The streams share the model. A tokenizer cannot be shared, because the pipeline changes its settings."""
        settings = {"model": model, "aggregation_strategy": "first", "device": setup.device}
        own.pipeline = TokenClassificationPipeline(tokenizer=AutoTokenizer.from_pretrained(folder), **settings)

    streams = ThreadPoolExecutor(setup.streams, initializer=open_pipeline)

    def score_batch(texts: Sequence[str]) -> list[tuple[str, float]]:
        return [
            (
                " ".join(f"[{one['entity_group']} {text[one['start'] : one['end']]}]" for one in entities),
                math.prod((float(one["score"]) for one in entities), start=1.0),
            )
            for text, entities in zip(texts, own.pipeline(texts, batch_size=len(texts)), strict=True)
        ]

    def score(file: Path, batch_tokens: int) -> Scores:
        texts = [json.loads(line)["text"] for line in file.read_bytes().splitlines()]
        batches = list(sorted_batches(list(map(len, tokenizer(texts)["input_ids"])), batch_tokens))
        scored: dict[int, tuple[str, float]] = {}
        for batch, rows in zip(
            batches, streams.map(score_batch, ([texts[i] for i in b] for b in batches)), strict=True
        ):
            scored.update(zip(batch, rows, strict=True))
        predictions, confidences = zip(*(scored[i] for i in range(len(texts))), strict=True)
        return list(predictions), list(confidences)

    return score


if __name__ == "__main__":
    serve(load)
