"""Small fitted formulas, stored and run as ONNX graphs, in float64."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Floats
from spscore.engine.sessions import open_session

MAXPROB_FORM = "maxprob"
"""The form of a fit that found nothing better than MaxProb."""
LINEAR_FORM = "mcd_linear"
"""The same for a fit that had the spread, and so began from that method."""


class Choice(NamedTuple):
    """The form that a fit chose, and why."""

    form: str = "formula"
    reason: str = ""


def formula(text: str, choice: Choice | None = None, **constants: NDArray[Any]) -> bytes:
    """Build a graph from ONNX's text syntax, starting at its signature. It may refer to `constants` by name."""
    from onnx import numpy_helper, parser

    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> formula {text}')
    model.graph.name, model.doc_string = choice or Choice()
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return bytes(model.SerializeToString())


def choice_in(graph: bytes) -> Choice:
    facts = session_of(graph).get_modelmeta()
    return Choice(facts.graph_name, facts.description)


def inputs_of(graph: bytes) -> list[str]:
    return [value.name for value in session_of(graph).get_inputs()]


def run_formula(graph: bytes, **inputs: NDArray[Any]) -> Floats:
    wide = {name: np.ascontiguousarray(array, np.float64) for name, array in inputs.items()}
    confidence: Floats = session_of(graph).run(None, wide)[0]
    return confidence


@lru_cache(maxsize=8)
def session_of(graph: bytes) -> Any:
    return open_session(graph)
