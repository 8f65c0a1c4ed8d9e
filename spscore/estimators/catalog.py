"""The built-in methods, by name."""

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
from spscore.estimators.mcd import McdLite, MonteCarloDropout
from spscore.estimators.mcd_variance import McdVariance
from spscore.estimators.pnorm import PNorm
from spscore.estimators.protocol import Estimator
from spscore.store.dump import Dump

_ALL: tuple[Estimator, ...] = (
    MaxProb(),
    MonteCarloDropout(),
    McdLite(),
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

RESERVED_NAMES = frozenset(
    {"maxprob", "mcd", "mcd_lite", "calib_c", "calib_r", "calib_t", "calib_mcd", "auto", "entropy", "margin"}
    | {"pnorm", "mcd_variance", "bald", "mahalanobis", "ensemble"}
    | {"label_smoothing", "mcd_ensemble", "mcd_lite_ensemble"}
)
"""The names that the first release used. Never add to them: a user's method may already have any other name."""


def method_name(typed: str) -> str:
    """Return a name as it is stored, such as "calib_c" for "Calib-C"."""
    return typed.lower().replace("-", "_")


def estimators_named(names: Iterable[str], custom: Mapping[str, Estimator] = {}) -> list[Estimator]:
    """Look up each name, first in `custom`. MaxProb comes first: it is free, and the others are compared with it."""
    known = ESTIMATORS | dict(custom)
    chosen = dict.fromkeys([MaxProb.name, *(name if name in custom else method_name(name) for name in names)])
    for name in chosen:
        require_choice("--method", name, known)
    return [known[name] for name in chosen]


def builtin_behind(dump: Dump, method: str) -> Estimator | None:
    """Return the built-in estimator that made a dump's column, or None if the column only has its name."""
    run = dump.provenance
    if method not in RESERVED_NAMES and method not in run.added_methods:
        return None
    # An external table's column may have a method's name by chance, so only the paper's calibrators are recognised.
    if run.is_external and method not in run.fits and not method.startswith("calib_"):
        return None
    return ESTIMATORS.get(method)
