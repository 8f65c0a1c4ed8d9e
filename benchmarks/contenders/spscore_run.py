"""spscore with its default settings, along the path that `score` takes once the model is loaded."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.contenders.serving import Scores, Setup, serve
from spscore.calibration.deployment import Deployment
from spscore.calibration.in_bundle import require_threshold
from spscore.calibration.stages import large_bundle, with_large_model
from spscore.data.options import ReadOptions
from spscore.estimators.catalog import estimators_named
from spscore.scoring.large_model import LargeModel
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Recording
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle
from spscore.store.journal import open_journal


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    options = RunOptions(device=setup.device, precision=setup.precision, samples=setup.passes or 1)
    if setup.method == "cascade":
        return load_cascade(setup, options)
    scorer, estimators = Scorer(open_bundle(setup.path("bundle")), options), estimators_named([setup.method])
    deployment = Deployment.load(scorer.bundle, scorer.conditions, estimators)
    recording = deployment.recording(scorer)
    scorer.load(recording)

    def score(file: Path, batch_tokens: int) -> Scores:
        with ExitStack() as resources:
            journal = resources.enter_context(open_journal(None))
            dump = scorer.score(scorer.read(file, ReadOptions(), resources), recording, journal)
            table = deployment.apply(dump, recording).whole().table
        return table["prediction"].to_pylist(), table[f"conf_{setup.method}"].to_pylist()

    return score


def load_cascade(setup: Setup, options: RunOptions) -> Callable[[Path, int], Scores]:
    """The folder's `small` bundle hands rows on to its `bundle`."""
    scorer = Scorer(open_bundle(setup.path("small")), options)
    rule = require_threshold(scorer.bundle, options.variant)
    deployment = Deployment.load(scorer.bundle, scorer.conditions, estimators_named([rule.method]), rule)
    large = LargeModel.opened(scorer, *large_bundle(setup.path("bundle"), scorer.bundle, rule), None, ExitStack())
    recording = deployment.recording(scorer)
    scorer.load(recording)
    large.scorer.load(Recording())

    def score(file: Path, batch_tokens: int) -> Scores:
        with ExitStack() as resources:
            journal, dataset = resources.enter_context(open_journal(None)), scorer.read(file, ReadOptions(), resources)
            first = deployment.apply(scorer.score(dataset, recording, journal), recording)
            table = with_large_model(first, large, dataset, journal).whole().table
        return table["prediction"].to_pylist(), table["conf_maxprob"].to_pylist()

    return score


if __name__ == "__main__":
    serve(load)
