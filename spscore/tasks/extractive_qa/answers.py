"""When two answers are the same: SQuAD's normalisation, exact match and F1 (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalised(answer: str) -> str:
    """In lower case, without punctuation, articles or extra space."""
    return " ".join(_ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split())


def exact_match(prediction: str, gold: Sequence[str]) -> bool:
    return normalised(prediction) in _comparable(gold)


def f1(prediction: str, gold: Sequence[str]) -> float:
    """The best overlap in words with any gold answer."""
    words = Counter(normalised(prediction).split())
    return max(_overlap(words, Counter(answer.split())) for answer in _comparable(gold))


def _comparable(gold: Sequence[str]) -> list[str]:
    """A gold answer such as "." must not make the empty answer right where there is a real one."""
    return list(filter(None, map(normalised, gold))) or [""]


def _overlap(a: Counter[str], b: Counter[str]) -> float:
    return 2 * (a & b).total() / (a.total() + b.total()) if a or b else 1.0
