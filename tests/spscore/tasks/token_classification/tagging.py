"""Tagged rows, and what PyTorch and conlleval's rule make of them."""

import random
from pathlib import Path

import torch
import transformers

from tests import tiny

CASES = Path(__file__).parents[3] / "fixtures" / "cases"
TASK = "token-classification"
TAGS = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")


def tagger(folder, family="bert", seed=0, lean=4, **settings):
    """A random model that leans towards O, so that many sentences have one entity or none."""
    network = tiny.model(family, "TokenClassification", TAGS, seed, **settings)
    with torch.no_grad():
        network.classifier.weight *= 2
        network.classifier.bias[0] += lean
    network.save_pretrained(folder)
    tiny.tokenizer(family).save_pretrained(folder)
    return folder


def sentences(count, seed=0):
    """Lists of words, of which some take several tokens."""
    generator = random.Random(seed)
    return [generator.choices([*tiny.WORDS, "cats", "zoe", ","], k=generator.randint(2, 9)) for _ in range(count)]


def pytorch_probabilities(folder, rows):
    """Each word's probabilities at its first token, through transformers alone."""
    network = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        rows, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        probabilities = network(**batch).logits.double().softmax(-1)
    firsts = [[batch.word_ids(n).index(word) for word in range(len(words))] for n, words in enumerate(rows)]
    return [probabilities[n, places] for n, places in enumerate(firsts)]


def tagged_rows(folder, count, seed=0):
    """Tags are drawn from the model's own sharpened probabilities, so its confidence means something."""
    rows, generator = sentences(count, seed), torch.Generator().manual_seed(seed)
    drawn = (torch.multinomial(p**2, 1, generator=generator) for p in pytorch_probabilities(folder, rows))
    return [{"tokens": words, "ner_tags": [TAGS[t] for t in tags]} for words, tags in zip(rows, drawn, strict=True)]


def chunks(tags):
    """Return each entity's first word, last word and type, one tag at a time."""
    found, is_open = [], False
    for number, tag in enumerate(tags):
        position, _, kind = tag.partition("-")
        if is_open and position in "IE" and kind == found[-1][2]:
            found[-1] = (found[-1][0], number, kind)
        elif kind:
            found.append((number, number, kind))
        is_open = position in "BI"
    return found
