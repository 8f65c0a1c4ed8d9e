"""The cross-validation that decides which of its forms `auto` takes."""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.estimators.logistic import log_losses, out_of_fold
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups

GAIN_STANDARD_ERRORS = 1.0
LOSS_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Validation:
    heldout: Signals
    fold: Ints

    def regression_gains(self, columns: Floats, strength: Floats | float) -> tuple[bool, str]:
        """Return whether a regression on `columns` gains over MaxProb, and the reason.

        A gain is a lower AUC than MaxProb's, and a log loss clearly below that of a rescaled MaxProb.
        The AUC depends on a few confident mistakes, so it takes the log loss to tell a gain from noise.
        """
        plain, corrected = self._plain_and_corrected(columns, strength)
        before, after = self._auc(self.heldout.prediction_log_odds), self._auc(corrected)
        gains = after < before and self._is_better(corrected, plain, GAIN_STANDARD_ERRORS)
        reason = f"its cross-validated AUC is {after:.2f} against maxprob's {before:.2f}"
        return gains, f"{reason}, but its log loss is not clearly lower" if after < before and not gains else reason

    def clearly_loses(self, columns: Floats, strength: Floats) -> bool:
        """Return whether a regression on `columns` has a log loss far above that of a rescaled MaxProb."""
        return self._is_better(*self._plain_and_corrected(columns, strength), LOSS_STANDARD_ERRORS)

    def predicts_correctness(self, feature: Floats) -> bool:
        """Return whether the feature is higher for right rows, and clearly beats a constant in log loss."""
        correct = self.heldout.correct
        constant, alone = (self._out_of_fold(column[:, None]) for column in (np.zeros_like(feature), feature))
        is_higher = bool(feature[correct].mean() > feature[~correct].mean())
        return is_higher and self._is_better(alone, constant, GAIN_STANDARD_ERRORS)

    def _plain_and_corrected(self, columns: Floats, strength: Floats | float) -> tuple[Floats, Floats]:
        plain = self._out_of_fold(self.heldout.prediction_log_odds[:, None])
        return plain, plain + strength * (self._out_of_fold(columns) - plain)

    def _out_of_fold(self, columns: Floats) -> Floats:
        return out_of_fold(columns, self.heldout.correct, self.fold)

    def _auc(self, scores: Floats) -> float:
        return POINTS * float(Ranking.of(scores).curve(self.heldout.dump.losses("error")).auc("mean"))

    def _is_better(self, scores: Floats, others: Floats, standard_errors: float) -> bool:
        """Return whether the log loss of `scores` is more than `standard_errors` below that of `others`."""
        saved = log_losses(others, self.heldout.correct) - log_losses(scores, self.heldout.correct)
        noise = Groups(self.heldout.dump.array("group_hash")).standard_error(saved)
        return bool(saved.mean() > standard_errors * noise)
