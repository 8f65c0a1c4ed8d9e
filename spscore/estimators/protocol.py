"""An estimator declares the signals that it needs, and is a pure function of them."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from spscore.arrays import Floats
from spscore.estimators.formulas import Choice
from spscore.estimators.signals import Signals
from spscore.store.conditions import Conditions


class _Method(Protocol):
    @property
    def name(self) -> str: ...

    def passes(self, samples: int) -> int:
        """The dropout passes that it needs, given the run's --samples."""


class DirectEstimator(_Method, Protocol):
    def confidence(self, signals: Signals) -> Floats: ...


@runtime_checkable
class FittedEstimator(_Method, Protocol):
    def fit(self, heldout: Signals) -> bytes:
        """A calibrator, as an ONNX graph. Every held-out row is labelled."""

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats: ...


@runtime_checkable
class StateReader(_Method, Protocol):
    """A method that reads hidden states."""

    needs_states: bool
    """False for one that can do without them."""


@runtime_checkable
class Chooser(Protocol):
    def choice(self, calibrator: bytes) -> Choice: ...


Estimator = DirectEstimator | FittedEstimator


def state_readers(estimators: Iterable[Estimator]) -> list[StateReader]:
    return [estimator for estimator in estimators if isinstance(estimator, StateReader)]


def conditions_for(estimator: Estimator, run: Conditions) -> Conditions:
    """Those of a run's conditions that bear on the estimator."""
    return run.for_method(estimator.passes(run.samples or 0) > 0)
