"""From logits to probabilities and predictions, the same way for every task."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints

PREDICT = ("plain", "ensemble")
LEAST_PROBABILITY = 1e-12


def softmax(logits: Floats32 | Floats) -> Floats:
    """In float64: float32 rounds confident rows to one value, which makes ties that the model does not have."""
    logits = logits.astype(np.float64)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def class_probabilities(logits: Floats32, folded: Sequence[str] = ()) -> Floats:
    """The softmax, with the classes that `folded` gives one name added up, in order of first mention."""
    probabilities = softmax(logits)
    if not folded:
        return probabilities
    membership = np.array([[name == judged for judged in dict.fromkeys(folded)] for name in folded])
    return np.asarray(probabilities @ membership)


def predicted(logits: Floats32, ensemble: Floats32 | None = None, folded: Sequence[str] = ()) -> Ints:
    """Each row's most probable class: in the dropout-free pass, or on average over an `ensemble` of samples."""
    if ensemble is None:
        return np.asarray(class_probabilities(logits, folded).argmax(axis=-1))
    return np.asarray(class_probabilities(ensemble, folded).mean(axis=1).argmax(axis=-1))


def one_hot(columns: Ints, width: int) -> Bools:
    """A row whose column is -1 has none set."""
    return np.asarray(np.equal.outer(columns, np.arange(width)))


def log_odds(probabilities: Floats, chosen: Bools) -> Floats:
    """Of each row's `chosen` entries together. The rest are summed, since 1 − p has no digits left near 1."""
    inside, outside = (np.where(side, probabilities, 0).sum(axis=-1) + LEAST_PROBABILITY for side in (chosen, ~chosen))
    return np.asarray(np.log(inside / outside))


def entropy(probabilities: Floats) -> Floats:
    """In nats."""
    return np.asarray(-(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1))


def best_probabilities(probabilities: Floats, count: int = 5) -> Floats:
    """The `count` largest of each row, falling, filled out with zeros."""
    best = -np.sort(-probabilities, axis=1)[:, :count]
    return np.pad(best, [(0, 0), (0, count - best.shape[1])])
