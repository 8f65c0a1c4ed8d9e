"""Signs that a column of a table does not hold what its role needs."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Ints
from spscore.data.block import Block
from spscore.data.columns import plain
from spscore.data.labels.synonyms import is_missing_marker, meaning
from spscore.data.score_columns import CONFIDENCE
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.external.layout import ScoresLayout
from spscore.external.values import texts_of
from spscore.metrics.curve import Ranking
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

BEYOND_NOISE = 3
"""In standard errors."""
ROWS_PER_CLASS = 5

_DOUBT = re.compile(r"uncertain|entropy|varian|perplex|dist(ance)?$|loss|error|risk|nll|ppl|std", re.IGNORECASE)


def check_confidences(dump: Dump, layout: ScoresLayout) -> None:
    """Refuse or warn of a confidence that is really one class's probability, or an uncertainty."""
    predicted, labelled = _predicted_class(dump), dump.labelled
    correct = dump.correct[labelled]
    for method, column in layout.confidences.items():
        values = dump.table["conf_" + method].to_numpy()
        if predicted is not None and _decides(values[predicted == 0], values[predicted == 1]):
            _report_one_class(layout, column, values, predicted)
        elif _is_right_at_both_ends(values[labelled], correct):
            log.warning(
                "%s: predictions are right at both ends of %s and wrong near 0.5, so it looks like one class's "
                "probability and not a confidence.\nIf so, replace each p with the larger of p and 1 - p.",
                *(layout.file, quoted(column)),
            )
        elif _rises_with_mistakes(column, values[labelled], correct):
            log.warning(
                "%s: %s looks like an uncertainty, which is higher for mistakes, but is measured as a confidence.\n"
                "If so, negate it.",
                *(layout.file, quoted(column)),
            )


def check_gold(dump: Dump, block: Block, layout: ScoresLayout) -> None:
    """Warn if no prediction is wrong, while another column holds the same classes and disagrees."""
    if not layout.label or layout.correct or "label" in layout.given or not dump.correct[dump.labelled].all():
        return
    labels, used = list(map(meaning, texts_of(block, layout.label))), set(layout.roles.values())
    classes = set(labels) - {""}
    for name in (name for name in block.columns if name and name not in used and len(classes) > 1):
        others = list(map(meaning, texts_of(block, name)))
        agreed = sum(label == other for label, other in zip(labels, others, strict=True))
        if set(others) - {""} == classes and ROWS_PER_CLASS <= agreed < sum(map(bool, others)):
            log.warning(
                "%s: %s always equals the prediction, so it may be the model's own answer.\n"
                "If %s is the gold label, use %s",
                *(layout.file, quoted(layout.label), quoted(name), layout.flag(label=name)),
            )
            return


def check_stated_verdicts(
    table: Table, block: Block, layout: ScoresLayout, stated: pa.Array, compared: pa.Array, has_classes: bool
) -> None:
    """Warn where the correct column contradicts the prediction and the label. Free text may be right yet unequal."""
    if pa.types.is_floating(stated.type):
        # Partial credit contradicts no comparison.
        stated = pc.if_else(pc.is_in(stated, pa.array([0.0, 1.0])), stated.cast(pa.bool_()), None)
    differs = pc.not_equal(stated, compared) if has_classes else pc.and_not(compared, stated)
    if len(lines := block.lines[np.asarray(differs.fill_null(False))]):
        log.warning(
            "%s: %s contradicts the prediction and the label on %s (%s %s), and is what counts.\n"
            "To compare those instead, use %s",
            *(table.name, quoted(layout.correct), counted(len(lines), "row"), table.unit, listed(lines, 5)),
            layout.flag(correct=""),
        )
    if missing := sum(map(is_missing_marker, texts_of(block, layout.correct or ""))):
        message = "%s: %s is marked as missing on %s, which count as unlabelled."
        log.warning(message, table.name, quoted(layout.correct), counted(missing, "row"))


