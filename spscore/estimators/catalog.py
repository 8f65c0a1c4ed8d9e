"""The methods, by name."""

from collections.abc import Iterable

from spscore.errors import require_choice
from spscore.estimators.calib_c import CalibC
from spscore.estimators.calib_mcd import CalibMcd
from spscore.estimators.calib_r import CalibR
from spscore.estimators.calib_t import CalibT
from spscore.estimators.maxprob import MaxProb
from spscore.estimators.mcd import MonteCarloDropout
from spscore.estimators.protocol import Estimator

_ALL: tuple[Estimator, ...] = (
    MaxProb(),
    MonteCarloDropout("mcd"),
    MonteCarloDropout("mcd_lite", most_passes=10),
    CalibC(),
    CalibR(),
    CalibT(),
    CalibMcd(),
)
ESTIMATORS = {estimator.name: estimator for estimator in _ALL}


def method_name(typed: str) -> str:
    """ "Calib-C" as "calib_c"."""
    return typed.lower().replace("-", "_")


def estimators_named(names: Iterable[str]) -> list[Estimator]:
    """MaxProb always comes first: it is free, and every other method is compared with it."""
    chosen = dict.fromkeys([MaxProb.name, *map(method_name, names)])
    for name in chosen:
        require_choice("--method", name, ESTIMATORS)
    return [ESTIMATORS[name] for name in chosen]
