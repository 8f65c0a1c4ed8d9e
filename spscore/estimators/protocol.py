"""The base classes of estimators. Each declares what it needs, and is a pure function of those signals."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from spscore.arrays import Floats, Ints
from spscore.estimators.formulas import Choice
from spscore.estimators.signals import Signals
from spscore.store.conditions import Conditions

ALL_PASSES = sys.maxsize
"""As `max_passes`: as many dropout passes as the run's `--samples`."""


@dataclass(frozen=True)
class TextClassifier:
    """A second model that an estimator needs. It is fine-tuned on the held-out rows, and runs beside the model."""

    classes: tuple[str, ...]
    inputs: Callable[[Signals], list[tuple[str, ...]]]
    """Returns the one or two texts that it reads for each row."""
    targets: Callable[[Signals], Ints]
    """Returns each held-out row's position in `classes`."""
    column: str
    """The dump's column that its logits are recorded in."""


class BaseEstimator:
    """What an estimator declares. The rest of spscore reads these attributes, and never tests a name or a class."""

    name: str
    max_passes = 0
    """The number of dropout passes that it reads, unless `--samples` is lower."""
    max_sampled_answers = 0
    """The number of sampled answers that it reads where answers are generated, unless `--samples` is lower."""
    needs_states = False
    optional_states = False
    """Whether it reads hidden states where there are any, and does without them elsewhere."""
    needs_spread = False
    """Whether it reads each row's spread, which takes a backward pass."""
    optional_spread = False
    """Whether it is fitted with the spread where the run has it, and without it elsewhere."""
    needs_texts = False
    needs_heldout = False
    """Whether it learns from labelled held-out rows."""
    needs_other_dumps = False
    """Whether it reads other models' dumps of the same rows, which only `eval` and `report` have."""
    second_model: TextClassifier | None = None
    min_mistakes = 0
    """A fit on fewer mistakes than this, or on fewer than ten times as many rows, gives a warning."""
    averages_passes = False
    """Whether it is the mean over dropout passes, so that a study may let those passes predict too."""
    is_probability = False
    """Whether its confidence claims to be the chance that the prediction is right, so that ECE applies."""
    is_custom = False
    """Whether it is the user's code, which is neither stored in a bundle nor sent to workers."""

    @property
    def reads_states(self) -> bool:
        return self.needs_states or self.optional_states

    @property
    def reads_texts(self) -> bool:
        return self.needs_texts or self.second_model is not None

    def passes(self, samples: int) -> int:
        """Return the number of dropout passes that it needs in a run with this `--samples`."""
        return min(samples, self.max_passes)

    def sampled_answers(self, samples: int) -> int:
        return min(samples, self.max_sampled_answers)

    def conditions(self, run: Conditions) -> Conditions:
        """Return the run settings that affect this estimator's output."""
        return run.for_method(self.passes(run.samples or 0) + self.sampled_answers(run.samples or 0) > 0)


class DirectEstimator(BaseEstimator, ABC):
    @abstractmethod
    def confidence(self, signals: Signals) -> Floats:
        """Return one number per row, where higher is more confident. Rows may arrive in blocks."""


class FittedEstimator(BaseEstimator, ABC):
    needs_heldout = True

    @abstractmethod
    def fit(self, heldout: Signals) -> bytes:
        """Return a calibrator, as an ONNX graph. Every held-out row is labelled."""

    @abstractmethod
    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        """Return one number per row, where higher is more confident. Rows may arrive in blocks."""

    def choice(self, calibrator: bytes) -> Choice | None:
        """Return the form that the fit chose, if it chooses between forms with different scales."""
        return None

    def reads_spread(self, calibrator: bytes) -> bool:
        """Return whether a calibrator was fitted with the spread, so that every run of it needs a backward pass."""
        return False

    def refit(self, heldout: Signals, calibrator: bytes) -> bytes:
        """Return a calibrator for other rows that has the form of `calibrator`, and so its scale."""
        return self.fit(heldout)


Estimator = DirectEstimator | FittedEstimator


def fitted_among(estimators: Iterable[Estimator]) -> list[FittedEstimator]:
    """Return the estimators that are fitted in seconds, without training a second model."""
    return [estimator for estimator in estimators if isinstance(estimator, FittedEstimator)]
