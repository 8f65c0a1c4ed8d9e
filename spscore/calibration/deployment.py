"""The deployment: all that is done to a model's outputs, from each method's confidence to the decision."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from spscore.calibration.calibrators import Trainer, fit_calibrators, require_folds
from spscore.calibration.confidences import add_confidences
from spscore.calibration.decisions import with_abstentions
from spscore.calibration.in_bundle import mismatch, set_threshold_again, threshold_problem
from spscore.calibration.probabilities import probabilities_of, with_probabilities
from spscore.calibration.stages import with_stage, with_stages, without_waiting_stage
from spscore.data.dataset import Dataset
from spscore.errors import InputError
from spscore.estimators.estimate import calibrator_reads_spread, estimate
from spscore.estimators.protocol import Estimator, TextClassifier
from spscore.estimators.signals import Signals
from spscore.metrics.answering import abstentions
from spscore.metrics.labelling import with_drawn_labels
from spscore.scoring.recording import ChunkStep, Classifier, Recording, SecondModel
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import Bundle, updating
from spscore.store.calibrators import (
    Calibrator,
    Calibrators,
    ProbabilityMap,
    read_calibrator,
    read_probability_map,
    write_calibrator,
    write_probability_map,
)
from spscore.store.conditions import Conditions, calibrate_command, write_variant
from spscore.store.dump import CONFIDENCE, P_CORRECT, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import record_hash
from spscore.store.threshold import Rule, StoredThreshold, read_threshold, write_threshold

log = logging.getLogger(__name__)

NO_RECORDING = Recording()


@dataclass(frozen=True)
class Deployment:
    """Estimators with their calibrators, the rule that answers or abstains, and the maps to `p_correct`.

    Like a scikit-learn pipeline, it is fitted or loaded, and then applied to any dump. Each part may be absent.
    """

    estimators: Sequence[Estimator] = ()
    calibrators: Calibrators = field(default_factory=dict)
    """A fitted estimator that has none is cross-fitted on the rows that it is applied to."""
    rule: Rule | None = None
    maps: Sequence[ProbabilityMap] = ()
    """A dump gets the map of its rule's method, or else the last one that holds for it."""

    def fit(self, heldout: Dump, trainer: Trainer | None = None) -> "Deployment":
        """Return the deployment with calibrators that are fitted on these rows. `trainer` trains any second model."""
        fitted = [estimator for estimator in self.estimators if estimator.needs_heldout]
        labelled = with_drawn_labels(heldout) if heldout.labelled.any() else heldout
        return replace(self, calibrators=fit_calibrators(fitted, labelled, trainer))

    @classmethod
    def load(
        cls,
        bundle: Bundle,
        conditions: Conditions,
        estimators: Sequence[Estimator],
        threshold: StoredThreshold | None = None,
        with_calibrators: bool = True,
    ) -> "Deployment":
        """Return what the bundle holds for these estimators, for runs under `conditions`.

        A calibrator or a `threshold` that does not hold is refused. A map that does not is left out.
        """
        if threshold and (problem := threshold_problem(threshold, bundle, conditions)):
            raise InputError(problem)
        builtins = [estimator for estimator in estimators if not estimator.is_custom]
        fitted = [estimator for estimator in builtins if estimator.needs_heldout and with_calibrators]
        calibrators = filter(None, (_stored_calibrator(bundle.path, one, conditions) for one in fitted))
        maps = filter(None, (_stored_map(bundle.path, one, conditions) for one in builtins))
        return cls(estimators, {one.method: one for one in calibrators}, threshold, list(maps))

    def save(self, bundle: Bundle, conditions: Conditions, force: bool = False) -> None:
        """Store every part in the bundle, beside what it holds for other methods. The rule replaces its threshold.

        Without a rule, it takes `force` to replace the calibrator that a working threshold was set for.
        """
        with updating(bundle):
            if not self.rule:
                self._protect_threshold(bundle, conditions, force)
            write_variant(bundle.path, conditions.variant)
            for calibrator in self.calibrators.values():
                write_calibrator(bundle.path, calibrator)
            for fitted in self.maps:
                write_probability_map(bundle.path, fitted)
            if isinstance(self.rule, StoredThreshold):
                write_threshold(bundle.path, self.rule)

    def _protect_threshold(self, bundle: Bundle, conditions: Conditions, force: bool) -> None:
        earlier = read_threshold(bundle.path, conditions.variant)
        if not (earlier and (new := self.calibrators.get(earlier.method))) or new.sha256 == earlier.calibrator_sha256:
            return
        again = set_threshold_again(bundle.path, earlier, new.conditions)
        if not force and earlier.conditions.holds_for(bundle):
            raise InputError(
                f"{bundle.path}: its threshold was set for the {earlier.method} calibrator that this would replace.\n"
                f"{again}\nOr add --force, after which the threshold is refused."
            )
        log.warning(
            "the threshold was set for the earlier %s calibrator, and will be refused.\n%s", earlier.method, again
        )

    def recording(self, scorer: Scorer, store: Collection[str] = ()) -> Recording:
        """Return what a run must record for this deployment and for `--store`, and what it does to each chunk."""
        recording, models = scorer.recording_for(self.estimators, store), self._second_models
        for estimator in self.estimators:
            if calibrator_reads_spread(estimator, calibrator := self.calibrators.get(estimator.name)):
                scorer.require_spread(estimator.name)
                recording = replace(recording, spread=True)
            elif calibrator and estimator.optional_spread and recording.spread:
                both = ",".join(one.name for one in self.estimators if one is estimator or one.needs_spread)
                command = calibrate_command(scorer.bundle.path, scorer.conditions, both)
                log.info("%s was fitted without the spread. To use that, fit it again: %s", estimator.name, command)
        # Texts and hidden states are large, so they stay out of the journal if all their readers can run on chunks.
        readers = [one for one in self.estimators if one.reads_states or one.reads_texts]
        if any(one.is_custom or one in self._uncalibrated for one in readers):
            readers = []
        if not readers and not models:
            return recording
        on_chunks = Deployment(readers, {one.name: self.calibrators[one.name] for one in readers if one.needs_heldout})
        work = _ChunkWork(list(models), on_chunks, recording.temporary if readers else ())
        methods = tuple(one.name for one in readers)
        hashes = [model.bundle.hash_for(model.precision) for model in models.values()]
        key = record_hash([methods, on_chunks._calibrator_hashes, hashes, work.dropped])
        return replace(recording, step=ChunkStep(key, work, tuple(models.values()), methods))

    def require_usable_on(self, dataset: Dataset, scorer: Scorer) -> None:
        """Refuse, before the model runs, a file that has too few labels to cross-fit on."""
        require_folds(dataset.name, dataset.labelled_groups, self._uncalibrated, scorer.bundle.path, scorer.conditions)

    def with_second_logits(self, dump: Dump, classifier: Callable[[SecondModel], Classifier]) -> Dump:
        """Run the estimators' second models on rows that were scored without them. `classifier` loads each."""
        for declared, model in self._second_models.items():
            dump = _with_logits(dump, declared, classifier(model))
        return dump

    def apply(
        self, dump: DumpStream, recording: Recording = NO_RECORDING, other_dumps: Sequence[Dump] = ()
    ) -> DumpStream:
        """Add each method's confidence, `abstain` and `p_correct`, and record in the dump how they were made.

        `recording` is that of the run that has just made the dump. `other_dumps` are other models' dumps, for an
        estimator that needs them.
        """
        if self.estimators:
            dump = add_confidences(dump, self.estimators, self.calibrators, recording.methods, other_dumps)
        if recording.temporary:
            dump = dump.map(lambda block: block.without(*recording.temporary))
        if self.rule and self.rule.cascade:
            dump = with_stages(dump, self.rule)
        elif self.rule:
            dump = with_abstentions(without_waiting_stage(dump), self.rule)
        if fitted := self._map_for(dump.provenance, dump.provenance.calibrators):
            dump = with_probabilities(dump, fitted)
        return dump

    def apply_to_whole(self, dump: Dump, other_dumps: Sequence[Dump] = ()) -> Dump:
        return self.apply(DumpStream.of(dump), other_dumps=other_dumps).whole()

    def decide(self, rows: Dump, recording: Recording = NO_RECORDING) -> Dump:
        """Add the same columns as `apply` to a few rows, with no record, check or message. Nothing is cross-fitted."""
        signals = Signals(rows)
        for one in (estimator for estimator in self.estimators if estimator.name not in recording.methods):
            rows = rows.with_column(CONFIDENCE + one.name, estimate(one, signals, self.calibrators.get(one.name)))
        if self.rule:
            rows = rows.with_column("abstain", abstentions(rows, self.rule))
            rows = with_stage(rows, self.rule) if self.rule.cascade else rows
        if fitted := self._map_for(rows.provenance, self._calibrator_hashes):
            rows = rows.with_column(P_CORRECT, probabilities_of(rows, fitted))
        return rows

    def map_under(self, conditions: Conditions) -> ProbabilityMap | None:
        """Return the map that `decide` applies to single examples."""
        return self._holding_map(conditions, (), self._calibrator_hashes, self.rule)

    def _map_for(self, run: Provenance, calibrator_hashes: Mapping[str, str]) -> ProbabilityMap | None:
        return self._holding_map(run.conditions, run.merged_classes, calibrator_hashes, self.rule or run.threshold)

    def _holding_map(
        self, conditions: Conditions, merged: tuple[str, ...], calibrator_hashes: Mapping[str, str], rule: Rule | None
    ) -> ProbabilityMap | None:
        holding = [
            fitted
            for fitted in reversed(self.maps)
            if fitted.merged_classes == merged
            and not mismatch(fitted, conditions, calibrator_hashes.get(fitted.method))
        ]
        return min(holding, key=lambda fitted: not (rule and rule.method == fitted.method), default=None)

    @property
    def _calibrator_hashes(self) -> dict[str, str]:
        return {name: calibrator.sha256 for name, calibrator in self.calibrators.items()}

    @property
    def _uncalibrated(self) -> list[Estimator]:
        return [one for one in self.estimators if one.needs_heldout and one.name not in self.calibrators]

    @property
    def _second_models(self) -> dict[TextClassifier, SecondModel]:
        """The trained model for each one that the estimators declare."""
        models = {}
        for estimator in self.estimators:
            if estimator.second_model:
                calibrator = self.calibrators[estimator.name]
                assert isinstance(calibrator.model, Bundle)
                models[estimator.second_model] = SecondModel(calibrator.model, calibrator.model_precision)
        return models


