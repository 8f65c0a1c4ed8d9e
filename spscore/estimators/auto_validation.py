"""The logistic regression of `auto`, and the cross-validation that decides which of its forms it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.estimators.formulas import LINEAR_FORM, MAXPROB_FORM
from spscore.estimators.mcd_linear import standardised_log_odds
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import compare
from spscore.store.dump import SPREAD

MIN_ROWS = 10
"""The fewest right rows, and the fewest wrong ones, that a regression is fitted on."""
PENALTY = 10.0
LIGHT_PENALTY = 1e-2
"""The penalty on the intercept and on the first feature, which only keeps them finite."""

Fit = Callable[[Floats, Bools], tuple[float, Floats]]
"""Takes the columns and the outcomes, and returns an intercept and slopes."""

GAIN_STANDARD_ERRORS = 1.0
LOSS_STANDARD_ERRORS = 2.0
TOLERATED_RISE = 0.1
"""In points of AUC, what a guard against rows that are not held out may always cost on those that are."""


def first_feature(signals: Signals) -> Floats:
    """Return what `auto` corrects: MaxProb's log-odds, or `mcd_linear`'s confidence if the rows have their spread."""
    return standardised_log_odds(signals) if signals.dump.has_recorded(SPREAD) else signals.prediction_log_odds


def uncorrected_form(signals: Signals) -> str:
    return LINEAR_FORM if signals.dump.has_recorded(SPREAD) else MAXPROB_FORM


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


@dataclass(frozen=True)
class Validation:
    heldout: Signals
    fold: Ints

    def out_of_fold(self, columns: Floats, fit: Fit = fit_logistic) -> Floats:
        """Return each row's log-odds from a regression on `columns` that did not see its fold."""
        return out_of_fold(columns, self.heldout.correct, self.fold, fit)

    def weakened(self, corrected: Floats, strengths: Floats) -> Floats:
        """Return the log-odds of rows that keep only a share of their correction to the first feature."""
        return self._plain + strengths * (corrected - self._plain)

    def gains(self, corrected: Floats) -> tuple[bool, str]:
        """Return whether the `corrected` log-odds gain over the first feature, and the reason.

        A gain is a lower AUC, and a log loss clearly below the one that rescaling alone gives.
        The AUC depends on a few confident mistakes, so it takes the log loss to tell a gain from noise.
        """
        before, after = self._auc(first_feature(self.heldout)), self._auc(corrected)
        gains = after < before and self._is_better(corrected, self._plain, GAIN_STANDARD_ERRORS)
        reason = f"its cross-validated AUC is {after:.2f} against {uncorrected_form(self.heldout)}'s {before:.2f}"
        return gains, f"{reason}, but its log loss is not clearly lower" if after < before and not gains else reason

    def clearly_loses(self, corrected: Floats) -> bool:
        """Return whether the `corrected` log-odds have a log loss far above that of the first feature, rescaled."""
        return self._is_better(self._plain, corrected, LOSS_STANDARD_ERRORS)

    def ranks_clearly_worse(self, scores: Floats, others: Floats) -> bool:
        """Return whether the AUC of `scores` is above that of `others` by more than noise and `TOLERATED_RISE`."""
        losses, groups = self.heldout.dump.losses("error"), Groups(self.heldout.dump.array("group_hash"))
        change = compare((others, losses), (scores, losses), groups).auc
        return change.rise > max(TOLERATED_RISE, LOSS_STANDARD_ERRORS * change.se)

    def predicts_correctness(self, feature: Floats) -> bool:
        """Return whether the feature is higher for right rows, and clearly beats a constant in log loss."""
        correct = self.heldout.correct
        constant, alone = (self.out_of_fold(column[:, None]) for column in (np.zeros_like(feature), feature))
        is_higher = bool(feature[correct].mean() > feature[~correct].mean())
        return is_higher and self._is_better(alone, constant, GAIN_STANDARD_ERRORS)

    @cached_property
    def _plain(self) -> Floats:
        """The log-odds from the first feature, rescaled."""
        return self.out_of_fold(first_feature(self.heldout)[:, None])

    def _auc(self, scores: Floats) -> float:
        return POINTS * float(Ranking.of(scores).curve(self.heldout.dump.losses("error")).auc("mean"))

    def _is_better(self, scores: Floats, others: Floats, standard_errors: float) -> bool:
        """Return whether the log loss of `scores` is more than `standard_errors` below that of `others`."""
        saved = log_losses(others, self.heldout.correct) - log_losses(scores, self.heldout.correct)
        noise = Groups(self.heldout.dump.array("group_hash")).standard_error(saved)
        return bool(saved.mean() > standard_errors * noise)
