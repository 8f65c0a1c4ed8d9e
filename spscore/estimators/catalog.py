"""The built-in methods by name, and what each costs in words."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name

from spscore.errors import require_choice
from spscore.estimators.protocol import Estimator
from spscore.store.dump import BUILTIN, CUSTOM, REFERENCE, SPREAD, Dump

_CLASSES = (
    "maxprob:MaxProb",
    "mcd:MonteCarloDropout",
    "mcd:McdLite",
    "mcd_linear:McdLinear",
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
    "mcd_linear": "MCD linear",
    "calib_c": "Calib C",
    "calib_r": "Calib R",
    "calib_t": "Calib T",
    "calib_mcd": "Calib MCD",
    "auto": "Auto",
    "auto_one_pass": "Auto, one pass",
    "entropy": "Entropy",
    "margin": "Margin",
    "pnorm": "p-norm",
    "mcd_variance": "MCD variance",
    "bald": "BALD",
    "mahalanobis": "Mahalanobis",
}
"""How a study's tables show these methods. Others are shown by name."""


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
    return ESTIMATORS.get(method) if dump.provenance.origins.get(method) == BUILTIN else None


def probability_methods(dump: Dump) -> list[str]:
    """Return the methods whose confidences claim to be probabilities.

    A column that came with a table is assumed to, unless it has the name of a built-in method that does not.
    """
    origins = dump.provenance.origins
    return [
        method
        for method in dump.methods
        if origins.get(method) != CUSTOM and (method not in ESTIMATORS or ESTIMATORS[method].is_probability)
    ]


def short_cost(estimator: Estimator, samples: int, has_spread: bool = False) -> str:
    """Return the cost as a table's cell, such as "1 pass, held-out rows". `has_spread` is of the run."""
    passes = estimator.passes(samples)
    parts = {
        "1 backward": estimator.needs_spread or (estimator.optional_spread and has_spread),
        "second model": estimator.second_model,
        "held-out rows": estimator.needs_heldout,
    }
    parts[f"{estimator.sampled_answers(samples)} samples if generating"] = estimator.max_sampled_answers > 0
    return ", ".join([f"{1 + passes} passes" if passes else "1 pass", *filter(parts.get, parts)])


def costs_of(dump: Dump) -> dict[str, str]:
    """Return a phrase for each of the dump's built-in methods. Nothing is known of an external table's costs."""
    is_one_run = dump.provenance.scored_by and not dump.provenance.has_two_models
    builtins = (builtin_behind(dump, method) for method in dump.methods) if is_one_run else ()
    samples, has_spread = dump.provenance.conditions.samples or 0, dump.has_recorded(SPREAD)
    return {one.name: _long_cost(one, samples, has_spread) for one in builtins if one}


def _long_cost(estimator: Estimator, samples: int, has_spread: bool) -> str:
    passes = f"{1 + estimator.passes(samples)} passes" if estimator.passes(samples) else "one pass"
    parts = {
        "and one backward pass": estimator.needs_spread,
        "a backward pass if it was fitted with one": estimator.optional_spread and has_spread,
        "one of a second model": estimator.second_model,
        "and labelled held-out rows": estimator.needs_heldout,
    }
    parts[f"and {estimator.sampled_answers(samples)} sampled answers if it generates"] = (
        estimator.max_sampled_answers > 0
    )
    models = "each model" if estimator.needs_other_dumps else "the model"
    return ", ".join([f"{passes} of {models} per row", *filter(parts.get, parts)])
