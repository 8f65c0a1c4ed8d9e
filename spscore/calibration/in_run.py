"""What a run must record for some estimators, and the work on them that it does chunk by chunk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from spscore.calibration.confidence import Calibration, applied, text_model
from spscore.errors import InputError
from spscore.estimators.calib_t import CALIBRATOR_LOGITS, calibrator_texts
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.protocol import Estimator, state_readers
from spscore.estimators.signals import Signals
from spscore.scoring.recording import ChunkStep, Classifier, Recording, SecondModel
from spscore.scoring.scorer import Scorer
from spscore.store.dump import CONFIDENCE, TEXTS, Dump
from spscore.store.hashes import record_hash

NO_STATES = "It takes a checkpoint with layer norms, not an optimum export. If it is one, export it again."


def recording_for(estimators: Sequence[Estimator], scorer: Scorer, stored: Iterable[str] = ()) -> Recording:
    """Return what serves all the estimators and `--store`. Raise an error if the bundle cannot give it."""
    bundle, samples = scorer.bundle, scorer.options.samples
    needed = max((estimator.passes(samples) for estimator in estimators), default=0)
    passes = samples if "samples" in stored or scorer.options.predict == "ensemble" else needed
    if passes:
        bundle.graph(scorer.conditions.precision, dropout=True)
    readers = state_readers(estimators)
    needing = [reader.name for reader in readers if reader.needs_states] + ["--store hidden"] * ("hidden" in stored)
    if needing and not bundle.manifest.gives_states:
        raise InputError(f"{bundle.path}: its graphs give no hidden states, which {needing[0]} needs.\n{NO_STATES}")
    return Recording(passes, bool(readers or needing) and bundle.manifest.gives_states)


def with_step(recording: Recording, calibrations: Mapping[str, Calibration], in_run: Iterable[str] = ()) -> Recording:
    chosen, bundle = {name: calibrations[name] for name in in_run}, text_model(calibrations)
    if not chosen and not bundle:
        return recording
    key = record_hash([{name: one.calibrator.sha256 for name, one in chosen.items()}, bundle and bundle.model_hash])
    step = ChunkStep(key, partial(_apply, chosen), (SecondModel(bundle),) if bundle else ())
    return replace(recording, texts=bundle is not None, step=step)


def with_logits(dump: Dump, classifier: Classifier) -> Dump:
    logits = classifier([calibrator_texts(texts) for texts in dump.table[TEXTS].to_pylist()])
    position = dump.table.column_names.index("group_hash") + 1
    return replace(dump, table=dump.table.add_column(position, CALIBRATOR_LOGITS, logits)).without(TEXTS)


def _apply(calibrations: Mapping[str, Calibration], dump: Dump, classifiers: Sequence[Classifier]) -> Dump:
    for classifier in classifiers:
        dump = with_logits(dump, classifier)
    signals = Signals(dump)
    for name, calibration in calibrations.items():
        dump = dump.with_column(CONFIDENCE + name, applied(ESTIMATORS[name], signals, calibration))
    return dump.without_states() if calibrations else dump
