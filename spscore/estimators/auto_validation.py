"""The cross-validation that decides which of its forms `auto` takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.estimators.logistic import Fit, fit_logistic, log_losses, out_of_fold
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups

GAIN_STANDARD_ERRORS = 1.0
LOSS_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Validation:
    heldout: Signals
    fold: Ints

    def out_of_fold(self, columns: Floats, fit: Fit = fit_logistic) -> Floats:
        """Return each row's log-odds from a regression on `columns` that did not see its fold."""
        return out_of_fold(columns, self.heldout.correct, self.fold, fit)

    def weakened(self, corrected: Floats, strengths: Floats) -> Floats:
        """Return the log-odds of rows that keep only a share of their correction to MaxProb."""
        return self._plain + strengths * (corrected - self._plain)

    def gains(self, corrected: Floats) -> tuple[bool, str]:
        """Return whether the `corrected` log-odds gain over MaxProb, and the reason.

        A gain is a lower AUC than MaxProb's, and a log loss clearly below that of a rescaled MaxProb.
        The AUC depends on a few confident mistakes, so it takes the log loss to tell a gain from noise.
        """
        before, after = self._auc(self.heldout.prediction_log_odds), self._auc(corrected)
        gains = after < before and self._is_better(corrected, self._plain, GAIN_STANDARD_ERRORS)
        reason = f"its cross-validated AUC is {after:.2f} against maxprob's {before:.2f}"
        return gains, f"{reason}, but its log loss is not clearly lower" if after < before and not gains else reason

    def clearly_loses(self, corrected: Floats) -> bool:
        """Return whether the `corrected` log-odds have a log loss far above that of a rescaled MaxProb."""
        return self._is_better(self._plain, corrected, LOSS_STANDARD_ERRORS)

    def predicts_correctness(self, feature: Floats) -> bool:
        """Return whether the feature is higher for right rows, and clearly beats a constant in log loss."""
        correct = self.heldout.correct
        constant, alone = (self.out_of_fold(column[:, None]) for column in (np.zeros_like(feature), feature))
        is_higher = bool(feature[correct].mean() > feature[~correct].mean())
        return is_higher and self._is_better(alone, constant, GAIN_STANDARD_ERRORS)

    @cached_property
    def _plain(self) -> Floats:
        """The log-odds from a rescaled MaxProb."""
        return self.out_of_fold(self.heldout.prediction_log_odds[:, None])

    def _auc(self, scores: Floats) -> float:
        return POINTS * float(Ranking.of(scores).curve(self.heldout.dump.losses("error")).auc("mean"))

    def _is_better(self, scores: Floats, others: Floats, standard_errors: float) -> bool:
        """Return whether the log loss of `scores` is more than `standard_errors` below that of `others`."""
        saved = log_losses(others, self.heldout.correct) - log_losses(scores, self.heldout.correct)
        noise = Groups(self.heldout.dump.array("group_hash")).standard_error(saved)
        return bool(saved.mean() > standard_errors * noise)
