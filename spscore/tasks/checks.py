"""Checks for a likely mistake that only the verdicts show. They run on a finished dump, and change no number."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Ints
from spscore.data.labels.gold import LabelReading
from spscore.data.labels.synonyms import spelling
from spscore.data.options import names_flag, pairs_flag
from spscore.errors import InputError, counted, listed, quoted
from spscore.store.dump_stream import DumpStream
from spscore.tasks.kinds.base import OutputKind
from spscore.tasks.kinds.choice import ClassChoice
from spscore.tasks.kinds.entities import NAME_THE_NUMBERS, Entities, TagSet, are_word_by_word, parse_tag
from spscore.tasks.kinds.label_set import LabelSet, chosen_labels, gold_labels, marked_labels
from spscore.tasks.kinds.spans import SpanSet
from spscore.tasks.kinds.squad import by_squad, normalised
from spscore.tasks.kinds.text import CUT_OFF, ExtractedAnswer, GeneratedText
from spscore.tasks.kinds.text_rule import judge_text

log = logging.getLogger(__name__)

LEAST_GAIN = 0.15
STANDARD_ERRORS = 2
FALSE_ALARMS = 0.01
"""The most often that a model which guesses may be taken for a good one whose classes are in another order."""
LEAST_FOUND = 0.4
ROWS_PER_CLASS = 5
"""With fewer rows per class, some other order always fits better by chance."""
FEW_CANDIDATES = 5
FEW_ROWS = 10
"""With fewer labelled rows, having no right answer is no sign of a slip."""
NOTABLE_SHARE = 0.2


def check_verdicts(dump: DumpStream, output: OutputKind, reading: LabelReading) -> str | None:
    """Run the checks for this kind of output, whether a model, a table or a log gave it.

    Return any doubt about the labels' order that was only warned of, for the dump to record.
    """
    doubts = [check(dump, reading) for kind, check in CHECKS if isinstance(output, kind)]
    if doubt := next(filter(None, doubts), None):
        log.warning("%s", doubt)
    return doubt


def _check_class_order(dump: DumpStream, reading: LabelReading) -> str | None:
    """SNLI's 0 is entailment and many NLI models' 0 is contradiction. Only the predictions show that."""
    if not reading.by_position or dump.provenance.merged_classes:
        return None
    confusion = _class_confusion(dump)
    if confusion.sum() >= max(FEW_ROWS, ROWS_PER_CLASS * len(reading.by_position)):
        return _better_order(dump, confusion, reading)
    return None


def _check_label_order(dump: DumpStream, reading: LabelReading) -> str | None:
    if not reading.by_position:
        return None
    together, total = _label_confusion(dump)
    return _better_order(dump, together, reading, total)


def _class_confusion(dump: DumpStream) -> Floats:
    """Return the number of rows with each label and prediction, [labels, predictions]."""
    places = {name: place for place, name in enumerate(dump.provenance.conditions.labels)}
    confusion = np.zeros((len(places), len(places)))
    for table in dump.tables():
        pairs = table.group_by(["label", "prediction"], use_threads=False).aggregate([([], "count_all")])
        for cell in pairs.to_pylist():
            if cell["label"] in places and cell["prediction"] in places:
                confusion[places[cell["label"]], places[cell["prediction"]]] += cell["count_all"]
    return confusion


def _label_confusion(dump: DumpStream) -> tuple[Floats, int]:
    """Return the same for rows that may have several of each, and the number of gold labels in all."""
    classes = dump.provenance.conditions.labels
    together, total = np.zeros((len(classes), len(classes))), 0
    for block in dump.blocks():
        gold = marked_labels(gold_labels(block), classes)
        together += gold.T.astype(np.float32) @ chosen_labels(block).astype(np.float32)
        total += int(gold.sum())
    return together, total


def _far_better_columns(confusion: Floats, taken: float, total: float) -> Ints | None:
    """Return the prediction that goes with each label, if those are right far more often than `taken` of `total`."""
    needed = taken + max(LEAST_GAIN * total, STANDARD_ERRORS * math.sqrt(total))
    # No order can beat each label's commonest prediction, and SciPy is slow to import.
    if confusion.max(axis=1).sum() <= needed:
        return None
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(confusion, maximize=True)
    return np.asarray(columns) if confusion[rows, columns].sum() > needed else None


def _better_order(dump: DumpStream, counts: Floats, reading: LabelReading, all_gold: int | None = None) -> str | None:
    """Refuse an order of label numbers that was only assumed. One that --label-map states gets a warning.

    Where a row may have several labels, `all_gold` is the number of labels in all.
    """
    by_position, classes = reading.by_position, dump.provenance.conditions.labels
    numbered = [place for place, name in enumerate(classes) if name in by_position]
    taken, total = counts[numbered, numbered].sum(), all_gold or counts[numbered].sum()
    if (columns := _far_better_columns(counts[numbered], taken, total)) is None:
        return None
    mapping = {by_position[classes[row]]: classes[column] for row, column in zip(numbered, columns, strict=True)}
    problem = (
        f"{dump.name}: {'recall' if all_gold else 'accuracy'} is {taken / total:.1%} with its label numbers read in "
        f"the model's order, and {counts[numbered, columns].sum() / total:.1%} in another."
    )
    flag = pairs_flag("--label-map", mapping)
    if reading.is_mapped:
        return f"{problem}\nUnless the set is adversarial, in place of yours try {flag}"
    raise _in_another_order(f"{problem}\nUnless the set is adversarial, try {flag}", by_position)


def check_named_order(dump: DumpStream, output: OutputKind | None, label_map: Mapping[str, str]) -> None:
    """Refuse names that were given to the scores' positions, if the labels show that they belong to other positions."""
    classes = dump.provenance.conditions.labels
    confusion, all_gold = _label_confusion(dump) if isinstance(output, LabelSet) else (_class_confusion(dump), 0)
    taken, total = confusion.trace(), all_gold or confusion.sum()
    # The small bonus keeps a class in its place unless moving it gains a row.
    columns = _far_better_columns(confusion + np.eye(len(classes)) / (2 * len(classes)), taken, total)
    if columns is None:
        return
    moved = np.flatnonzero(columns != np.arange(len(classes)))
    if not _agrees_beyond_chance(confusion[np.ix_(moved, columns[moved])], math.perm(len(classes), len(moved))):
        return
    mapped = set(map(spelling, label_map))
    if as_read := {classes[place]: classes[place] for place in moved if spelling(classes[place]) not in mapped}:
        best = confusion[np.arange(len(classes)), columns].sum()
        raise InputError(
            f"{dump.name}: {'recall' if all_gold else 'accuracy'} is {taken / total:.1%} with its classes in the order "
            f"given ({listed(classes)}), and {best / total:.1%} in another.\n"
            f"Check this order, and give it: {names_flag('--classes', (classes[row] for row in columns.argsort()))}\n"
            f"If your order is right, keep it and use {pairs_flag('--label-map', {**label_map, **as_read})}"
        )


