"""Calib C (Kamath et al. 2020): a random forest's probability that the prediction is correct."""

from spscore.arrays import Floats
from spscore.estimators.forest import LEAF_ROWS, apply_forest, fit_classifier
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals


class CalibC(FittedEstimator):
    name = "calib_c"
    is_probability = True
    min_mistakes = LEAF_ROWS

    def features(self, signals: Signals) -> Floats:
        return signals.features

    def fit(self, heldout: Signals) -> bytes:
        return fit_classifier(self.features(heldout), heldout.correct)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return apply_forest(calibrator, self.features(signals))
