"""When two answers are the same: SQuAD's normalisation, exact match and F1 (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalised(answer: str) -> str:
    """Return an answer in lower case, without punctuation, articles or extra spaces."""
    return " ".join(_ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split())


def normalised_column(answers: Sequence[str]) -> pa.LargeStringArray:
    """Return `normalised` of each answer. Arrow does those in ASCII, for which its rules are the same as Python's."""
    column = pa.array(answers, pa.large_string())
    bare = pc.replace_substring_regex(pc.ascii_lower(column), "[[:punct:]]+", "")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(bare, _ARTICLES.pattern, " ")))
    others = pc.invert(pc.string_is_ascii(column))
    theirs = pa.array([normalised(answers[i]) for i in np.flatnonzero(others).tolist()], column.type)
    return pc.replace_with_mask(pc.binary_join(words, pa.scalar(" ", column.type)), others, theirs)


def exact_match(prediction: str, gold: Sequence[str]) -> bool:
    return judge(prediction, gold)[0]


def judge(prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
    """Return whether the prediction equals any gold answer, and its best F1 in words with any of them."""
    # A gold answer such as "." must not make the empty answer right where there is a real one.
    key, keys = normalised(prediction), list(filter(None, map(normalised, gold))) or [""]
    if key in keys:
        return True, 1.0
    return False, max(_f1(key.split(), answer.split()) for answer in keys)


def _f1(words: list[str], gold: list[str]) -> float:
    if set(words).isdisjoint(gold):
        return 0.0
    return 2 * (Counter(words) & Counter(gold)).total() / (len(words) + len(gold))