def _predicted_class(dump: Dump) -> Ints | None:
    """Return 0 or 1 for each row's prediction, or -1 if it is unknown. Return None unless there are two classes."""
    name = "prediction" if dump.has("prediction") else "label"
    if not dump.has(name) or (name == "label" and dump.is_graded):
        return None
    encoded = dump.texts(name).fill_null("").dictionary_encode()
    keys = list(map(meaning, encoded.dictionary.to_pylist()))
    classes = sorted(set(keys) - {"", "-"})
    if len(classes) != 2:
        return None
    codes = np.array([classes.index(key) if key in classes else -1 for key in keys])[encoded.indices.to_numpy()]
    return codes if name == "prediction" else np.where(dump.labelled & (codes >= 0), codes ^ ~dump.correct, -1)


def _decides(first: Floats, second: Floats) -> bool:
    """Return whether a threshold on the values tells nearly all of one predicted class from the other."""
    if not len(first) or not len(second):
        return False
    low, high = sorted((first, second), key=np.median)
    # The likelier of two classes cannot have a probability below one half.
    if len(low) > 2 and low.min() >= 0 and high.max() <= 1 and min((low < 0.5).mean(), (high >= 0.5).mean()) >= 0.9:
        return True
    values = np.concatenate([low, high])
    auroc = _auroc(values, np.arange(len(values)) >= len(low))
    return (
        auroc >= 0.99 and len(low) >= ROWS_PER_CLASS and len(high) >= (ROWS_PER_CLASS if np.median(low) >= 0.5 else 1)
    )


def _report_one_class(layout: ScoresLayout, column: str, values: Floats, predicted: Ints) -> None:
    problem = (
        f"{layout.file}: {quoted(column)} decides the prediction, so it looks like one class's probability and not a "
        "confidence.\n"
    )
    role = "logits" if values.min() < 0 else "probabilities"
    remedy = f"If it is, use {layout.flag(**{role: column})}"
    if layout.classes or (role == "probabilities" and values.max() > 1):
        remedy = "If it is, give the predicted class's probability in its place."
    low, high = sorted((values[predicted == 0], values[predicted == 1]), key=np.median)
    is_certain = bool(layout.prediction) and min(len(low), len(high)) >= ROWS_PER_CLASS and low.max() <= high.min()
    # A column that is called a confidence is taken at its word.
    if is_certain and plain(column) in CONFIDENCE[-1] and "confidence" not in layout.given:
        raise InputError(f"{problem}{remedy}\nIf it is a confidence, use {layout.flag(confidence=column)}")
    log.warning("%s", problem + remedy)


def _is_right_at_both_ends(values: Floats, correct: Bools) -> bool:
    low = values < 0.5
    if not low.any() or values.min() < 0 or values.max() > 1:
        return False
    falls, rises = -_trend(values[low], correct[low]), _trend(values[~low], correct[~low])
    # A confidence below one half should be wrong more often than right.
    surplus = (correct[low].mean() - 0.5) * 2 * np.sqrt(low.sum())
    return bool(rises > 0 and falls > 0 and (falls > BEYOND_NOISE or (surplus > BEYOND_NOISE and falls > 1.5)))


def _rises_with_mistakes(column: str, values: Floats, correct: Bools) -> bool:
    trend = _trend(values, correct)
    if not _DOUBT.search(column):
        return trend < -BEYOND_NOISE
    return trend < 0 or (trend == 0 and not column.lower().startswith("conf"))


def _trend(values: Floats, correct: Bools) -> float:
    """Return how far the AUROC is above one half, in standard errors under chance (Mann and Whitney's test)."""
    right, wrong = int(correct.sum()), int((~correct).sum())
    if not right or not wrong:
        return 0
    return float((_auroc(values, correct) - 0.5) / np.sqrt((right + wrong + 1) / (12 * right * wrong)))


def _auroc(values: Floats, positive: Bools) -> float:
    return Ranking.of(values).curve((~positive).astype(np.float64)).auroc
