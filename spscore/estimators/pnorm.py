"""p-norm logit normalisation (Cattelan and Silva 2024): the largest centred logit over the p-norm of them all."""

import numpy as np

from spscore.arrays import Floats, Floats32
from spscore.estimators.formulas import MAXPROB_FORM, Choice, choice_in, formula, run_formula
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking
from spscore.tasks.probabilities import LEAST_PROBABILITY, floored_log

ORDERS = range(1, 11)

_CHOSEN = """(double[rows, choices] candidates) => (double[rows] confidence) {
    confidence = Gather<axis=1>(candidates, chosen)
}"""


class PNorm(FittedEstimator):
    name = "pnorm"

    def fit(self, heldout: Signals) -> bytes:
        """Choose p, or MaxProb if no p has a lower AUC."""
        # Two logits normalise to a constant, and rounding alone would tell the rows apart.
        if _logits(heldout).shape[1] == 2:
            return formula(_CHOSEN, Choice(MAXPROB_FORM, "it does not apply to two classes"), chosen=np.array(0))
        losses = heldout.dump.losses("error")
        aucs = [Ranking.of(candidate).curve(losses).auc("mean") for candidate in _candidates(heldout).T]
        best = int(np.argmin(aucs))
        reason = f"the best p has an AUC of {POINTS * min(aucs[1:]):.2f} against maxprob's {POINTS * aucs[0]:.2f}"
        return formula(
            _CHOSEN, Choice(f"p = {ORDERS[best - 1]}" if best else MAXPROB_FORM, reason), chosen=np.array(best)
        )

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def refit(self, heldout: Signals, calibrator: bytes) -> bytes:
        """Its form is all that it fits."""
        return calibrator

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return run_formula(calibrator, candidates=_candidates(signals))


def normalised_maximum(logits: Floats32 | Floats, order: int) -> Floats:
    """In `logits`, NaN pads a row with fewer candidates, and minus infinity is a probability of 0."""
    floor = np.nanmax(logits, axis=1, keepdims=True) + np.log(LEAST_PROBABILITY)
    finite = np.where(np.isneginf(logits), floor, logits.astype(np.float64))
    centred = np.nan_to_num(finite - np.nanmean(finite, axis=1, keepdims=True))
    normalised = centred.max(axis=1) / np.maximum(np.linalg.norm(centred, order, axis=1), 1e-300)
    # With p = 1, every row with one logit above its mean is at one half, and rounding errors must not rank them.
    return np.asarray(normalised.round(12))


def _logits(signals: Signals) -> Floats:
    return floored_log(signals.factors.probabilities) if signals.is_product else signals.dump.padded("logits", np.nan)


def _candidates(signals: Signals) -> Floats:
    """A prediction that is made of several choices takes the least of their values."""
    logits, least = _logits(signals), signals.factors.least
    return np.column_stack([signals.prediction_probability, *(least(normalised_maximum(logits, p)) for p in ORDERS)])
