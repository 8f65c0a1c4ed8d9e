"""A user's own method: the signals that its class is given, and the class wrapped as an estimator."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Floats, Floats32, Ints
from spscore.errors import InputError, first_line, listed, quoted
from spscore.estimators.protocol import ALL_PASSES, BaseEstimator, DirectEstimator, Estimator, FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.store.dump import CONFIDENCE, F1_COUNTS
from spscore.store.hashes import record_hash

NEEDS = ("samples", "hidden")
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_LABEL_COLUMNS = ("label", "correct", "f1", "answerable", "gold_answers", "gold_entities", "abstain", *F1_COUNTS)


class CustomSignals:
    """Users' classes are written against these names. Each array is a copy, with one row per example."""

    def __init__(self, signals: Signals) -> None:
        self._signals = signals

    def __len__(self) -> int:
        return len(self._signals.dump)

    @property
    def logits(self) -> Floats:
        return self._signals.logits.astype(np.float64)

    @property
    def probabilities(self) -> Floats:
        return self._signals.probabilities.copy()

    @property
    def predicted(self) -> Ints:
        return self._signals.predicted.copy()

    @property
    def samples(self) -> Floats:
        return self._signals.sampled_probabilities(self._signals.dump.provenance.passes)

    @property
    def hidden(self) -> Floats32:
        return self._signals.states.copy()

    def column(self, name: str) -> NDArray[Any]:
        dump = self._signals.dump
        # Columns kept from the input may hold the label under any name.
        withheld = (*_LABEL_COLUMNS, *dump.provenance.kept)
        offered = [n for n in dump.table.column_names if n not in withheld and not n.startswith(CONFIDENCE)]
        if name not in offered:
            raise KeyError(f"{quoted(name)} is not a column that a method may read. Those are: {listed(offered, 30)}")
        return np.array(dump.padded(name, 0) if name == "text_lengths" else dump.array(name))


class CustomMethod(BaseEstimator):
    is_custom = True

    def __init__(self, method: object, source: str) -> None:
        """`method` is the user's class or an instance of it. `source` is what errors call it."""
        self._source = source
        with self._running():
            self._instance: Any = method() if isinstance(method, type) else method
            from_class = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self._instance).__name__).lower().strip("_")
            self.name = getattr(self._instance, "name", from_class)
            needs = getattr(self._instance, "needs", ())
        if not callable(getattr(self._instance, "confidence", None)):
            raise InputError(
                f"{source}: has no confidence(self, signals), so it is not a method.\nSee docs/reference/methods.md."
            )
        if not (isinstance(self.name, str) and re.fullmatch(r"\w{1,64}", self.name)):
            raise InputError(f"{source}: its name must be letters, digits and _, not {quoted(self.name)}.")
        self._needs = list(needs) if isinstance(needs, tuple | list | set) else [needs]
        if any(need not in NEEDS for need in self._needs):
            raise InputError(f"{source}: its needs may hold {listed(NEEDS)}, not {listed(self._needs)}.")
        self.needs_states = "hidden" in self._needs
        self.max_passes = ALL_PASSES if "samples" in self._needs else 0

    def _confidence(self, instance: Any, signals: Signals) -> Floats:
        with self._running():
            confidence = np.asarray(instance.confidence(CustomSignals(signals)), np.float64)
        if confidence.shape != (len(signals.dump),):
            problem = f"an array of shape {confidence.shape}, not one number for each of {len(signals.dump):,} rows"
            raise InputError(f"{self._source}: its confidence gave {problem}.")
        if len(bad := np.flatnonzero(~np.isfinite(confidence))):
            row = f"{signals.dump.name}'s row {quoted(signals.dump.column('id')[bad[0]])}"
            raise InputError(f"{self._source}: its confidence gave {confidence[bad[0]]} for {row}.")
        return confidence

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except MissingSignal as missing:
            if missing.args[0] in self._needs:
                raise
            raise InputError(
                f"{self._source}: reads signals.{missing}, which these rows lack.\n"
                f'Say so in the class, and spscore records it: needs = ["{missing}"]'
            ) from None
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # It is the user's code.
            raise failure(self._source, error) from error


class CustomDirect(CustomMethod, DirectEstimator):
    def confidence(self, signals: Signals) -> Floats:
        return self._confidence(self._instance, signals)


class CustomFitted(CustomMethod, FittedEstimator):
    """What it learns stays in a copy of the user's object, and its calibrator is only the key of that copy."""

    def __init__(self, method: object, source: str) -> None:
        super().__init__(method, source)
        self._copies: dict[bytes, object] = {}

    def fit(self, heldout: Signals) -> bytes:
        with self._running():
            copy = deepcopy(self._instance)
            copy.fit(CustomSignals(heldout), heldout.correct.copy())
        dump = heldout.dump
        rows = [dump.array("content_hash").tobytes(), dump.correct.tobytes()]
        settings = {name: value for name, value in vars(dump.provenance.conditions).items() if value is not None}
        key = record_hash([settings, *rows])
        self._copies[key.encode()] = copy
        return key.encode()

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        return self._confidence(self._copies[calibrator], signals)


def custom_estimator(method: object, source: str) -> Estimator:
    return CustomFitted(method, source) if hasattr(method, "fit") else CustomDirect(method, source)


def failure(source: str, error: BaseException) -> InputError:
    """Return an error that names the deepest failing line in the user's file that spscore called into."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(("<frozen", _PACKAGE))]
    in_file = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f"{in_file[-1].filename}, line {in_file[-1].lineno}" if in_file else source
    return InputError(f"{where}: {type(error).__name__}: {first_line(error)}")
