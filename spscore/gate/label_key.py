"""The form of a label that a baseline's row keys hash.

It is part of the stored format, so it must never change. It tells fewer labels apart than `labels.synonyms` does,
which is harmless here: it only pairs rows that already have the same texts or id, and judges no prediction.
"""

import re
import unicodedata
from functools import lru_cache

_SYNONYMS = {
    "entailment": ("entails", "entail", "entailed", "e"),
    "neutral": ("neu", "n"),
    "contradiction": ("contradicts", "contradict", "contradictory", "c"),
    "non entailment": ("not entailment", "nonentailment", "no entailment", "not entailed", "non entailed"),
    "positive": ("pos",),
    "negative": ("neg",),
    "duplicate": ("duplicates", "is duplicate", "paraphrase", "equivalent"),
    "not duplicate": (
        *("non duplicate", "no duplicate", "not duplicates"),
        *("not paraphrase", "non paraphrase", "not equivalent"),
    ),
    "1": ("true", "yes"),
    "0": ("false", "no"),
}
_KEYS = {synonym: key for key, synonyms in _SYNONYMS.items() for synonym in synonyms}
_WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]{1,18})([.,]0*)?([eE][+-]?0+)?")


@lru_cache(maxsize=1024)
def label_key(label: str) -> str:
    label = label.strip().replace("−", "-")
    if number := _WHOLE_NUMBER.fullmatch(label):
        return str(int(number[1]))
    if label in ("–", "—"):
        return "-"
    words = " ".join(re.sub(r"(?<=\w)-|[\s_]", " ", unicodedata.normalize("NFKC", label).casefold()).split())
    return _KEYS.get(words, words)
