"""What a method costs."""

from dataclasses import dataclass

from spscore.estimators.calib_t import CalibT
from spscore.estimators.ensemble import Ensemble
from spscore.estimators.protocol import Estimator, FittedEstimator


@dataclass(frozen=True)
class Cost:
    passes: int
    """Of the model, for each row."""
    heldout: bool = False
    second_model: bool = False
    each_model: bool = False

    @property
    def in_words(self) -> str:
        passes = "one pass" if self.passes == 1 else f"{self.passes} passes"
        further = ", one of a second model" * self.second_model + ", and labelled held-out rows" * self.heldout
        return f"{passes} of {'each' if self.each_model else 'the'} model a row{further}"

    @property
    def in_brief(self) -> str:
        passes = "1 pass" if self.passes == 1 else f"{self.passes} passes"
        return passes + ", second model" * self.second_model + ", held-out rows" * self.heldout


def cost_of(estimator: Estimator, samples: int) -> Cost:
    if isinstance(estimator, Ensemble):
        return Cost(1, each_model=True)
    reads_text = isinstance(estimator, CalibT)
    return Cost(1 + estimator.passes(samples), reads_text or isinstance(estimator, FittedEstimator), reads_text)
