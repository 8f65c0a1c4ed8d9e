"""Judging generated texts by their gold answers, as extracted answers are judged."""

import logging
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from spscore.data.cells import is_blank, required_text
from spscore.data.hints import pairs_flag
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import is_missing_marker, spelling
from spscore.data.lists import listed_cell, structured, text_of
from spscore.errors import counted, listed, quoted, storable
from spscore.external.values import Arrays
from spscore.tasks.extractive_qa.answers import normalised
from spscore.tasks.generation.match_by_value import verdict

log = logging.getLogger(__name__)

Gold = tuple[str, ...] | None
"""A row's acceptable answers. It is None for an unlabelled row, and empty for an unanswerable question."""

FEW_ROWS = 10
"""With fewer labelled rows, having no right answer is no sign of a slip."""
NOTABLE_SHARE = 0.2


def gold_in(cell: object, column: str, holds_lists: bool) -> Gold:
    """Read one answer, a list of them, or SQuAD's or TriviaQA's object. With `holds_lists`, [a, b] needs no quotes."""
    value = (listed_cell if holds_lists else structured)(cell, column)
    if isinstance(value, Mapping) and "value" in value:
        aliases = structured(value.get("aliases"), column)
        value = [value["value"], *(aliases if isinstance(aliases, list) else ())]
    value = structured(text_of(value, "text"), column)
    if is_blank(value):
        return None
    items = value if isinstance(value, list) else [value]
    texts = [required_text(text_of(item, "text"), column).strip() for item in items if not is_blank(item)]
    return tuple(dict.fromkeys(map(storable, texts))) if texts or not items else None


def settled_gold(file: str, gold: Sequence[Gold], predictions: Sequence[str], rules: LabelRules) -> list[Gold]:
    """Apply --label-map, and unlabel the rows whose one answer is a mark such as NA that the model never gives."""
    given = set(map(spelling, predictions))
    singles = {answers[0] for answers in gold if answers and len(answers) == 1}
    marks = {text for text in singles if is_missing_marker(text) and spelling(text) not in given}
    marks = {text for text in marks if not rules.mentions(text)}
    if marks:
        log.warning("%s: rows whose gold answer is %s count as unlabelled.", file, listed(map(quoted, sorted(marks))))
    marks |= {text for text in singles if rules.is_mapped(text) and rules.mapped(text) in ("", "-")}
    return [
        None if answers is None or (len(answers) == 1 and answers[0] in marks) else tuple(map(rules.mapped, answers))
        for answers in gold
    ]


def gold_columns(gold: Sequence[Gold]) -> Arrays:
    return {
        "label": pa.array([None if answers is None else (*answers, "")[0] for answers in gold], pa.string()),
        "gold_answers": pa.array(gold, pa.list_(pa.string())),
    }


def judged_columns(file: str, predictions: Sequence[str], gold: Sequence[Gold], rules: LabelRules) -> Arrays:
    """Return `correct` and `f1`, and warn of the signs that exact match is the wrong judge of these rows."""

    def judged(prediction: str, answers: Gold) -> tuple[bool, float] | tuple[None, None]:
        if answers is None:
            return None, None
        is_out_of_scope = rules.out_of_scope and not rules.out_of_scope.isdisjoint(map(spelling, answers))
        return (False, 0.0) if is_out_of_scope else verdict(prediction, answers)

    correct, f1 = zip(*map(judged, predictions, gold), strict=True)
    wrong = [(text, row or ()) for text, row, right in zip(predictions, gold, correct, strict=True) if right is False]
    _comment_on_mistakes(file, wrong, len(gold) - correct.count(None))
    labelled = [(text, answers) for text, answers in zip(predictions, gold, strict=True) if answers is not None]
    if len(labelled) >= FEW_ROWS and all(answers == (text,) for text, answers in labelled):
        log.warning(
            "%s: every gold answer is the model's answer to the letter, so that column may be the model's own.\n"
            "If so, name the gold answers with --columns answers=NAME, or join them with --gold FILE.",
            file,
        )
    return {"correct": pa.array(correct, pa.bool_()), "f1": pa.array(f1, pa.float64())}


def _comment_on_mistakes(file: str, wrong: Sequence[tuple[str, Sequence[str]]], labelled: int) -> None:
    if unanswerable := sum(not answers for _, answers in wrong):
        log.warning(
            "%s: an empty list of gold answers means that only an empty answer is right, which makes %s wrong.\n"
            "For an unlabelled row, leave the cell blank.",
            *(file, counted(unanswerable, "row")),
        )
    wrong = [(text, answers) for text, answers in wrong if answers]
    if blank := sum(not text for text, _ in wrong):
        log.warning("%s: the answer is blank on %s, which count as mistakes.", file, counted(blank, "row"))
    wordy = [(text, one) for text, answers in wrong if (one := next((a for a in answers if _holds(text, a)), None))]
    joined = [(text, one) for text, (one, *_) in wrong if text.strip() and _is_part(text, one)]
    if joined:
        log.warning(
            "%s: on %s that count as mistakes, the answer is a part of the gold answer, as in %s and %s.\n"
            'If those are several answers, write them as a list, such as ["a", "b"].',
            *(file, counted(len(joined), "row"), *map(quoted, joined[0])),
        )
    elif len(wordy) > max(1, NOTABLE_SHARE * len(wrong)):
        log.warning(
            "%s: %s count as mistakes but contain a gold answer, as %s contains %s.\n"
            "Ask the model for the answer alone, or give your own verdicts in a correct column.",
            *(file, counted(len(wordy), "row"), *map(quoted, wordy[0])),
        )
    elif len(wrong) == labelled >= FEW_ROWS:
        text, (answer, *_) = wrong[0]
        log.warning(
            "%s: no answer equals its gold answer. The first is %s, where the gold answer is %s.\n"
            "If the gold answers are codes, give the model's word for each, in the form %s",
            *(file, quoted(text), quoted(answer), pairs_flag("--label-map", {"CODE": "WORD"})),
        )


def _holds(text: str, answer: str) -> bool:
    return bool(words := normalised(answer)) and f" {words} " in f" {normalised(text)} "


def _is_part(text: str, answer: str) -> bool:
    return len(parts := re.split("[|;]", answer)) > 1 and verdict(text, parts)[0]
