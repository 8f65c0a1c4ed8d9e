"""`Predictor`: a bundle loaded once, which answers or abstains on single examples."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spscore.arguments import Pairs, PathLike
from spscore.calibration import abstain as deployment
from spscore.calibration.confidence import applied, from_bundle
from spscore.calibration.in_run import recording_for, with_step
from spscore.errors import InputError
from spscore.estimators.catalog import estimators_named
from spscore.estimators.signals import Signals
from spscore.metrics.drift import has_drifted
from spscore.scoring.options import Options, split_options
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle
from spscore.store.threshold import CALIBRATE_AGAIN, read_threshold

DRIFT_ROWS = 1000


@dataclass(frozen=True)
class Decision:
    prediction: str
    confidence: float
    abstain: bool

    @property
    def answer(self) -> str | None:
        """The prediction, or None where the model abstains."""
        return None if self.abstain else self.prediction


class Predictor:
    """Applies the method and threshold that `calibrate` stored in the bundle. It may be shared by threads."""

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        columns: Pairs | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        bundle = open_bundle(model)
        stored = read_threshold(bundle.path)
        if stored is None:
            raise InputError(f"{bundle.path}: has no threshold.\nSet one: spscore calibrate HELDOUT --target-risk R")
        options: Options = {"columns": columns or {}, "device": device, "threads": threads}
        self._reading, running = split_options(deployment.with_settings_of(stored, bundle, options))
        self.method, self.threshold = stored.method, stored.threshold
        self._stored, self._scorer = stored, Scorer(bundle, running, single_examples=True)
        if problem := deployment.mismatch(stored, bundle, self._scorer.conditions):
            raise InputError(f"{problem}.\n{CALIBRATE_AGAIN}")
        self._estimator = estimators_named([stored.method])[-1]
        calibrations = from_bundle([self._estimator], bundle.path, self._scorer.conditions)
        self._calibration = calibrations.get(self._estimator.name)
        self._recording = with_step(recording_for([self._estimator], self._scorer), calibrations)
        self._scorer.load(self._recording)
        self._recent: list[tuple[float, bool, int]] = []
        self._lock = threading.Lock()

    def predict(self, example: str | Mapping[str, object]) -> Decision:
        """`example` is a row as `score` reads it, such as {"premise": …, "hypothesis": …}, or one text."""
        row = {self._reading.columns.get("text", "text"): example} if isinstance(example, str) else dict(example)
        dump = self._scorer.score_one(row, self._reading, self._recording)
        confidence = applied(self._estimator, Signals(dump), self._calibration)
        abstain = deployment.abstentions(dump, confidence, self._stored)
        decision = Decision(dump.table["prediction"][0].as_py(), float(confidence[0]), bool(abstain[0]))
        self._watch_for_drift(decision, dump.table["group_hash"][0].as_py())
        return decision

    def _watch_for_drift(self, decision: Decision, group: int) -> None:
        with self._lock:
            self._recent.append((decision.confidence, decision.abstain, group))
            if len(self._recent) < DRIFT_ROWS:
                return
            confidences, abstained, groups = zip(*self._recent, strict=True)
            self._recent = []
        if has_drifted(self._stored.profile, np.array(confidences), len(set(groups))):
            deployment.warn_of_drift(f"the last {DRIFT_ROWS:,} examples", self._stored, 1 - float(np.mean(abstained)))
