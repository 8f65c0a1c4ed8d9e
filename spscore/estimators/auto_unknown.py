"""How `auto` distrusts rows that may be of no known class: by their last state's distance from the predicted class.

Held-out rows seldom include such rows, so no regression can learn this. The distance is given a weight by rule, and is
left out only where the held-out rows show that it does harm.
"""

import math
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.estimators.auto_graph import UnknownTerm
from spscore.estimators.auto_validation import MIN_ROWS, fit_logistic
from spscore.estimators.probes import ClassCentres, fit_class_centres
from spscore.estimators.signals import Signals

FEWEST_CLASSES = 4
"""Fewer classes, as in NLI or sentiment, usually cover every text. A distance then shows only another domain."""
RIDGE = 0.3
USUAL_ERROR, MOST_WEIGHT = 0.1, 2.0
"""At this error rate, the distance has as much weight as the rest of the score. The more accurate a model is, the more
of its mistakes are on unknown classes, so the weight grows as one over the root of the error rate, up to this limit."""


@dataclass(frozen=True)
class Unknowns:
    term: UnknownTerm
    scores: Floats
    """The held-out rows' log-odds with the term, from centres that did not see their fold."""


def distrust_unknowns(heldout: Signals, fold: Ints, scores: Floats) -> Unknowns | None:
    """Lower the held-out rows' log-odds `scores` by their distances. Return None where there are none to measure."""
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
    usual = distances[(classes >= 0) & ~np.isnan(distances)]
    if len(usual) < MIN_ROWS or not usual.std() > 0:
        return None
    error = max(1 - float(correct[classes >= 0].mean()), USUAL_ERROR / MOST_WEIGHT**2)
    weight = math.sqrt(USUAL_ERROR / error) * scores.std() / usual.std()
    lowered = scores - weight * np.nan_to_num(distances - usual.mean()).clip(0)
    # The last step only makes the log-odds those of being right again. A few mistakes could turn its slope round.
    intercept, (slope,) = fit_logistic(lowered[:, None], correct) if (~correct).sum() >= MIN_ROWS else (0.0, [1.0])
    if not slope > 0:
        return None
    term = UnknownTerm(centres_of(correct), float(usual.mean()), weight, intercept, slope)
    return Unknowns(term, intercept + slope * lowered)
