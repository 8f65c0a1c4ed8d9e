"""The built-in methods, by name."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name

from spscore.errors import require_choice
from spscore.estimators.protocol import Estimator
from spscore.metrics.measures import REFERENCE
from spscore.store.dump import Dump

_CLASSES = (
    "maxprob:MaxProb",
    "mcd:MonteCarloDropout",
    "mcd:McdLite",
    "calib_c:CalibC",
    "calib_r:CalibR",
    "calib_t:CalibT",
    "calib_mcd:CalibMcd",
    "auto:Auto",
    "entropy:Entropy",
    "margin:Margin",
    "pnorm:PNorm",
    "temperature:Temperature",
    "mcd_variance:McdVariance",
    "bald:Bald",
    "mahalanobis:Mahalanobis",
    "token_probability:MeanToken",
    "token_probability:MinToken",
    "consistency:Consistency",
    "ensemble:Ensemble",
)
_ALL = (resolve_name(f"spscore.estimators.{path}")() for path in _CLASSES)
ESTIMATORS: dict[str, Estimator] = {estimator.name: estimator for estimator in _ALL}

TITLES = {
    "maxprob": "MaxProb",
    "label_smoothing": "Label smoothing",
    "mcd": "MCD",
    "mcd_ensemble": "MCD, ensemble",
    "mcd_lite": "MCD lite",
    "mcd_lite_ensemble": "MCD lite, ensemble",
    "calib_c": "Calib C",
    "calib_r": "Calib R",
    "calib_t": "Calib T",
    "calib_mcd": "Calib MCD",
    "auto": "Auto",
    "entropy": "Entropy",
    "margin": "Margin",
    "pnorm": "p-norm",
    "mcd_variance": "MCD variance",
    "bald": "BALD",
    "mahalanobis": "Mahalanobis",
}
"""How a study's tables show the first release's methods. Later ones, and the user's own, are shown by name."""
RESERVED_NAMES = frozenset([*TITLES, "ensemble"])
"""The names that the first release used. Never add to them: a user's method may already have any other name."""


def method_name(typed: str) -> str:
    """Return a name as it is stored, such as "calib_c" for "Calib-C"."""
    return typed.lower().replace("-", "_")


def estimators_named(names: Iterable[str], custom: Mapping[str, Estimator] = {}) -> list[Estimator]:
    """Look up each name, first in `custom`. MaxProb comes first: it is free, and the others are compared with it."""
    known = ESTIMATORS | dict(custom)
    chosen = dict.fromkeys([REFERENCE, *(name if name in custom else method_name(name) for name in names)])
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


def probability_methods(dump: Dump) -> list[str]:
    """Return the methods whose confidences claim to be probabilities. A table's own methods are assumed to."""

    def claims(method: str) -> bool:
        if dump.provenance.is_external:
            return method not in ESTIMATORS or ESTIMATORS[method].is_probability
        estimator = builtin_behind(dump, method)
        return estimator is not None and estimator.is_probability

    return list(filter(claims, dump.methods))
