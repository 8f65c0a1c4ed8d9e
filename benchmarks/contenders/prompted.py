"""What the peers of a language model share. Each takes its prompt and its limits from spscore's bundle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders.serving import Scores, Setup


@dataclass(frozen=True)
class Asked:
    prompt: str
    stop: list[str]
    most_tokens: int
    most_prompt_tokens: int

    @classmethod
    def of(cls, setup: Setup) -> "Asked":
        manifest = json.loads(setup.path("bundle/manifest.json").read_bytes())
        prompting = manifest["prompting"]
        return cls(manifest["prompt"], prompting["stop"], prompting["max_new_tokens"] or 32, manifest["max_length"])

    def read(self, file: Path) -> tuple[list[str], list[list[str]]]:
        """Return each row's prompt, and its options after a space."""
        rows = list(map(json.loads, file.read_bytes().splitlines()))
        options = [[f" {option}" for option in row.get("choices", ())] for row in rows]
        return [self.prompt.format(**row) for row in rows], options

    def end_ids(self, tokenizer: Any) -> list[int]:
        """A stop string of one character is fastest as a list of the tokens that hold it."""
        assert all(len(stop) == 1 for stop in self.stop)
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))]) if self.stop else []
        holding = (token for token, text in enumerate(texts) if any(stop in text for stop in self.stop))
        return [tokenizer.eos_token_id, *holding]

    def answer(self, text: str) -> str:
        for stop in self.stop:
            text = text.partition(stop)[0]
        return text.strip()


def chosen(sums: list[float], options: list[list[str]]) -> Scores:
    """`sums` has the log-probability of every option of every row."""
    rows = np.split(np.array(sums), np.cumsum([len(own) for own in options])[:-1])
    return [str(row.argmax()) for row in rows], [float(1 / np.exp(row - row.max()).sum()) for row in rows]
