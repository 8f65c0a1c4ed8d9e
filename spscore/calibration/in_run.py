"""Running a model for some estimators: what the run must record, and what it does to each chunk."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spscore.arrays import Ints
from spscore.calibration.confidence import add_confidences
from spscore.calibration.estimate import estimate
from spscore.calibration.second_model import logits_of, second_models, with_logits
from spscore.data.block import Record
from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.protocol import Estimator, TextClassifier
from spscore.estimators.signals import Signals
from spscore.scoring.recording import ChunkStep, Classifier, Recording
from spscore.scoring.scorer import Scorer
from spscore.store.calibrators import Calibrators
from spscore.store.dump import CONFIDENCE, TEXTS, Dump
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import record_hash
from spscore.store.journal import Journal

NO_STATES = "They need a checkpoint with layer norms, not an optimum export. If the model is one, export it again."


def recording_for(estimators: Sequence[Estimator], scorer: Scorer, store: Collection[str] = ()) -> Recording:
    """Return what a run must record for the estimators and for `--store`. Refuse what the bundle cannot give."""
    bundle, samples = scorer.bundle, scorer.options.samples
    needed = max((estimator.passes(samples) for estimator in estimators), default=0)
    passes = samples if "samples" in store or scorer.options.predict == "ensemble" else needed
    if passes:
        bundle.graph(scorer.options.precision, dropout=True)
    needing = ["--store hidden"] if "hidden" in store else [one.name for one in estimators if one.needs_states]
    if needing and not bundle.manifest.gives_states:
        raise InputError(f"{bundle.path}: its graphs give no hidden states, which {needing[0]} needs.\n{NO_STATES}")
    states = bundle.manifest.gives_states and (bool(needing) or any(one.reads_states for one in estimators))
    answers = max((one.sampled_answers(samples) for one in estimators if scorer.task.generates), default=0)
    return Recording(passes, states, any(one.reads_texts for one in estimators), sampled_answers=answers)


@dataclass(frozen=True)
class _ChunkWork:
    """Runs the second models on a chunk, and replaces its large columns with the confidences that read them."""

    declared: Sequence[TextClassifier]
    estimators: Sequence[Estimator]
    calibrators: Calibrators
    dropped: Sequence[str]

    def __call__(self, chunk: Dump, classifiers: Sequence[Classifier]) -> Dump:
        for declared, classifier in zip(self.declared, classifiers, strict=True):
            chunk = with_logits(chunk, declared, logits_of(chunk, declared, classifier))
        signals = Signals(chunk)
        for one in self.estimators:
            chunk = chunk.with_column(CONFIDENCE + one.name, estimate(one, signals, self.calibrators.get(one.name)))
        return chunk.without(*self.dropped)


class EstimatorRun:
    """A scorer with estimators and their calibrators. The dumps that it returns have a column per estimator."""

    def __init__(
        self, scorer: Scorer, estimators: Sequence[Estimator], calibrators: Calibrators, store: Collection[str] = ()
    ) -> None:
        self._scorer, self._estimators, self._calibrators = scorer, estimators, calibrators
        self._unstored = (TEXTS,) if "hidden" in store else (TEXTS, "hidden")
        self.recording = recording_for(estimators, scorer, store)
        # Texts and hidden states are large, so they stay out of the journal if all their readers can run on chunks.
        readers = [one for one in estimators if one.reads_states or one.reads_texts]
        if any(one.is_custom or (one.needs_heldout and one.name not in calibrators) for one in readers):
            readers = []
        self._done = {one.name: calibrators[one.name].sha256 if one.needs_heldout else "" for one in readers}
        models = second_models(estimators, calibrators)
        if readers or models:
            work = _ChunkWork(list(models), readers, calibrators, self._unstored if readers else ())
            hashes = [model.bundle.hash_for(model.precision) for model in models.values()]
            step = ChunkStep(record_hash([self._done, hashes, work.dropped]), work, tuple(models.values()))
            self.recording = replace(self.recording, step=step)

    def score(self, dataset: Dataset, journal: Journal) -> DumpStream:
        scores = self._scorer.score(dataset, self.recording, journal)
        scores = add_confidences(scores, self._estimators, self._calibrators, self._done)
        return scores.map(lambda block: block.without(*self._unstored))

    def score_examples(self, records: Sequence[Record], options: ReadOptions) -> tuple[Dump, Dump, Ints]:
        """Score unlabelled examples that have the same keys, without logging.

        Return the examples, the rows of the run's unit with their confidences, and each such row's example.
        """
        examples = rows = self._scorer.score_examples(records, options, self.recording)
        owners = np.arange(len(examples))
        if self._scorer.conditions.unit:
            rows = self._scorer.in_unit(examples.with_column("id", owners), self.recording)
            owners = rows.array("id")
        remaining = [estimator for estimator in self._estimators if estimator.name not in self._done]
        return examples, _ChunkWork((), remaining, self._calibrators, ())(rows, ()) if len(rows) else rows, owners
