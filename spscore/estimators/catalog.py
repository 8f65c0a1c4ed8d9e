"""The methods, by name."""

from collections.abc import Iterable, Mapping

from spscore.errors import require_choice
from spscore.estimators.auto import Auto
from spscore.estimators.bald import Bald
from spscore.estimators.calib_c import CalibC
from spscore.estimators.calib_mcd import CalibMcd
from spscore.estimators.calib_r import CalibR
from spscore.estimators.calib_t import CalibT
from spscore.estimators.ensemble import Ensemble
from spscore.estimators.entropy import Entropy
from spscore.estimators.mahalanobis import Mahalanobis
from spscore.estimators.margin import Margin
from spscore.estimators.maxprob import MaxProb
from spscore.estimators.mcd import MonteCarloDropout
from spscore.estimators.mcd_variance import McdVariance
from spscore.estimators.pnorm import PNorm
from spscore.estimators.protocol import Estimator

_ALL: tuple[Estimator, ...] = (
    MaxProb(),
    MonteCarloDropout("mcd"),
    MonteCarloDropout("mcd_lite", most_passes=10),
    CalibC(),
    CalibR(),
    CalibT(),
    CalibMcd(),
    Auto(),
    Entropy(),
    Margin(),
    PNorm(),
    McdVariance(),
    Bald(),
    Mahalanobis(),
    Ensemble(),
)
ESTIMATORS = {estimator.name: estimator for estimator in _ALL}


def method_name(typed: str) -> str:
    """ "Calib-C" as "calib_c"."""
    return typed.lower().replace("-", "_")


def estimators_named(names: Iterable[str], own: Mapping[str, Estimator] = {}) -> list[Estimator]:
    """MaxProb always comes first: it is free, and every other method is compared with it."""
    known = ESTIMATORS | dict(own)
    chosen = dict.fromkeys([MaxProb.name, *(name if name in own else method_name(name) for name in names)])
    for name in chosen:
        require_choice("--method", name, known)
    return [known[name] for name in chosen]
