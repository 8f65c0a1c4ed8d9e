"""Comparing an answer with gold answers that SQuAD's normalisation would misjudge: numbers, and a lone article."""

import re
import string
from collections.abc import Sequence
from decimal import Decimal

from spscore.tasks.extractive_qa.answers import judge, normalised

_NUMBER = re.compile(r"\$?([+-]?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+))[.%]?")


def verdict(prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
    """Return whether the prediction equals a gold answer, and its best F1 with one.

    SQuAD's rule drops signs, decimal points and the word "a". It would take -5 for 5, and no answer for the option A.
    """
    number, verdicts = _number(prediction), []
    for answer in gold:
        if number is not None and (expected := _number(answer)) is not None:
            verdicts.append((number == expected, float(number == expected)))
        elif not normalised(answer):
            verdicts.append((is_same := _bare(prediction) == _bare(answer), float(is_same)))
        else:
            verdicts.append(judge(prediction, [answer]))
    return max(verdicts, default=(not prediction.strip(), float(not prediction.strip())))


def _number(text: str) -> Decimal | None:
    match = _NUMBER.fullmatch(text.strip().replace("−", "-"))
    return Decimal(match[1].replace(",", "")) if match else None


def _bare(text: str) -> str:
    return text.strip(string.punctuation + string.whitespace).casefold() or text.strip()
