"""How `auto` distrusts rows that may be of no known class: by their last state's distance from the predicted class.

Held-out rows seldom include such rows, so no regression can learn this. The distance is given a weight by rule, and
reaches fewer rows only where the held-out ones show that it does harm.
"""

import math

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.estimators.auto_graph import UnknownTerm
from spscore.estimators.auto_validation import MIN_ROWS, Validation
from spscore.estimators.probes import ClassCentres, fit_class_centres

FEWEST_CLASSES = 4
"""Fewer classes, as in NLI or sentiment, usually cover every text. A distance then shows only another domain."""
RIDGE = 0.3
USUAL_ERROR, MOST_WEIGHT = 0.1, 2.0
"""At this error rate, the distance has as much weight as the rest of the score. The more accurate a model is, the more
of its mistakes are on unknown classes, so the weight grows as one over the root of the error rate, up to this limit."""
STARTS = (0, 1, 2)
"""Distrust starts this many standard deviations above the mean distance: at the first that does no clear harm."""


def distrust_unknowns(validation: Validation, scores: Floats) -> UnknownTerm | None:
    """Return the term that lowers the log-odds `scores`, or None if there are no distances, or they always do harm."""
    heldout, fold = validation.heldout, validation.fold
    classes, correct = heldout.output.classes(heldout.dump), heldout.correct
    if classes is None or not heldout.dump.has("hidden") or heldout.logits.shape[1] < FEWEST_CLASSES:
        return None
    state, predicted, count = heldout.states[:, -1].astype(np.float64), heldout.predicted, heldout.logits.shape[1]

    def centres_of(rows: Bools) -> ClassCentres:
        return fit_class_centres(state[rows], predicted[rows], RIDGE, count)

    distances = np.full(len(fold), np.nan)
    for own in (fold == number for number in np.unique(fold)):
        if (correct & ~own).sum() >= MIN_ROWS:
            distances[own] = centres_of(correct & ~own).distances(state[own], predicted[own])
    usual = distances[is_usual := (classes >= 0) & ~np.isnan(distances)]
    if len(usual) < MIN_ROWS or not usual.std() > 0:
        return None
    error = max(1 - float(correct[classes >= 0].mean()), USUAL_ERROR / MOST_WEIGHT**2)
    weight = math.sqrt(USUAL_ERROR / error) * scores.std() / usual.std()
    for start in (float(usual.mean() + deviations * usual.std()) for deviations in STARTS):
        excess = (distances - start).clip(0)
        typical = float(excess[is_usual].mean())
        lowered = scores - weight * np.nan_to_num(excess, nan=typical)
        if not validation.ranks_clearly_worse(lowered, scores):
            return UnknownTerm(centres_of(correct), start, typical, weight, *_rescaling(lowered, scores, correct))
    return None


def _rescaling(lowered: Floats, scores: Floats, correct: Bools) -> tuple[float, float]:
    """Return an intercept and a slope that give the rows their accuracy, and the standard deviation of `scores`.

    A regression would do, but a few mistakes could turn its slope round.
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    slope, accuracy = scores.std() / max(lowered.std(), 1e-12), (correct.sum() + 0.5) / (len(correct) + 1)
    reach = np.abs(slope * lowered).max() + 30
    return brentq(lambda intercept: expit(intercept + slope * lowered).mean() - accuracy, -reach, reach), float(slope)
