"""What the language-model benchmarks score: the models, their prompts and the rows."""

import gzip
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spscore
from spscore.store.bundle import MANIFEST

FLAN_T5, SMOLLM = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
READING = "question: {question} context: {context}"
TRIVIA = (
    "Question: What is the capital of Italy?\nAnswer: Rome\n\n"
    "Question: Who painted the Mona Lisa?\nAnswer: Leonardo da Vinci\n\n"
    "Question: Which planet is nearest to the Sun?\nAnswer: Mercury\n\n{context}"
)

Row = dict[str, Any]


@dataclass(frozen=True)
class LanguageWork:
    name: str
    model: str
    file: str
    task: str
    prompt: str
    stop: tuple[str, ...] = ()

    @property
    def generates(self) -> bool:
        return self.task == "text-generation"

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `export` and `score`."""
        return {"task": self.task, "prompt": self.prompt, "stop": self.stop}

    def bundle(self, folder: Path) -> Path:
        """Export the model into `folder`, unless it is there."""
        return folder if (folder / MANIFEST).exists() else spscore.export(self.model, out=folder, **self.options)

    def rows(self, data: Path) -> list[Row]:
        """Return the file's rows, flat and in a seeded random order."""
        content = (data / self.file).read_bytes()
        if self.file.endswith(".json"):
            passages = (passage for article in json.loads(content)["data"] for passage in article["paragraphs"])
            rows = [_question(passage["context"], one) for passage in passages for one in passage["qas"]]
        else:
            rows = list(
                map(json.loads, (gzip.decompress(content) if self.file.endswith(".gz") else content).splitlines())
            )
        random.Random(0).shuffle(rows)
        return rows


def _question(context: str, question: Row) -> Row:
    return {
        "question": question["question"],
        "context": context,
        "answers": [one["text"] for one in question["answers"]],
    }


ARC = LanguageWork("arc", SMOLLM, "arc/arc_easy.jsonl", "multiple-choice", "{query}\nAnswer:")
SQUAD = LanguageWork("squad", FLAN_T5, "squad1/dev-v1.1.part2.json", "text-generation", READING)
ADDSENT = LanguageWork("addsent", FLAN_T5, "adversarial_squad/AddSent.json", "text-generation", READING)
TRIVIAQA = LanguageWork("triviaqa", SMOLLM, "triviaqa/triviaqa_sm_sub.jsonl.gz", "text-generation", TRIVIA, ("\n",))
