"""Calib C with the dropout mean and variance as further features (Varshney et al. 2022, appendix F)."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.calib_c import CalibC
from spscore.estimators.protocol import ALL_PASSES
from spscore.estimators.signals import Signals


class CalibMcd(CalibC):
    name = "calib_mcd"
    max_passes = ALL_PASSES

    def features(self, signals: Signals) -> Floats:
        sampled = signals.sampled_probability(signals.samples)
        return np.column_stack([signals.features, sampled.mean(axis=1), sampled.var(axis=1)])
