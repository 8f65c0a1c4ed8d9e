"""p-norm logit normalisation (Cattelan and Silva 2024): the largest centred logit over the p-norm of them all."""

import numpy as np

from spscore.arrays import Floats, Floats32
from spscore.estimators.formulas import Choice, choice_in, formula, run_formula
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking

ORDERS = range(1, 11)

_CHOSEN = """(double[rows, choices] candidates) => (double[rows] confidence) {
    confidence = Gather<axis=1>(candidates, chosen)
}"""


class PNorm:
    name = "pnorm"

    def passes(self, samples: int) -> int:
        return 0

    def fit(self, heldout: Signals) -> bytes:
        """Chooses p, or MaxProb where no p has a lower AUC."""
        losses = heldout.dump.losses("error")
        aucs = [Ranking.of(candidate).curve(losses).auc("mean") for candidate in _candidates(heldout).T]
        # Two logits normalise to a constant, and rounding alone would tell the rows apart.
        if heldout.logits.shape[1] == 2:
            return formula(_CHOSEN, Choice("maxprob", "it does not apply to two classes"), chosen=np.array(0))
        best = int(np.argmin(aucs))
        reason = f"the best p has an AUC of {POINTS * min(aucs[1:]):.2f} against maxprob's {POINTS * aucs[0]:.2f}"
        return formula(_CHOSEN, Choice(f"p = {ORDERS[best - 1]}" if best else "maxprob", reason), chosen=np.array(best))

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return run_formula(calibrator, candidates=_candidates(signals))


def normalised_maximum(logits: Floats32 | Floats, order: int) -> Floats:
    """Minus infinity stands where a row has fewer candidates than others."""
    real, logits = np.isfinite(logits), logits.astype(np.float64)
    centred = np.where(real, logits - logits.mean(axis=1, where=real, keepdims=True), 0)
    return np.asarray(centred.max(axis=1) / np.maximum(np.linalg.norm(centred, order, axis=1), 1e-300))


def _candidates(signals: Signals) -> Floats:
    return np.column_stack([signals.prediction_probability, *(normalised_maximum(signals.logits, p) for p in ORDERS)])
