"""`eval`: estimators and measures from dumps alone."""

from collections.abc import Sequence
from pathlib import Path

from spscore.errors import InputError
from spscore.estimators.catalog import ESTIMATORS, estimators_named, method_name
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, REFERENCE, MeasureOptions
from spscore.metrics.result import Result
from spscore.metrics.summary import summarise
from spscore.store.bundle import read_manifest
from spscore.store.dump import Dump
from spscore.workflows import confidence
from spscore.workflows.arguments import Names, PathLike, each, is_several, names, numbers
from spscore.workflows.heldout import join_dumps, open_dump

Dumps = PathLike | Result | Sequence[PathLike | Result]


def eval(
    dump: Dumps,
    *,
    method: Names | None = None,
    heldout: Dumps | None = None,
    model: PathLike | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
) -> Result | list[Result]:
    """Measures a dump, or a result of `score`, without running a model. A list gives a list.

    Without `method`, the dump's own methods are measured. A fitted method takes its calibrator from the
    `heldout` dump, else from the bundle `model`, else keeps the dump's confidences, else is cross-fitted.
    """
    heldout_dump = None if heldout is None else join_dumps([open_dump(part) for part in each(heldout, Result)])
    results = []
    for source in each(dump, Result):
        opened = with_methods(open_dump(source), method, heldout_dump, model)
        run = opened.provenance
        options = MeasureOptions(auc_rule or run.auc_rule, loss or run.loss, numbers(at_risk), numbers(at_coverage))
        results.append(summarise(opened, options))
    return results if is_several(dump, Result) else results[0]


def with_methods(dump: Dump, method: Names | None, heldout: Dump | None = None, model: PathLike | None = None) -> Dump:
    """`dump` with the confidences of MaxProb and the named methods, and of no others."""
    asked = [name if name in dump.methods else method_name(name) for name in names(method)] or dump.methods
    wanted = list(dict.fromkeys([REFERENCE, *asked]))
    # A dump may hold a method that this release does not have.
    estimators = estimators_named(name for name in wanted if name in ESTIMATORS or name not in dump.methods)
    calibrations = {}
    if heldout is not None:
        calibrations = confidence.from_heldout(estimators, heldout)
        if not calibrations:
            raise InputError(
                "--heldout is for fitted methods, and none was asked for.\nAdd one, such as --method calib_c."
            )
    elif model is not None:
        read_manifest(Path(model))
        calibrations = confidence.from_bundle(estimators, Path(model), dump.provenance.conditions)
    missing = [e for e in estimators if e.name not in dump.methods or e.name in calibrations]
    return confidence.add_confidences(dump, missing, calibrations).only_methods(wanted)
