"""Models with random weights and rows of random words, for the benchmarks that download nothing."""

import itertools
import random
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import torch
import transformers

import spscore
from benchmarks.work import Row

WORDS = ["".join(parts) for parts in itertools.product(*["bdfgklmnprst", "aeiou"] * 2)]
"""Each is one token."""
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
LABELS = {0: "no", 1: "yes"}


@dataclass(frozen=True)
class Shape:
    """A model with BERT-base's width."""

    name: str
    layers: int
    head: str = "SequenceClassification"
    family: str = "bert"

    @property
    def answers_questions(self) -> bool:
        return self.head == "QuestionAnswering"


def model(shape: Shape, **settings: object) -> transformers.PreTrainedModel:
    torch.manual_seed(0)
    if shape.family == "deberta-v2":
        settings |= {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    sizes = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "type_vocab_size": 2} | settings
    config = transformers.AutoConfig.for_model(
        shape.family,
        vocab_size=len(TOKENS),
        pad_token_id=0,
        num_hidden_layers=shape.layers,
        id2label=LABELS,
        initializer_range=0.04,
        **sizes,
    )
    return getattr(transformers, f"AutoModelFor{shape.head}").from_config(config)


def export_model(shape: Shape, folder: Path, **settings: object) -> None:
    """Write `checkpoint` and `bundle` into `folder`."""
    transformers.logging.disable_progress_bar()
    model(shape, **settings).save_pretrained(folder / "checkpoint")
    tokenizer = transformers.BertTokenizer(vocab={token: number for number, token in enumerate(TOKENS)})
    tokenizer.save_pretrained(folder / "checkpoint")
    spscore.export(folder / "checkpoint", out=folder / "bundle", empty_answer=False)


def without_int8() -> AbstractContextManager[object]:
    """Within this context an export leaves out int8, which takes most of its time and which no GPU runs."""
    return patch("spscore_export.precisions._int8", side_effect=spscore.InputError("It was left out."))


def short_pairs(count: int, generator: random.Random) -> list[Row]:
    """As long as SNLI's, at 28 tokens on average. No text is repeated."""

    def text(mean: float) -> str:
        return _words(generator, max(4, round(generator.lognormvariate(0, 0.4) * mean)))

    return [{"premise": text(15), "hypothesis": text(8), "label": LABELS[n % 2]} for n in range(count)]


def texts_of_128_tokens(count: int, generator: random.Random) -> list[Row]:
    return [{"text": _words(generator, 126), "label": LABELS[n % 2]} for n in range(count)]


def questions(count: int, generator: random.Random) -> list[Row]:
    """As long as SQuAD's, with five questions per passage."""
    passages = [_words(generator, generator.randint(60, 260)) for _ in range(count // 5 + 1)]
    return [
        {"question": _words(generator, 12), "context": passages[n // 5], "answers": [passages[n // 5][:4]]}
        for n in range(count)
    ]


def _words(generator: random.Random, count: int) -> str:
    return " ".join(generator.choices(WORDS, k=count))
