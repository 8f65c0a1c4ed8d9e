"""A logistic regression of correctness, with a ridge penalty on every feature but the first."""

from collections.abc import Callable

import numpy as np

from spscore.arrays import Bools, Floats, Ints

PENALTY = 10.0
LIGHT_PENALTY = 1e-2
"""The penalty on the intercept and on the first feature, which only keeps them finite."""

Fit = Callable[[Floats, Bools], tuple[float, Floats]]
"""Takes the columns and the outcomes, and returns an intercept and slopes."""


def fit_logistic(columns: Floats, correct: Bools) -> tuple[float, Floats]:
    """Return the intercept and the slopes."""
    from sklearn.linear_model import LogisticRegression

    # scikit-learn has one penalty for all weights. Dividing a column by √p makes the penalty on its weight p.
    scales = np.sqrt([LIGHT_PENALTY, LIGHT_PENALTY, *[PENALTY] * (columns.shape[1] - 1)])
    design = np.column_stack([np.ones(len(columns)), columns]) / scales
    # It also refuses rows with only one outcome, as a fold's can be. Two rows of zeros add both, and move no weight.
    design, outcomes = np.vstack([design, np.zeros((2, len(scales)))]), np.append(correct, [False, True])
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-10).fit(design, outcomes)
    weights = model.coef_[0] / scales
    return float(weights[0]), weights[1:]


def out_of_fold(columns: Floats, correct: Bools, fold: Ints, fit: Fit) -> Floats:
    """Return each row's log-odds of being right, from a regression that did not see its fold."""
    scores = np.empty(len(fold))
    for number in np.unique(fold):
        intercept, slopes = fit(columns[fold != number], correct[fold != number])
        scores[fold == number] = intercept + columns[fold == number] @ slopes
    return scores


def log_losses(scores: Floats, correct: Bools) -> Floats:
    return np.asarray(np.logaddexp(0, np.where(correct, -scores, scores)))
