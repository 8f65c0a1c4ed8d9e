import numpy as np
from scipy.special import softmax


class Temperature:
    def fit(self, signals, correct):  # optional
        def brier(t):
            return np.mean((softmax(signals.logits / t, axis=1).max(axis=1) - correct) ** 2)

        self.t = min(np.geomspace(0.25, 8, 50), key=brier)

    def confidence(self, signals):  # one number a row; higher is surer
        return softmax(signals.logits / self.t, axis=1).max(axis=1)
