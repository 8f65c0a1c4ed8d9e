"""The usual spellings and synonyms of labels."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

from spscore.data.labels.minus_signs import spaced

NON_ENTAILMENT = "non-entailment"
UNLABELLED = ("", "-", "-1")

_SYNONYMS = {
    "entailment": ("entails", "entail", "entailed"),
    "neutral": ("neu",),
    "contradiction": ("contradicts", "contradict", "contradictory"),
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
# Elsewhere N may be "negative" and C an option's letter. "Positive" and "negative" are Dialogue NLI's names.
_NLI_LETTERS = {"e": "entailment", "n": "neutral", "c": "contradiction"}
_ONLY_IN_NLI = {**_NLI_LETTERS, "positive": "entailment", "negative": "contradiction"}
_MISSING = {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)", "<null>", "\\n"}

# Text that was pasted or joined from several files brings invisible marks with it.
_PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("−‐‑–—", "-") | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
)
_POWER = re.compile(r"(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_JOINERS = re.compile(r"(?<=\w)-(?=\w)|_")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.0*)?")
# Programs sign their exponents. Without the sign, "1e3" is as likely to be a code.
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}([.,][0-9]{0,24})?(e[+-][0-9]{1,2}|e0+)?")


@lru_cache(maxsize=1024)
def spelling(label: str) -> str:
    """Normalise case, spacing and the format of whole numbers.

    "Card-Arrival" becomes "card arrival", "1.0" becomes "1" and "1,000" becomes "1000". The grade "B-" keeps its minus.
    """
    text = unicodedata.normalize("NFKC", _POWER.sub("^", label)).casefold().translate(_PLAIN_CHARACTERS).strip()
    digits = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    if _NUMBER.fullmatch(digits) and (number := Decimal(digits.replace(",", "."))) == int(number):
        return str(int(number))
    words = " ".join(spaced(text, _JOINERS).split())
    return {"true": "1", "false": "0"}.get(words, words)


def meaning(label: str, nli: bool = False) -> str:
    """Return the spelling that a label shares with its synonyms. `nli` adds those that only hold among NLI's labels."""
    name = _MEANING.get(spelled := spelling(label), spelled)
    return _ONLY_IN_NLI.get(name, name) if nli else name


def meanings(classes: Sequence[str]) -> list[str]:
    """Return the meaning of each of a set of classes, in the light of the others."""
    nli = has_nli_synonyms(classes)
    return [meaning(name, nli) for name in classes]


def is_nli(labels: Collection[str]) -> bool:
    return "entailment" in map(meaning, labels)


def has_nli_synonyms(classes: Collection[str]) -> bool:
    """Return whether the classes are NLI's, by name or as the letters E, N and C."""
    return is_nli(classes) or set(map(spelling, classes)) == _NLI_LETTERS.keys()


def has_signs(labels: Iterable[str]) -> bool:
    """Return whether the labels include both + and -. The minus is then more likely a class than a missing label."""
    return {"+", "-"} <= set(map(spelling, labels))


def is_missing_marker(label: str) -> bool:
    """Return whether R, pandas, Python, SQL or a spreadsheet writes this for a missing value.

    It means unlabelled unless there is such a class. "none" is a common class, so only Python's "None" counts.
    """
    return label.strip() == "None" or label.strip().casefold() in _MISSING


def whole_number(label: str) -> int | None:
    number = spelling(label)
    return int(number) if number.removeprefix("-").isdecimal() and len(number) < 20 else None
