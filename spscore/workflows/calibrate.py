"""`calibrate`: estimators fitted on held-out rows, and stored in the bundle."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Unpack

from spscore.errors import InputError, listed
from spscore.estimators.catalog import ESTIMATORS, estimators_named
from spscore.estimators.fitting import fit
from spscore.store.bundle import MANIFEST, open_bundle
from spscore.store.calibrators import write_calibrator
from spscore.workflows.arguments import Names, PathLike, Rows, names
from spscore.workflows.confidence import fitted_among
from spscore.workflows.heldout import read_heldout, run_heldout
from spscore.workflows.options import Options, split_options
from spscore.workflows.outputs import check_writable
from spscore.workflows.runner import Runner


@dataclass(frozen=True)
class Calibrated:
    model: str
    labelled: int
    mistakes: int
    fitted: tuple[str, ...]


def calibrate(
    heldout: PathLike | Sequence[PathLike] | Rows,
    *,
    model: PathLike | None = None,
    method: Names | None = None,
    **options: Unpack[Options],
) -> Calibrated:
    """Fits each fitted method on `heldout` (files, dumps or rows), and stores it in the bundle `model`."""
    reading, running = split_options(options)
    fitted = fitted_among(estimators_named(names(method)))
    if not fitted:
        choices = listed(estimator.name for estimator in fitted_among(ESTIMATORS.values()))
        raise InputError(f"there is nothing to fit.\nName a fitted method with --method: {choices}.")
    runner = Runner(open_bundle(model), running)
    check_writable(runner.bundle.path / MANIFEST)
    with ExitStack() as resources:
        passes = runner.passes(fitted)
        dump = run_heldout(runner, read_heldout(runner, heldout, reading, resources), passes)
    for calibrator in [fit(estimator, dump) for estimator in fitted]:
        write_calibrator(runner.bundle.path, calibrator)
    labelled = int(dump.labelled.sum())
    mistakes = labelled - int(dump.correct.sum())
    return Calibrated(str(runner.bundle.path), labelled, mistakes, tuple(estimator.name for estimator in fitted))
