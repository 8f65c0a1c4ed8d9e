"""`Predictor`: a bundle loaded once, which answers or abstains on single examples."""

import math
import numbers
import shlex
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from spscore.arguments import Pairs, PathLike
from spscore.calibration import abstain
from spscore.calibration.fitting import from_bundle
from spscore.calibration.group_column import keeping
from spscore.calibration.in_run import EstimatorRun
from spscore.data.columns import plain
from spscore.errors import InputError, quoted
from spscore.estimators.catalog import estimators_named
from spscore.metrics.answering import abstentions
from spscore.metrics.drift import has_drifted
from spscore.scoring.options import split_options
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle
from spscore.store.dump import CONFIDENCE, Dump
from spscore.store.threshold import read_threshold

DRIFT_ROWS = 1000


@dataclass(frozen=True)
class Decision:
    prediction: str
    confidence: float
    abstain: bool

    @property
    def answer(self) -> str | None:
        """The prediction, or None if the model abstains."""
        return None if self.abstain else self.prediction


class Predictor:
    """A bundle, loaded once, that answers or abstains on single examples.

    It applies the method and the threshold that `calibrate` stored in the bundle. Threads may share it.

    Args:
        model: The bundle's folder. The default is `$SPSCORE_MODEL`, or else "artifacts/model".
        columns: The key of an example for each role, such as `{"text": "Body"}`. By default they are detected.
        device: "cpu", "cuda", "cuda:N" for one GPU of several, or the default, "auto", which takes CUDA if it works.
        threads: The number of CPU threads for the model. The default is one per core.

    Attributes:
        method: The name of the deployed method.
        threshold: An example is answered if its confidence is at least this. It may be set, for this object alone.

    Example:
        >>> predictor = spscore.Predictor("nli")
        >>> predictor.predict({"premise": "A dog runs.", "hypothesis": "An animal moves."}).answer
    """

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
            command = f"spscore calibrate HELDOUT {shlex.quote(f'--model={bundle.path}')} --target-risk R"
            raise InputError(f"{bundle.path}: has no threshold.\nSet one: {command}")
        options = {"columns": columns, "device": device, "threads": threads}
        self._reading, running = split_options(abstain.with_settings_of(stored.conditions, bundle, options))
        self._stored = stored
        scorer = Scorer(bundle, running, single_examples=True)
        if problem := abstain.mismatch(stored, bundle, scorer.conditions):
            raise InputError(f"{problem}.\n{abstain.hint_for_mismatch(stored, bundle, scorer.conditions)}")
        estimators = estimators_named([stored.method])[-1:]
        self._run = EstimatorRun(scorer, estimators, from_bundle(estimators, bundle.path, scorer.conditions))
        scorer.load(self._run.recording)
        self._recent: list[tuple[float, bool, int]] = []
        self._lock = threading.Lock()

    @property
    def method(self) -> str:
        return self._stored.method

    @method.setter
    def method(self, name: str) -> None:
        if name != self.method:
            raise InputError(f"the threshold is for {self.method}.\nTo deploy another method, calibrate with it.")

    @property
    def threshold(self) -> float | None:
        return self._stored.threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
            raise InputError(f"a threshold is a number, not {quoted(threshold)}.")
        self._stored = replace(self._stored, threshold=float(threshold), per=None, group_thresholds={})

    def predict(self, example: str | Mapping[str, object]) -> Decision:
        """Score one example, and decide whether to answer it.

        Args:
            example: One text, or a row as `score` reads it. A label in it is ignored.

        Returns:
            A `Decision` with the `prediction`, its `confidence`, whether to `abstain`, and the `answer`.

        Example:
            >>> predictor.predict("The plot is thin, but the acting is superb.").abstain
        """
        dump = self._run.score_one(example, self._reading)
        prediction, confidence = (dump.table[name][0].as_py() for name in ("prediction", CONFIDENCE + self.method))
        decision = Decision(prediction, confidence, bool(abstentions(self._with_group(dump, example), self._stored)[0]))
        self._watch_for_drift(decision, dump.table["group_hash"][0].as_py())
        return decision

    def _with_group(self, dump: Dump, example: str | Mapping[str, object]) -> Dump:
        per, cells = self._stored.per, {} if isinstance(example, str) else dict(example)
        for name in keeping(self._reading, per).keep:
            values = [cell for key, cell in cells.items() if plain(str(key)) == plain(name)]
            if not values:
                raise InputError(f"the example has no {quoted(name)}, which picks its threshold.")
            dump = dump.with_column(per or name, np.array(["" if values[0] is None else str(values[0])]))
        return dump

    def _watch_for_drift(self, decision: Decision, group: int) -> None:
        with self._lock:
            self._recent.append((decision.confidence, decision.abstain, group))
            if len(self._recent) < DRIFT_ROWS:
                return
            confidences, abstained, groups = zip(*self._recent, strict=True)
            self._recent = []
        if self._stored.profile and has_drifted(self._stored.profile, np.array(confidences), len(set(groups))):
            abstain.warn_of_drift(f"the last {DRIFT_ROWS:,} examples", self._stored, 1 - float(np.mean(abstained)))
