"""spscore with its default settings, along the path that `score` takes once the model is loaded."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.contenders.serving import Scores, Setup, serve
from spscore.calibration.confidence import applied_in_run, from_bundle, with_confidences
from spscore.data.options import ReadOptions
from spscore.estimators.catalog import estimators_named
from spscore.scoring.options import RunOptions
from spscore.scoring.runner import Recording, Runner
from spscore.scoring.scorer import LocalWorkers, Scorer
from spscore.store.bundle import open_bundle
from spscore.store.journal import open_journal


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    runner = Runner(
        open_bundle(setup.path("bundle")),
        RunOptions(device=setup.device, precision=setup.precision, samples=setup.passes or 1),
    )
    estimators = estimators_named([setup.method])
    calibrations = from_bundle(estimators, runner.bundle.path, runner.conditions)
    in_run = applied_in_run(estimators, calibrations)
    recording = Recording(runner.passes(estimators), None, runner.states(estimators), tuple(in_run.items()))
    runner.load(recording)

    def score(file: Path, batch_tokens: int) -> Scores:
        with ExitStack() as resources:
            scorer = Scorer(runner, resources.enter_context(open_journal(None)), LocalWorkers())
            scores = scorer.score(runner.read(file, ReadOptions(), resources), recording)
            table = with_confidences(scores, estimators, calibrations, in_run).whole().table
        return table["prediction"].to_pylist(), table[f"conf_{setup.method}"].to_pylist()

    return score


if __name__ == "__main__":
    serve(load)
