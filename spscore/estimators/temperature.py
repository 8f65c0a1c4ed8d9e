"""Temperature scaling (Guo et al. 2017): MaxProb after the logits are divided by one fitted number."""

import math
from dataclasses import replace

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.formulas import Choice, choice_in, formula, run_formula
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals
from spscore.tasks.probabilities import LEAST_PROBABILITY, Factors, floored_log, softmax, stored_product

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

        factors, correct, classes = heldout.factors, heldout.correct, heldout.output.classes(heldout.dump)
        logits = _logits(factors)

        def log_loss(log_temperature: float) -> float:
            scaled = replace(factors, probabilities=softmax(logits / math.exp(log_temperature)))
            # Where the true class is not known, a wrong prediction leaves all the other candidates.
            likelihood = np.where(correct, np.exp(scaled.log_product), -np.expm1(scaled.log_product))
            if classes is not None:
                likelihood = np.where(classes >= 0, replace(scaled, chosen=classes).of_chosen, likelihood)
            return float(-np.log(likelihood + LEAST_PROBABILITY).mean())

        temperature = math.exp(minimize_scalar(log_loss, bounds=np.log([LOWEST, HIGHEST])).x)
        choice = Choice("scaled logits", f"they are divided by {temperature:.3g}")
        return formula(_SCALED, choice, temperature=np.array(temperature), last=np.array([1]))

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        factors = signals.factors
        of_chosen = run_formula(calibrator, logits=_logits(factors), chosen=factors.is_chosen)
        return stored_product(factors.summed(floored_log(of_chosen)))


def _logits(factors: Factors) -> Floats:
    """Return the logits of the classes that the rows are judged by. A probability of 0 stays 0 at any temperature."""
    probabilities = factors.probabilities
    return np.log(probabilities, where=probabilities > 0, out=np.full_like(probabilities, -1e30))
