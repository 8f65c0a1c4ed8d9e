"""From logits to probabilities and predictions, the same way for every task."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints

PREDICT = ("plain", "ensemble")
LEAST_PROBABILITY = 1e-12


def softmax(logits: Floats32 | Floats) -> Floats:
    """Compute in float64, because float32 rounds confident rows to one value and makes false ties."""
    logits = logits.astype(np.float64)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def sigmoid_pairs(logits: Floats32 | Floats) -> Floats:
    """Return 1 − p and p on a new last axis, each with all its digits."""
    return softmax(np.stack([np.zeros_like(logits), logits], axis=-1).astype(np.float64))


def class_probabilities(logits: Floats32, merged_classes: Sequence[str] = ()) -> Floats:
    """Return the softmax. Classes that share a name in `merged_classes` are added up, in order of first mention."""
    probabilities = softmax(logits)
    if not merged_classes:
        return probabilities
    return np.asarray(probabilities @ membership(merged_classes))


def membership(merged_classes: Sequence[str]) -> Bools:
    """Return which merged class each of the model's classes belongs to: [classes, merged classes]."""
    return np.array([[name == judged for judged in dict.fromkeys(merged_classes)] for name in merged_classes])


def predicted(logits: Floats32, ensemble: Floats32 | None = None, merged_classes: Sequence[str] = ()) -> Ints:
    """Return each row's most probable class, in the dropout-free pass or on average over an `ensemble` of samples."""
    if ensemble is None:
        return np.asarray(class_probabilities(logits, merged_classes).argmax(axis=-1))
    return np.asarray(class_probabilities(ensemble, merged_classes).mean(axis=1).argmax(axis=-1))


def one_hot(columns: Ints, width: int) -> Bools:
    """Return one-hot rows. A row whose column is -1 is all false."""
    return np.asarray(np.equal.outer(columns, np.arange(width)))


def log_odds(probabilities: Floats, chosen: Bools) -> Floats:
    """Return the log-odds of each row's `chosen` entries. The rest are summed, as 1 − p loses its digits near 1."""
    inside, outside = (np.where(side, probabilities, 0).sum(axis=-1) + LEAST_PROBABILITY for side in (chosen, ~chosen))
    return np.asarray(np.log(inside / outside))


def entropy(probabilities: Floats) -> Floats:
    """Return the entropy in nats."""
    return np.asarray(-(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1))


def best_probabilities(probabilities: Floats, count: int = 5) -> Floats:
    """Return the `count` largest of each row, largest first, padded with zeros."""
    best = -np.sort(-probabilities, axis=1)[:, :count]
    return np.pad(best, [(0, 0), (0, count - best.shape[1])])
