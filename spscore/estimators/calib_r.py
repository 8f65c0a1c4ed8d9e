"""Calib R (Varshney et al. 2022): a random forest regressor on a target made from MaxProb."""

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.estimators.calib_c import CalibC
from spscore.estimators.forest import fit_regressor
from spscore.estimators.signals import Signals


def regression_target(max_prob: Floats, correct: Bools) -> Floats:
    """One half, plus half of MaxProb for a right prediction and minus half of it for a wrong one."""
    return 0.5 + np.where(correct, max_prob, -max_prob) / 2


class CalibR(CalibC):
    name = "calib_r"
    is_probability = False

    def fit(self, heldout: Signals) -> bytes:
        target = regression_target(heldout.prediction_probability, heldout.correct)
        return fit_regressor(self.features(heldout), target)
