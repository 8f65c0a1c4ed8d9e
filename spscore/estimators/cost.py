"""What a method costs, in words."""

from spscore.estimators.catalog import builtin_behind
from spscore.estimators.protocol import Estimator
from spscore.store.dump import Dump


def short_cost(estimator: Estimator, samples: int) -> str:
    """Return the cost as a table's cell, such as "1 pass, held-out rows"."""
    passes = estimator.passes(samples)
    parts = {"second model": estimator.second_model, "held-out rows": estimator.needs_heldout}
    parts[f"{estimator.sampled_answers(samples)} samples if generating"] = estimator.max_sampled_answers > 0
    return ", ".join([f"{1 + passes} passes" if passes else "1 pass", *filter(parts.get, parts)])


def costs_of(dump: Dump) -> dict[str, str]:
    """Return a phrase for each of the dump's built-in methods. Nothing is known of an external table's costs."""
    builtins = (builtin_behind(dump, method) for method in dump.methods) if dump.provenance.scored_by else ()
    return {one.name: _long_cost(one, dump.provenance.conditions.samples or 0) for one in builtins if one}


def _long_cost(estimator: Estimator, samples: int) -> str:
    passes = f"{1 + estimator.passes(samples)} passes" if estimator.passes(samples) else "one pass"
    parts = {"one of a second model": estimator.second_model, "and labelled held-out rows": estimator.needs_heldout}
    parts[f"and {estimator.sampled_answers(samples)} sampled answers if it generates"] = (
        estimator.max_sampled_answers > 0
    )
    models = "each model" if estimator.needs_other_dumps else "the model"
    return ", ".join([f"{passes} of {models} per row", *filter(parts.get, parts)])
