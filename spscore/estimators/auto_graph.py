"""What `auto` has fitted, and the ONNX graph that stores it.

An input's name says how it is computed, so a stored graph keeps its results. A feature that changes gets a new name,
and the calibrator's record a new format version.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats
from spscore.estimators.formulas import MAXPROB_FORM, Choice, formula
from spscore.estimators.probes import LEAST_SQUARE, ClassCentres, Probes, Subspaces
from spscore.tasks.probabilities import LEAST_PROBABILITY

_MAXPROB = "(double[rows] maxprob) => (double[rows] confidence) { confidence = Identity(maxprob) }"
_LINEAR = """
    from_features = MatMul({features}, slopes)
    linear = Add(from_features, intercept)
"""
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
    centred_distance = Sub(last_distance, distance_centre)
    from_distance = Mul(centred_distance, distance_slope)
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
_UNKNOWN = """
    top = Constant<value_int=-1>()
    across = Constant<value_ints=[1]>()
    top_state = Gather<axis=1>(states, top)
    class_centre = MatMul(chosen, class_centres)
    from_centre = Sub(top_state, class_centre)
    whitened = MatMul(from_centre, whitening)
    class_square = ReduceSumSquare<keepdims=0>(whitened, across)
    floored_class_square = Max(class_square, least_square)
    class_distance = Log(floored_class_square)
    past_usual = Sub(class_distance, usual_distance)
    excess = Relu(past_usual)
    class_weight = MatMul(chosen, class_weights)
    measured = Mul(excess, class_weight)
    assumed = MatMul(chosen, class_distrust)
    distrust = Add(measured, assumed)
    lowered = Sub({score}, distrust)
    stretched = Mul(lowered, last_slope)
    with_unknown = Add(stretched, last_intercept)
"""
_STATES = "double[rows, vectors, size] states"
_CONFIDENCE = """
    against = Neg({score})
    odds = Exp(against)
    total = Add(one, odds)
    confidence = Div(one, total)
"""


@dataclass(frozen=True)
class Strength:
    """The share of the correction that a row gets: all of it up to the distance `near`, and `least` from `far`."""

    near: float
    far: float
    least: float

    def at(self, distances: Floats) -> Floats:
        return np.asarray(np.interp(distances, [self.near, self.far], [1, self.least]))


@dataclass(frozen=True)
class ProbeTerm:
    probes: Probes
    slope: float
    of_classes: bool
    """Whether the probes predict the true class, and not whether the model is right."""


@dataclass(frozen=True)
class DistanceTerm:
    """The last state's distance as a feature, and the regression on MaxProb alone that far rows are moved towards."""

    subspaces: Subspaces
    centre: float
    slope: float
    strength: Strength
    plain_intercept: float
    plain_slope: float


@dataclass(frozen=True)
class UnknownTerm:
    """The log-odds fall by `weight` times the distance past `usual`, and are then rescaled."""

    centres: ClassCentres
    usual: float
    typical_excess: float
    """How far past `usual` a row is taken to be, if its class had no rows and so has no centre."""
    weight: float
    intercept: float
    slope: float


@dataclass(frozen=True)
class LogOdds:
    """The part of a graph that ends with the log-odds of being right, in the value named `score`."""

    inputs: Sequence[str]
    nodes: str
    constants: Mapping[str, Floats | float]
    score: str

    def with_unknowns(self, term: UnknownTerm) -> "LogOdds":
        constants: dict[str, Floats | float] = {
            "class_centres": term.centres.means,
            "whitening": term.centres.whitening,
            "class_distrust": np.where(term.centres.present, 0.0, term.weight * term.typical_excess),
            "class_weights": np.where(term.centres.present, term.weight, 0.0),
            "least_square": LEAST_SQUARE,
            "usual_distance": term.usual,
            "last_slope": term.slope,
            "last_intercept": term.intercept,
        }
        inputs = list(dict.fromkeys([*self.inputs, _STATES, "double[rows, labels] chosen"]))
        nodes = self.nodes + _UNKNOWN.format(score=self.score)
        return LogOdds(inputs, nodes, {**self.constants, **constants}, "with_unknown")

    def graph(self, choice: Choice) -> bytes:
        body = self.nodes + _CONFIDENCE.format(score=self.score)
        arrays = {name: np.asarray(value, np.float64) for name, value in self.constants.items()}
        return formula(f"({', '.join(self.inputs)}) => (double[rows] confidence) {{ {body} }}", choice, **arrays)


def maxprob_graph(reason: str) -> bytes:
    return formula(_MAXPROB, Choice(MAXPROB_FORM, reason))


def regression(
    features: str,
    intercept: float,
    slopes: Floats,
    probes: ProbeTerm | None,
    distances: DistanceTerm | None,
) -> LogOdds:
    """`features` names the input whose first column is what is corrected. Distances are used only beside probes."""
    inputs, nodes, score = [f"double[rows, width] {features}"], _LINEAR, "linear"
    constants: dict[str, Floats | float] = {"intercept": intercept, "slopes": slopes, "one": 1.0}
    if probes:
        inputs.append(_STATES)
        if probes.of_classes:
            inputs.append("double[rows, classes] predicted")
        else:
            constants["predicted"] = np.array([0.0, 1.0])
        constants |= {"weights": probes.probes.weights, "biases": probes.probes.biases}
        constants |= {"support_slope": probes.slope, "least": LEAST_PROBABILITY}
        nodes, score = nodes + _PROBES, "with_probes"
    if probes and distances:
        constants |= _distance_constants(distances)
        nodes, score = nodes + _DISTANCES, "weakened"
    return LogOdds(inputs, nodes.format(features=features), constants, score)


def _distance_constants(term: DistanceTerm) -> dict[str, Floats | float]:
    return {
        "centres": term.subspaces.centres,
        "scales": term.subspaces.scales,
        "directions": term.subspaces.directions,
        "least_square": LEAST_SQUARE,
        "distance_centre": term.centre,
        "distance_slope": term.slope,
        "near": term.strength.near,
        "fall": (1 - term.strength.least) / (term.strength.far - term.strength.near),
        "least_strength": term.strength.least,
        "plain_intercept": term.plain_intercept,
        "plain_slope": term.plain_slope,
    }
