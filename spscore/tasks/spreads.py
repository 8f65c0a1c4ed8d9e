"""The spread: the standard deviation of a prediction's log-odds under dropout, to first order.

A runner gives the engine a gradient at each input's logits, and gets back a variance. Dropout is drawn independently
for each input, so the variances of a row's options or windows add up.
"""

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.engine.engine import Gradient, Outputs
from spscore.engine.sequences import real_places
from spscore.tasks.probabilities import LEAST_PROBABILITY, one_hot, softmax


def variances_of(outputs: Outputs) -> Floats:
    """Return each input's variance, from all the layers together."""
    assert outputs.variances is not None
    return np.asarray(outputs.variances.sum(axis=1))


def log_odds_gradient(logits: Floats32, chosen: Bools) -> Floats:
    """Return the gradient of the `chosen` candidates' log-odds. A logit of minus infinity is no candidate."""
    has_rivals = (np.isfinite(logits) & ~chosen).any(axis=1)
    gradient, logits, chosen = np.zeros(logits.shape), logits[has_rivals], chosen[has_rivals]
    gradient[has_rivals] = softmax(np.where(chosen, logits, -np.inf)) - softmax(np.where(chosen, -np.inf, logits))
    return gradient


def of_one_logit(column: int) -> Gradient:
    """Return the gradient that gives the variance of one of each input's logits."""
    return lambda rows, outputs: one_hot(np.full(len(rows), column), outputs.logits.shape[1]).astype(np.float64)


def spread_of_options(logits: Floats32, variances: Floats, counts: Ints, chosen: Ints) -> Floats:
    """Each option is one input with one logit. A row has `counts` options, and predicts the one numbered `chosen`."""
    real = real_places(counts)
    by_row = np.full(real.shape, -np.inf, np.float32)
    by_row[real] = logits
    gradient = log_odds_gradient(by_row, one_hot(chosen, real.shape[1]))[real]
    return np.sqrt(np.bincount(np.nonzero(real)[0], np.square(gradient) * variances))


def log_odds_per_logarithm(logarithm: Floats) -> Floats:
    """Return how fast log-odds rise with the logarithm of their probability, which is a product's sum of terms."""
    return np.asarray(1 / (LEAST_PROBABILITY - np.expm1(logarithm)))
