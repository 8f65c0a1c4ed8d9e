"""A table's labels and predictions, as the classes that its probabilities or logits are for."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.block import Block
from spscore.data.cells import RowError
from spscore.data.columns import names_in, plain
from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.rules import means_unlabelled
from spscore.data.labels.synonyms import UNLABELLED, is_missing_marker, meaning, spelling
from spscore.data.options import ReadOptions
from spscore.data.score_columns import PREDICTION
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.external.class_scores import ClassScores
from spscore.external.label_sets import class_label
from spscore.external.layout import ScoresLayout
from spscore.external.plausibility import ROWS_PER_CLASS
from spscore.external.values import Arrays
from spscore.tasks.classification.label_fit import warn_of_better_order
from spscore.tasks.model import array_column

log = logging.getLogger(__name__)

MOST_NAMES_IN_A_HINT = 20


def judged_by_class(
    table: Table, block: Block, layout: ScoresLayout, scores: ClassScores, options: ReadOptions
) -> Arrays:
    """Return the dump's columns that follow from the classes' scores. A bad row's values mean nothing."""
    names = table.class_names.get(layout.label or "", ())
    earlier_problems = len(block.problems)
    labels, by_position = _matched_labels(block, layout, scores, options, names)
    # Predictions may be in the labels' terms, so advice about them is only safe once the labels can be read.
    if len(block.problems) > earlier_problems and not options.skip_bad_rows:
        layout = replace(layout, prediction=None)
    given = _matched_predictions(block, layout, scores, options, table.class_names.get(layout.prediction or "", names))
    places = scores.columns_of(given)
    chosen = scores.probabilities[np.arange(len(block)), places]
    predictions = [name or scores.classes[place] for name, place in zip(given, places.tolist(), strict=True)]
    if options.skip_bad_rows or not block.problems:
        _comment_on_predictions(table.name, scores, given, chosen)
        # With few rows per class, some other order always fits better by chance.
        if 0 < ROWS_PER_CLASS * len(by_position) <= len(labels) - labels.count(None):
            counts = Counter(zip(labels, predictions, strict=True))
            warn_of_better_order(table.name, counts, scores.classes, by_position, bool(options.label_map))
    classes = set(scores.classes)
    correct = [
        None if label is None else label == prediction and label in classes
        for label, prediction in zip(labels, predictions, strict=True)
    ]
    return {
        "correct": pa.array(correct, pa.bool_()),
        "prediction": pa.array(map(storable, predictions), pa.string()),
        "label": pa.array([label and storable(label) for label in labels], pa.string()),
        "logits": array_column(scores.logits),
        "text_lengths": pa.array([[]] * len(block), pa.list_(pa.int32())),
        "conf_maxprob": pa.array(chosen),
    }


def _matched_labels(
    block: Block, layout: ScoresLayout, scores: ClassScores, options: ReadOptions, class_names: Sequence[str]
) -> tuple[list[str | None], Mapping[str, str]]:
    """Return each row's gold class, or None if it is unlabelled, and the classes that only a number matched."""
    if layout.label is None:
        return [None] * len(block), {}
    labels = [class_label(cell, scores.classes) for cell in block.cells(layout.label)]
    if scores.is_numbered and not options.label_map:
        _require_positions(labels, layout, scores, options)
    matcher = LabelMatcher(scores.classes, options, () if scores.is_numbered else class_names, lambda: labels)
    matched = block.convert(matcher.match, labels)
    if block.problems and not options.skip_bad_rows:
        return matched, {}
    by_position = matcher.conclude(layout.file).by_position
    if scores.is_numbered and not options.label_map:
        by_position = {name: name for name in set(scores.classes).intersection(matched)}
    return matched, by_position