@dataclass(frozen=True)
class _ChunkWork:
    """Runs the second models on a chunk, and replaces its large columns with the confidences that read them."""

    declared: Sequence[TextClassifier]
    deployment: Deployment
    dropped: Sequence[str]

    def __call__(self, chunk: Dump, classifiers: Sequence[Classifier]) -> Dump:
        for declared, classifier in zip(self.declared, classifiers, strict=True):
            chunk = _with_logits(chunk, declared, classifier)
        return self.deployment.decide(chunk).without(*self.dropped)


def _with_logits(dump: Dump, declared: TextClassifier, classifier: Classifier) -> Dump:
    """Add a second model's logits after the model's own columns, and before any that were kept from the input."""
    position, logits = dump.table.column_names.index("group_hash") + 1, classifier(declared.inputs(Signals(dump)))
    return replace(dump, table=dump.table.add_column(position, declared.column, logits))


def _stored_calibrator(bundle: Path, estimator: Estimator, now: Conditions) -> Calibrator | None:
    name, command = estimator.name, calibrate_command(bundle, now, estimator.name)
    calibrator = read_calibrator(bundle, name, now.variant)
    if calibrator and (differences := calibrator.conditions.differences(now)):
        raise InputError(
            f"{bundle}: its {name} calibrator was fitted with {differences}.\n"
            f"Fit it again for this run's settings: {command}"
        )
    if calibrator is None and estimator.second_model:
        raise InputError(
            f"{bundle}: has no {name} calibrator, and cross-fitting one would train five transformers.\n"
            f"Fit it on labelled rows: {command}"
        )
    return calibrator


def _stored_map(bundle: Path, estimator: Estimator, now: Conditions) -> ProbabilityMap | None:
    fitted = read_probability_map(bundle, estimator.name, now.variant)
    if fitted and (differences := fitted.conditions.differences(now)):
        log.info("%s: p_correct for %s was fitted with %s, so it is not used", bundle, estimator.name, differences)
        return None
    return fitted
