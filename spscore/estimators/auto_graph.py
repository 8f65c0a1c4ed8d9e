"""What `auto` has fitted, and the ONNX graph that stores it.

An input's name says how it is computed, so a stored graph keeps its results. A feature that changes gets a new name.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Floats
from spscore.estimators.formulas import Choice, formula
from spscore.estimators.probes import Probes
from spscore.estimators.subspaces import LEAST_SQUARE, Subspaces
from spscore.tasks.probabilities import LEAST_PROBABILITY

LEAST_STRENGTH = 0.3
"""The share of the correction that a row keeps however far it is from the held-out rows."""

_MAXPROB = "(double[rows] maxprob) => (double[rows] confidence) { confidence = Identity(maxprob) }"
_PROBES = """
    first = Constant<value_ints=[0]>()
    last = Constant<value_ints=[2]>()
    by_state = Transpose<perm=[1, 0, 2]>(states)
    products = MatMul(by_state, weights)
    logits = Add(products, biases)
    probabilities = Softmax<axis=-1>(logits)
    others = Sub(one, predicted)
    inside = Mul(probabilities, predicted)
    outside = Mul(probabilities, others)
    for_it = ReduceSum<keepdims=0>(inside, last)
    against_it = ReduceSum<keepdims=0>(outside, last)
    floored_for = Add(for_it, least)
    floored_against = Add(against_it, least)
    ratios = Div(floored_for, floored_against)
    log_odds = Log(ratios)
    support = ReduceMean<keepdims=0>(log_odds, first)
    from_probes = Mul(support, support_slope)
    with_probes = Add(linear, from_probes)
"""
_DISTANCES = """
    centred = Sub(by_state, centres)
    standard = Div(centred, scales)
    projected = MatMul(standard, directions)
    whole_square = ReduceSumSquare<keepdims=0>(standard, last)
    projected_square = ReduceSumSquare<keepdims=0>(projected, last)
    square = Sub(whole_square, projected_square)
    floored_square = Max(square, least_square)
    distances = Log(floored_square)
    last_state = Constant<value_int=-1>()
    last_distance = Gather(distances, last_state)
    from_distance = Mul(last_distance, distance_slope)
    corrected = Add(with_probes, from_distance)

    mean_distance = ReduceMean<keepdims=0>(distances, first)
    beyond = Sub(mean_distance, near)
    lost = Mul(beyond, fall)
    unclipped = Sub(one, lost)
    strength = Clip(unclipped, least_strength, one)

    first_column = Constant<value_int=0>()
    maxprob_log_odds = Gather<axis=1>({features}, first_column)
    rescaled = Mul(maxprob_log_odds, plain_slope)
    plain = Add(rescaled, plain_intercept)
    correction = Sub(corrected, plain)
    kept = Mul(strength, correction)
    weakened = Add(plain, kept)
"""
_CONFIDENCE = """
    against = Neg({score})
    odds = Exp(against)
    total = Add(one, odds)
    confidence = Div(one, total)
"""


@dataclass(frozen=True)
class Strength:
    """The share of the correction that a row gets: all of it up to the distance `near`, and the least from `far`."""

    near: float
    far: float

    def at(self, distances: Floats) -> Floats:
        return np.asarray(np.interp(distances, [self.near, self.far], [1, LEAST_STRENGTH]))


def maxprob_graph(reason: str) -> bytes:
    return formula(_MAXPROB, Choice("maxprob", reason))


@dataclass
class RegressionGraph:
    """A logistic regression's graph, to which the terms that read hidden states are added in turn."""

    features: str
    """The name of the input whose first column is MaxProb's log-odds."""
    intercept: float
    slopes: Floats
    _inputs: list[str] = field(default_factory=list)
    _nodes: list[str] = field(default_factory=list)
    _constants: dict[str, NDArray[Any] | float] = field(default_factory=dict)
    _score: str = "linear"

    def add_probes(self, probes: Probes, slope: float, of_classes: bool) -> None:
        """Add the probes' support. Probes that are not `of_classes` predict whether the model is right."""
        self._inputs.append("double[rows, vectors, size] states")
        if of_classes:
            self._inputs.append("double[rows, classes] predicted")
        else:
            self._constants["predicted"] = np.array([0.0, 1.0])
        self._constants |= {"weights": probes.weights, "biases": probes.biases}
        self._constants |= {"support_slope": slope, "least": LEAST_PROBABILITY}
        self._nodes.append(_PROBES)
        self._score = "with_probes"

    def add_distances(self, subspaces: Subspaces, slope: float, strength: Strength, plain: tuple[float, float]) -> None:
        """Add the last state's distance, and move far rows towards the `plain` intercept and slope. Follows probes."""
        self._constants |= {"centres": subspaces.centres, "scales": subspaces.scales}
        self._constants |= {"directions": subspaces.directions, "least_square": LEAST_SQUARE, "distance_slope": slope}
        self._constants |= {"near": strength.near, "fall": (1 - LEAST_STRENGTH) / (strength.far - strength.near)}
        self._constants |= {"least_strength": LEAST_STRENGTH, "plain_intercept": plain[0], "plain_slope": plain[1]}
        self._nodes.append(_DISTANCES.format(features=self.features))
        self._score = "weakened"

    def stored(self, choice: Choice) -> bytes:
        inputs = ", ".join([f"double[rows, width] {self.features}", *self._inputs])
        linear = f"from_features = MatMul({self.features}, slopes)\nlinear = Add(from_features, intercept)"
        nodes = "\n".join([linear, *self._nodes, _CONFIDENCE.format(score=self._score)])
        constants = self._constants | {"intercept": self.intercept, "slopes": self.slopes, "one": 1.0}
        arrays = {name: np.asarray(value, np.float64) for name, value in constants.items()}
        return formula(f"({inputs}) => (double[rows] confidence) {{ {nodes} }}", choice, **arrays)