def _matched_predictions(
    block: Block, layout: ScoresLayout, scores: ClassScores, options: ReadOptions, class_names: Sequence[str]
) -> list[str | None]:
    """Return each row's predicted class, its own text if it is out of scope, or "" if the row predicts nothing."""
    if (column := layout.prediction) is None:
        return [None] * len(block)
    texts = [class_label(cell, scores.classes) for cell in block.cells(column)]
    classes = _predicted_classes(texts, layout, scores, options, () if scores.is_numbered else class_names)
    out_of_scope = set(map(spelling, options.out_of_scope))
    outside = {
        text for text in set(texts) - classes.keys() if spelling(text) in out_of_scope or not means_unlabelled(text)
    }
    unknown = sorted(text for text in outside if spelling(text) not in out_of_scope)
    if unknown and not classes and "prediction" not in layout.given and plain(column) not in names_in(PREDICTION):
        log.warning("%s: %s names none of the classes, so the likeliest is predicted.", layout.file, quoted(column))
        return [None] * len(block)
    remedy = f"To predict the likeliest class in every row, use {layout.flag(prediction='')}"
    # A number that is no position suggests that all the predictions are numbered differently.
    if classes and 0 < len(unknown) <= MOST_NAMES_IN_A_HINT and not any(map(str.isdecimal, map(spelling, unknown))):
        remedy = f"To count such rows as mistakes, add {names_flag('--out-of-scope', unknown)}\n{remedy}"
    advice = f"is not one of the classes ({listed(scores.classes)}).\n{remedy}"

    def match(text: str) -> str:
        if text not in outside:
            return classes.get(text, "")
        if spelling(text) not in out_of_scope:
            raise RowError(f"the prediction {quoted(text)} {advice}")
        return text.strip()

    return block.convert(match, texts)


def _predicted_classes(
    texts: Sequence[str], layout: ScoresLayout, scores: ClassScores, options: ReadOptions, class_names: Sequence[str]
) -> dict[str, str]:
    """Return the class that each prediction stands for, leaving out those that stand for none.

    --label-map is about the labels. It reads the predictions too only if they are in the labels' terms.
    """
    given, matcher = set(texts), LabelMatcher(scores.classes, ReadOptions(), class_names)
    literal = _classes_among(given, matcher)
    foreign = {text for text in given if not matcher.knows(text) and not means_unlabelled(text)}
    if not foreign or set(map(spelling, foreign)).isdisjoint(map(spelling, options.label_map)):
        return literal
    mapped = _classes_among(given, LabelMatcher(scores.classes, replace(options, out_of_scope=()), class_names))
    likeliest = [scores.classes[place] for place in scores.probabilities.argmax(axis=1).tolist()]

    def fit(classes: dict[str, str]) -> tuple[int, int]:
        return len(classes), sum(classes.get(text) == name for text, name in zip(texts, likeliest, strict=True))

    if fit(mapped) <= fit(literal):
        return literal
    log.info("%s: the predictions are not the classes' names either, so --label-map reads them too", layout.file)
    return mapped


def _comment_on_predictions(file: str, scores: ClassScores, predictions: Sequence[str | None], chosen: Floats) -> None:
    classes = set(scores.classes)
    if outside := [name for name in predictions if name and name not in classes]:
        log.warning(
            "%s: the prediction is out of scope (%s) on %s. They count as mistakes, at the largest probability.",
            *(file, listed(sorted(set(outside)), 4), counted(len(outside), "row")),
        )
    if 0 < (blank := predictions.count("")) < len(predictions):
        log.warning("%s: there is no prediction on %s, so the likeliest class is taken.", file, counted(blank, "row"))
    if (unlikely := int((chosen < scores.probabilities.max(axis=1)).sum())) > len(predictions) / 2:
        log.warning(
            "%s: the prediction is not the likeliest class on %s of %s. Check the order of the classes (%s).",
            *(file, f"{unlikely:,}", counted(len(predictions), "row"), listed(scores.classes)),
        )


def _classes_among(texts: set[str], matcher: LabelMatcher) -> dict[str, str]:
    classes = {}
    for text in texts:
        try:
            if (name := matcher.match(text)) is not None:
                classes[text] = name
        except RowError:
            continue
    return classes


def _require_positions(labels: Sequence[str], layout: ScoresLayout, scores: ClassScores, options: ReadOptions) -> None:
    """Refuse names where the classes have only positions. The scores show which name is likely to be where."""
    ignored = {*UNLABELLED, *map(spelling, options.out_of_scope)}
    spellings = {spelling(label): label.strip() for label in sorted(set(labels)) if not is_missing_marker(label)}
    names = {key: name for key, name in spellings.items() if key not in ignored}
    if not names or any(meaning(key).isdecimal() for key in names):
        return
    keys, known = np.array(list(map(spelling, labels))), np.nan_to_num(scores.probabilities)
    places = {
        name: str((known[keys == key].mean(0) - known.mean(0)).argmax()) for key, name in list(names.items())[:200]
    }
    if len(set(places.values())) == len(names):
        remedy = f"Check this order, which the scores suggest, and give it: {pairs_flag('--label-map', places)}"
    else:
        remedy = f"Give each name its position from 0, as in {pairs_flag('--label-map', {next(iter(places)): 'N'})}"
    raise InputError(
        f"{layout.file}: its labels are names ({listed(names.values(), 6)}), and its {layout.classes.role} "
        f"do not say which class has which.\n{remedy}"
    )
