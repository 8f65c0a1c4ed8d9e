"""Temperature scaling (Guo et al. 2017): MaxProb after the logits are divided by one fitted number."""

import math

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.estimators.formulas import Choice, choice_in, formula, run_formula
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import LEAST_PROBABILITY, one_hot, softmax

LOWEST, HIGHEST = 0.05, 100

_SCALED = """(double[rows, classes] logits, double[rows, classes] chosen) => (double[rows] confidence) {
    scaled = Div(logits, temperature)
    probabilities = Softmax<axis=1>(scaled)
    of_chosen = Mul(probabilities, chosen)
    confidence = ReduceSum<keepdims=0>(of_chosen, last)
}"""


class Temperature(FittedEstimator):
    name = "temperature"
    is_probability = True

    def fit(self, heldout: Signals) -> bytes:
        """Choose the temperature that makes the held-out labels likeliest."""
        from scipy.optimize import minimize_scalar

        logits, possible = _logits(heldout), _possible_truths(heldout)

        def log_loss(log_temperature: float) -> float:
            likelihood = (softmax(logits / math.exp(log_temperature)) * possible).sum(axis=1)
            return float(-np.log(likelihood + LEAST_PROBABILITY).mean())

        temperature = math.exp(minimize_scalar(log_loss, bounds=np.log([LOWEST, HIGHEST])).x)
        choice = Choice("scaled logits", f"they are divided by {temperature:.3g}")
        return formula(_SCALED, choice, temperature=np.array(temperature), last=np.array([1]))

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return run_formula(calibrator, logits=_logits(signals), chosen=signals.is_predicted)


def _logits(signals: Signals) -> Floats:
    """Return the logits of the classes that the rows are judged by. A probability of 0 stays 0 at any temperature."""
    probabilities = signals.probabilities
    return np.log(probabilities, where=probabilities > 0, out=np.full_like(probabilities, -1e30))


def _possible_truths(heldout: Signals) -> Bools:
    """Mark each row's true class. Where that is not known, a wrong prediction leaves all the other candidates."""
    possible = heldout.is_predicted == heldout.correct[:, None]
    if (classes := heldout.task.classes(heldout.dump)) is None:
        return np.asarray(possible)
    return np.where(classes[:, None] >= 0, one_hot(classes, possible.shape[1]), possible)
