"""The usual spellings and synonyms of labels."""

import re
import unicodedata
from functools import lru_cache

NON_ENTAILMENT = "non-entailment"
UNLABELLED = ("", "-", "-1")

_SYNONYMS = {
    "entailment": ("entails", "entail", "entailed", "e"),
    "neutral": ("neu", "n"),
    "contradiction": ("contradicts", "contradict", "contradictory", "c"),
    "non entailment": ("not entailment", "nonentailment", "no entailment", "not entailed", "non entailed"),
    "positive": ("pos",),
    "negative": ("neg",),
    "duplicate": ("duplicates", "is duplicate", "paraphrase", "equivalent"),
    "not duplicate": (
        "non duplicate",
        "no duplicate",
        "not duplicates",
        "not paraphrase",
        "non paraphrase",
        "not equivalent",
    ),
    "1": ("true", "yes"),
    "0": ("false", "no"),
}
_MEANING = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
# Dialogue NLI's names, which mean this only to an NLI model.
_DIALOGUE_NLI = {"positive": "entailment", "negative": "contradiction"}
_WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]{1,18})([.,]0*)?([eE][+-]?0+)?")


@lru_cache(maxsize=1024)
def spelling(label: str) -> str:
    """Normalise case, spacing and number format: "Card-Arrival" becomes "card arrival", and "1.0" becomes "1"."""
    label = label.strip().replace("−", "-")
    if number := _WHOLE_NUMBER.fullmatch(label):
        return str(int(number[1]))
    if label in ("–", "—"):
        return "-"
    words = re.sub(r"(?<=\w)-|[\s_]", " ", unicodedata.normalize("NFKC", label).casefold()).split()
    return {"true": "1", "false": "0"}.get(joined := " ".join(words), joined)


def meaning(label: str, nli: bool = False) -> str:
    """Return the spelling that a label shares with its synonyms."""
    name = _MEANING.get(spelled := spelling(label), spelled)
    return _DIALOGUE_NLI.get(name, name) if nli else name


def is_nli(labels: tuple[str, ...]) -> bool:
    return "entailment" in {meaning(label) for label in labels if len(label) > 1}
