"""When two texts are the same answer. This one rule judges generated answers, logs and tables.

It ignores case, articles, quotation marks and the punctuation of a sentence, and compares numbers by value. It keeps
the signs and symbols that carry meaning, so -5 is not 5 and C++ is not C#.
"""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from spscore.data.labels.minus_signs import spaced
from spscore.tasks.kinds.squad import UNSPACED, token_f1

Token = str | Decimal

_PLAIN = str.maketrans(
    dict.fromkeys("−‐‑–—", "-") | dict.fromkeys("‘’", "'") | dict.fromkeys("“”„«»「」", '"') | {"⁄": "/", "、": ","}
)
# Unicode's compatibility forms would turn 2³ into 23, and 1½ into 11/2.
_POWER = re.compile(r"[⁰¹²³⁴-⁹⁻]+")
_FRACTION = re.compile(r"[¼-¾⅐-⅞]")
_ENCLOSED = re.compile(r"""(?<!\w)(\*{1,3}|["'`])(\S(?:.{0,500}?\S)??)\1(?!\w)""")
"""Quotation marks or Markdown's emphasis, around a phrase."""
_BRACKETED = re.compile(r"\(?([^(),]+)\)|\[([^\[\],]+)\]")
"""An option such as (a). With a comma, the brackets may be an interval's."""
_LETTER = r"[^\W\d_]"
_WITHIN_WORD = re.compile(rf"(?<={_LETTER})['.](?={_LETTER})|(?<=[sS])'(?!\S)")
_BETWEEN_WORDS = re.compile(rf"(?<={_LETTER}{{2}})[-_](?=\w)|(?<=\w)[-_](?={_LETTER}{{2}})")
_PUNCTUATION = re.compile(
    r"""(?<!\d): | :(?!\d) | [;?¿¡。।] | \.+(?!\w)
    | (?<![\d)])(?<!\b[kmnrxKMNRX])!(?![=A-Za-z(])  # but not a factorial or a negation, as in n! and x != 5""",
    re.VERBOSE,
)
_PLAIN_TEXT = re.compile(r"(?:[A-Za-z0-9 ,]|(?<=[0-9])\.(?=[0-9]))*+")
"""Most answers have no punctuation to take out."""
_ARTICLES = ("a", "an", "the")
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_TOKEN = re.compile(
    rf"""\d+(?:\.\d+){{2,}}  # a version or a date
    | (?P<number>(?:(?<![\w)])[+-])?(?:(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{{1,3}}\b)?)
    | {_LETTER}[\w{_MARKS}]*(?:[-+\#]++(?![\w(]))?  # a word, such as H2O or C++
    | [^\s,]""",
    re.VERBOSE,
)


def judge_text(prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
    """Return whether the prediction equals any gold answer, and its best token F1 with one."""
    if any(same_text(prediction, answer) for answer in gold):
        return True, 1.0
    return False, max(token_f1(_tokens(prediction), _tokens(answer)) for answer in gold)


def same_text(first: str, second: str) -> bool:
    if first.lower() == second.lower():
        return True
    ours, theirs = _tokens(first), _tokens(second)
    if ours == theirs:
        return True
    # A bare number does not say what it counts, so it equals the same number of dollars or per cent.
    for bare, other in ((ours, theirs), (theirs, ours)):
        if len(bare) == 1 and isinstance(bare[0], Decimal) and other in (("$", *bare), (*bare, "%")):
            return True
    # The letter in "vitamin A intake" passes for an article once it is written in lower case.
    return ours.count("a") != theirs.count("a") and _tokens(first.upper()) == _tokens(second.upper())


@lru_cache(maxsize=4096)
def _tokens(text: str) -> tuple[Token, ...]:
    found = list(_TOKEN.finditer(_without_punctuation(text)))
    words = [match[0] for match in found]
    tokens = tuple(
        Decimal(match[0].replace(",", "")) if match["number"] else match[0].casefold()
        for place, match in enumerate(found)
        if match[0].lower() not in _ARTICLES or not _is_article(words, place)
    )
    # An answer that is nothing but punctuation is that punctuation.
    return tokens or tuple(text.split())


def _without_punctuation(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _FRACTION.sub(r" \g<0>", _POWER.sub(r"^\g<0>", text)))
        text = "".join(character for character in text if unicodedata.category(character) != "Cf").translate(_PLAIN)
        text = UNSPACED.sub(r" \1 ", text)
    if _PLAIN_TEXT.fullmatch(text):
        return text
    text = _ENCLOSED.sub(r"\2", _ENCLOSED.sub(r"\2", text))
    text = _PUNCTUATION.sub(" ", spaced(_WITHIN_WORD.sub("", text), _BETWEEN_WORDS)).strip()
    bracketed = _BRACKETED.fullmatch(text)
    return bracketed[1] or bracketed[2] if bracketed else text


def _is_article(words: Sequence[str], place: int) -> bool:
    """An article comes before something. The A of "Hepatitis A", "A + B" or "A or B" is a letter."""
    word, following = words[place], words[place + 1].casefold() if place + 1 < len(words) else ""
    if word.lower() != "a":
        return bool(following)
    before_word = len(following) > 1 and following[0].isalnum() and following not in ("and", "or")
    return before_word and (word == "a" or (word == "A" and place == 0))