def _agrees_beyond_chance(confusion: Floats, orders: int) -> bool:
    """Return whether the diagonal is fuller than the best of so many orders is for a model that ignores the label.

    Such a model may still gain much from another order, as when it always predicts a rare class. This is Bernstein's
    bound, with the variance that Cohen's kappa has under independence.
    """
    if not (rows := confusion.sum()):
        return False
    labels, predictions = confusion.sum(axis=1) / rows, confusion.sum(axis=0) / rows
    chance = labels @ predictions
    variance = rows * (chance + chance**2 - (labels * predictions) @ (labels + predictions))
    excess = confusion.trace() - rows * chance
    return bool(excess >= 1 and excess**2 / (2 * (variance + excess / 3)) > math.log(orders) - math.log(FALSE_ALARMS))


def _in_another_order(problem: str, by_position: Mapping[str, str]) -> InputError:
    as_read = pairs_flag("--label-map", {number: name for name, number in by_position.items()})
    return InputError(f"{problem}\nIf the model's order is right, use {as_read}")


def _check_tag_order(dump: DumpStream, reading: LabelReading) -> str | None:
    """CoNLL-2003's 1 is B-PER, and many of its models' 1 is B-MISC."""
    if not (by_position := reading.by_position):
        return None
    from scipy.optimize import linear_sum_assignment

    labels = dump.provenance.conditions.labels
    types = TagSet.of(labels).types
    confusion, total = np.zeros((len(types), len(types))), 0
    for table in dump.tables():
        found, gold = (Entities.of_column(table[name].combine_chunks()) for name in ("entities", "gold_entities"))
        pairs = gold.type, found.type.take(gold.positions_in(found, with_type=False))
        numbers = np.column_stack([pc.index_in(side, pa.array(types)).fill_null(-1).to_numpy() for side in pairs])
        np.add.at(confusion, tuple(numbers[numbers.min(axis=1) >= 0].T), 1)
        total += len(gold)
    _, better = linear_sum_assignment(confusion, maximize=True)
    taken, best = confusion.trace(), confusion[np.arange(len(types)), better].sum()
    problem = f"{dump.name}: {taken / max(total, 1):.1%} of its entities are found with its tag numbers read in the"
    if best >= LEAST_FOUND * total and best - taken > max(LEAST_GAIN * total, math.sqrt(total)):
        mapping = {}
        for tag, number in by_position.items():
            kind = parse_tag(tag, are_word_by_word(labels)).type
            mapping[number] = tag if kind is None else types[better[types.index(kind)]].join(tag.rsplit(kind, 1))
        flag = pairs_flag("--label-map", mapping)
        raise _in_another_order(f"{problem} model's order, and {best / total:.1%} in another.\nTry {flag}", by_position)
    if taken < LEAST_FOUND * total:
        return f"{problem} model's order, so the file's order may be another.\n{NAME_THE_NUMBERS}"
    return None


