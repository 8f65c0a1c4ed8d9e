"""Mahalanobis distance (Lee et al. 2018) of the last hidden state from the nearest class, as 1 / (1 + d²/width)."""

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.formulas import formula, run_formula
from spscore.estimators.probes import fit_class_centres
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals

RIDGE = 1e-3
"""A share of the mean variance. A layer norm's outputs lie in a plane, so their covariance has no inverse."""

_DISTANCE = """(double[rows, width] state) => (double[rows] confidence) {
    last = Constant<value_ints=[1]>()
    moved = Sub(state, origin)
    whitened = MatMul(moved, whitening)
    own = ReduceSumSquare(whitened, last)
    across = MatMul(whitened, centres)
    twice = Add(across, across)
    theirs = Sub(squares, twice)
    distances = Add(own, theirs)
    nearest = ReduceMin<keepdims=0>(distances, last)
    distance = Abs(nearest)
    total = Add(size, distance)
    confidence = Div(size, total)
}"""


class Mahalanobis(FittedEstimator):
    name = "mahalanobis"
    needs_states = True
    min_mistakes = 20

    def fit(self, heldout: Signals) -> bytes:
        """Fit one Gaussian per true class with a shared covariance, or a single one if the task has no classes."""
        state, classes = heldout.states[:, -1].astype(np.float64), heldout.output.clusters(heldout.dump)
        if classes is None or classes.max() < 0:
            classes = np.zeros(len(state), np.int64)
        state, origin = state[classes >= 0], state.mean(axis=0)
        fitted = fit_class_centres(state, classes[classes >= 0], RIDGE, classes.max() + 1)
        whitening = fitted.whitening
        centres = ((fitted.means[fitted.present] - origin) @ whitening).T
        size = np.array(float(len(origin)))
        squares = (centres**2).sum(axis=0)
        return formula(_DISTANCE, origin=origin, whitening=whitening, centres=centres, squares=squares, size=size)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return run_formula(calibrator, state=signals.states[:, -1])