def _check_answer_rule(dump: DumpStream, _: LabelReading) -> None:
    if not (found := by_squad(dump)).needed:
        return
    squad = "SQuAD's own script gives the same figures"
    if found.differing:
        squad = (
            f"SQuAD's own script differs on {counted(found.differing, 'row')}, and gives an exact match of "
            f"{found.figures['accuracy']:.2%} and an F1 of {found.figures['f1']:.2%}"
        )
    log.info(
        "%s: answers beyond ASCII are judged by MLQA's rule: Unicode punctuation is dropped, and Chinese, Japanese and "
        "Thai are compared by characters. Only English articles are dropped. %s",
        *(dump.name, squad),
    )


def _check_passages(dump: DumpStream, _: LabelReading) -> None:
    few = unanswerable = 0
    for table in dump.tables():
        few += int((pc.list_value_length(table["logits"]).to_numpy() < FEW_CANDIDATES).sum())
        unanswerable += int((~table["answerable"].fill_null(True).to_numpy()).sum())
    if few:
        log.warning(
            "%s: the passage is only a word or two for %s, so the confidence is high whatever the answer.",
            *(dump.name, counted(few, "question")),
        )
    if unanswerable and not dump.provenance.conditions.empty_answer:
        log.warning(
            "%s: %s have no answer, and this model always gives one, so they are wrong whenever answered.\n"
            "If it was trained on such questions, export it with --empty-answer.",
            *(dump.name, f"{unanswerable:,} of {dump.rows:,} questions"),
        )


def _check_endings(dump: DumpStream, _: LabelReading) -> None:
    if count := sum(int(block.array(CUT_OFF).sum()) for block in dump.blocks() if block.has_recorded(CUT_OFF)):
        asked = dump.provenance.conditions.variant
        stop = "another stop string" if "\n" in asked.stop else "a stop string, such as --stop '\\n'"
        log.warning(
            "%s: %s of %s did not end within %s. Each is judged as it stands.\n"
            "End them with %s, or raise --max-new-tokens.",
            *(dump.name, f"{count:,}", counted(dump.rows, "answer"), counted(asked.max_new_tokens or 0, "token"), stop),
        )


def _check_wrong_answers(dump: DumpStream, _: LabelReading) -> None:
    """Warn of the signs that exact match is the wrong judge of these rows."""
    labelled, counts, first = 0, Counter[str](), dict[str, tuple[str, str]]()
    # A log that states its own verdicts has no F1.
    for block in (block for block in dump.blocks() if block.has_recorded("f1")):
        labelled += int(block.labelled.sum())
        wrong = block.table.select(["prediction", "gold_answers"]).filter(block.labelled & ~block.correct)
        for row in wrong.to_pylist():
            for sign, answer in _signs(row["prediction"], row["gold_answers"]):
                counts[sign] += 1
                first.setdefault(sign, (quoted(row["prediction"]), quoted(answer)))
    if counts["unanswerable"]:
        log.warning(
            "%s: an empty list of gold answers means that only an empty answer is right, which makes %s wrong.\n"
            "For an unlabelled row, leave the cell blank.",
            *(dump.name, counted(counts["unanswerable"], "row")),
        )
    if counts["blank"]:
        log.warning(
            "%s: the answer is blank on %s, which count as mistakes.", dump.name, counted(counts["blank"], "row")
        )
    if counts["part"]:
        log.warning(
            "%s: on %s that count as mistakes, the answer is a part of the gold answer, as in %s and %s.\n"
            'If those are several answers, write them as a list, such as ["a", "b"].',
            *(dump.name, counted(counts["part"], "row"), *first["part"]),
        )
    elif counts["wordy"] > max(1, NOTABLE_SHARE * counts["wrong"]):
        log.warning(
            "%s: %s count as mistakes but contain a gold answer, as %s contains %s.\n"
            "Ask the model for the answer alone. A log may also give your own verdicts in a correct column.",
            *(dump.name, counted(counts["wordy"], "row"), *first["wordy"]),
        )
    elif counts["wrong"] == labelled >= FEW_ROWS:
        log.warning(
            "%s: no answer equals its gold answer. The first is %s, where the gold answer is %s.\n"
            "Check the prompt and its stop strings. If the gold answers are codes, give the model's word for each, in "
            "the form --label-map CODE=WORD",
            *(dump.name, *first["wrong"]),
        )


def _signs(prediction: str, gold: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each thing that is notable about a wrong answer, with the gold answer that shows it."""
    if not gold:
        yield "unanswerable", ""
        return
    yield "wrong", gold[0]
    if not prediction.strip():
        yield "blank", gold[0]
    elif len(parts := re.split("[|;]", gold[0])) > 1 and judge_text(prediction, parts)[0]:
        yield "part", gold[0]
    words = normalised(prediction)
    for answer in gold:
        if (inner := normalised(answer)) and inner != words and f" {inner} " in f" {words} ":
            yield "wordy", answer
            return


CHECKS: tuple[tuple[type[OutputKind], Callable[[DumpStream, LabelReading], str | None]], ...] = (
    (ClassChoice, _check_class_order),
    (LabelSet, _check_label_order),
    (SpanSet, _check_tag_order),
    (ExtractedAnswer, _check_answer_rule),
    (ExtractedAnswer, _check_passages),
    (GeneratedText, _check_endings),
    (GeneratedText, _check_wrong_answers),
)
