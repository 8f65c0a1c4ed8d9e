"""`Predictor`: a bundle loaded once, which answers or abstains on single examples."""

import math
import numbers
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import compress, repeat
from typing import Any

import numpy as np

from spscore.arrays import Floats32, Ints
from spscore.calibration.decisions import warn_of_drift, with_group_column
from spscore.calibration.deployment import Deployment
from spscore.calibration.in_bundle import require_threshold, settings_of
from spscore.calibration.probabilities import mapped
from spscore.calibration.stages import joined_rows, large_bundle, note_missing_stage
from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.options import ReadOptions
from spscore.data.table import Record, text_characters
from spscore.errors import InputError, quoted
from spscore.estimators.catalog import estimators_named
from spscore.metrics.answering import is_below, unfit_inputs
from spscore.metrics.drift import measure_drift
from spscore.metrics.figures import confidence_of
from spscore.options.declaration import method_takes, with_arguments
from spscore.options.verbs import PredictorOptions
from spscore.outputs.arrangement import ranked_candidates
from spscore.scoring.large_model import LargeModel, running_beside
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Recording
from spscore.scoring.scorer import Scorer
from spscore.store.bundle import open_bundle
from spscore.store.dump import P_CORRECT, PART, REFERENCE, STAGE, Dump
from spscore.store.threshold import Rule
from spscore.tasks.files import example_row
from spscore.tasks.probabilities import softmax

DRIFT_ROWS = 1000


@dataclass(frozen=True)
class Entity:
    """An entity that a tagger found. `start` and `end` count characters, with given words joined by single spaces.

    With `unit="entity"`, the last three attributes are the deployed method's for this entity. Otherwise `confidence`
    is the product over its words, `abstain` is its example's, and `p_correct` is None.
    """

    text: str
    start: int
    end: int
    type: str
    confidence: float
    abstain: bool
    p_correct: float | None = None


@dataclass(frozen=True)
class Decision:
    """What a `Predictor` makes of one example.

    Attributes:
        prediction: The model's prediction, whether or not it abstains. A multi-label model's is a list of labels.
        confidence: The deployed method's confidence in it.
        abstain: Whether the example should go to review.
        p_correct: The chance that the prediction is right, or None if `calibrate` stored no map for it.
        probabilities: The model's probability for each candidate. The prediction is first, then the likeliest.
            For a multi-label model, it is each label's probability of applying, the likeliest first.
        truncated: Whether the example was cut to fit the model.
        entities: The entities that a tagger found, in the text's order.
        parts: With a `unit`, the decision on each entity or label. The example then abstains if any part does, and its
            confidence is that of the least sure part, or 1 if it has none.
        stage: In a cascade, 1 if the small model answers and 2 if it hands the example on. `confidence` is then the
            MaxProb of the model that made the prediction. Without `then`, an example of stage 2 abstains.
    """

    prediction: str | list[str]
    confidence: float
    abstain: bool
    p_correct: float | None = field(default=None, compare=False)
    probabilities: dict[str, float] = field(default_factory=dict, compare=False, repr=False)
    truncated: bool = field(default=False, compare=False)
    entities: tuple[Entity, ...] = field(default=(), compare=False, repr=False)
    parts: dict[str, "Decision"] = field(default_factory=dict, compare=False, repr=False)
    stage: int | None = field(default=None, compare=False, repr=False)

    @property
    def runners_up(self) -> list[tuple[str, float]]:
        """The prediction's rivals with their probabilities, the likeliest first."""
        if isinstance(self.prediction, list):
            return [(label, share) for label, share in self.probabilities.items() if label not in self.prediction]
        return list(self.probabilities.items())[1:]

    @property
    def answer(self) -> str | list[str] | None:
        """The prediction, or None if the model abstains."""
        return None if self.abstain else self.prediction

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and the `answer` as plain values, which `json.dumps` takes.

        Example:
            >>> json.dumps(predictor.predict("A fine film.").to_dict())
        """
        return {
            "answer": self.answer,
            **{one.name: copy(getattr(self, one.name)) for one in fields(self)},
            "entities": [asdict(entity) for entity in self.entities],
            "parts": {name: part.to_dict() for name, part in self.parts.items()},
        }


@dataclass(frozen=True)
class _Watched:
    """What the test for drift keeps of an example. With a unit, it has a confidence for each part."""

    confidences: list[float]
    answered: int
    group: int


class Predictor:
    """A bundle, loaded once, that answers or abstains on single examples.

    It applies the method and the threshold that `calibrate` stored in the bundle. Threads may share it.
    If the bundle has a cascade, `then` names the large model, which is loaded too.

    Attributes:
        method: The name of the deployed method.
        threshold: An example is answered if its confidence is at least this. It may be set, for this object alone.
        drifted: Whether the last 1,000 examples' confidences differ from the held-out rows'. None if too few to tell.

    Example:
        >>> predictor = spscore.Predictor("nli")
        >>> predictor.predict({"premise": "A dog runs.", "hypothesis": "An animal moves."}).answer
    """

    __doc__ = with_arguments(__doc__, PredictorOptions)

    @method_takes(PredictorOptions)
    def __init__(self, options: PredictorOptions) -> None:
        bundle = open_bundle(options.model)
        stored = require_threshold(bundle, RunOptions.of(options).variant)
        self._reading, running = ReadOptions.of(options), RunOptions.of(options, settings_of(stored.conditions, bundle))
        self._scorer = scorer = Scorer(bundle, running, single_examples=True)
        # A cascade reports MaxProb, which both its models have, whatever method hands the rows on.
        estimators = estimators_named([stored.method])[0 if stored.cascade else -1 :]
        self._deployment = Deployment.load(bundle, scorer.conditions, estimators, stored)
        self._recording = self._deployment.recording(scorer)
        scorer.load(self._recording)
        self._task, self._large = scorer.task, None
        if options.then is not None:
            large, settings = large_bundle(options.then, bundle, stored)
            self._large = LargeModel(scorer, Scorer(large, running_beside(scorer, settings), single_examples=True))
            self._large.scorer.load(Recording())
        elif stored.cascade:
            note_missing_stage(bundle, stored.cascade, f"then={stored.cascade.model!r}")
        is_plain = stored.method == REFERENCE and not (stored.cascade or stored.per)
        self._short = scorer.short_examples(self._reading, self._recording) if is_plain else None
        self._map = self._deployment.map_under(scorer.conditions)
        self._recent: deque[_Watched] = deque(maxlen=DRIFT_ROWS)
        self._since_warning_check = 0
        self._lock = threading.Lock()

    @property
    def _rule(self) -> Rule:
        assert self._deployment.rule is not None
        return self._deployment.rule

    @property
    def method(self) -> str:
        return self._rule.method

    @method.setter
    def method(self, name: str) -> None:
        if name != self.method:
            raise InputError(f"the threshold is for {self.method}.\nTo deploy another method, calibrate with it.")

    @property
    def threshold(self) -> float | None:
        return self._rule.threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
            raise InputError(f"a threshold is a number, not {quoted(threshold)}.")
        rule = replace(self._rule, threshold=float(threshold), per=None, group_thresholds={})
        self._deployment = replace(self._deployment, rule=rule)

    def predict(self, example: str | Mapping[str, object]) -> Decision:
        """Score one example, and decide whether to answer it.

        Args:
            example: One text, or a row as `score` reads it. A label in it is ignored.

        Returns:
            A `Decision` with the `prediction`, its `confidence`, whether to `abstain`, the `answer`, and more.

        Example:
            >>> predictor.predict("The plot is thin, but the acting is superb.").abstain
        """
        row = example_row(example, self._reading)
        if self._short and (score := self._short.score(row)):
            decision = self._decision_on(score.logits)
            self._watch_for_drift(self._watched(decision, score.group_hash))
            return decision
        return self._predicted([row])[0]

    def predict_many(self, examples: Iterable[str | Mapping[str, object]]) -> list[Decision]:
        """Score examples in batches, which is faster than one at a time.

        Args:
            examples: Texts or rows, in any iterable. A DataFrame or an Arrow table gives its rows.

        Returns:
            A `Decision` for each example, in the same order.

        Example:
            >>> [decision.answer for decision in predictor.predict_many(["A fine film.", "Dull."])]
        """
        given: Any = examples
        if hasattr(given, "itertuples"):
            given = given.to_dict("records")
        elif hasattr(given, "to_pylist"):
            given = given.to_pylist()
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise InputError(f"predict_many takes a list of examples, not a value of type {type(given).__name__}.")
        return self._predicted(given)

    @property
    def drifted(self) -> bool | None:
        with self._lock:
            recent = list(self._recent)
        if not (recent and self._rule.profile):
            return None
        confidences = np.array([confidence for one in recent for confidence in one.confidences])
        groups = np.array([one.group for one in recent for _ in one.confidences], np.int64)
        return measure_drift(self._rule.profile, confidences, groups).drifted

    def _decision_on(self, logits: Floats32) -> Decision:
        """Decide by MaxProb on a classifier's example that is neither empty nor truncated."""
        probabilities, rule = softmax(logits), self._rule
        ranked = sorted(
            zip(self._scorer.conditions.labels, probabilities.tolist(), strict=True), key=lambda one: -one[1]
        )
        (prediction, confidence), best = ranked[0], probabilities.max()
        abstain = bool(is_below(best, np.asarray(rule.threshold), rule))
        p_correct = float(mapped(best, self._map)) if self._map else None
        return Decision(prediction, confidence, abstain, p_correct, dict(ranked))

    def _predicted(self, examples: Iterable[object]) -> list[Decision]:
        # The columns are chosen from an example's keys, so only examples with the same keys are read together.
        alike = defaultdict[frozenset[str], list[Record]](list)
        for number, example in enumerate(examples, 1):
            row = example_row(example, self._reading)
            alike[frozenset(row)].append(Record(number, row, text_characters(row)))
        decided: dict[int, tuple[Decision, _Watched]] = {}
        for records in alike.values():
            decided |= zip((record.line for record in records), self._decided(records), strict=True)
        for _, (_, watched) in sorted(decided.items()):
            self._watch_for_drift(watched)
        return [decided[number][0] for number in sorted(decided)]

    def _decided(self, records: Sequence[Record]) -> Iterator[tuple[Decision, _Watched]]:
        """Return the decision on each example, and what the test for drift keeps of it."""
        examples, rows, owners = self._scorer.score_examples(records, self._reading, self._recording)
        rows = self._with_groups(rows, records, owners)
        rows = self._deployment.decide(rows, self._recording) if len(rows) else rows
        decisions = list(self._decisions(rows, self.method)) if len(rows) else []
        if self._scorer.conditions.unit:
            decisions = _of_examples(examples, rows.column(PART).to_pylist(), decisions, owners)
            # An example that has no parts goes to review too, if its text is empty or was cut.
            unfit, shown = unfit_inputs(examples, self._rule).tolist(), self._task.output.label_probabilities(examples)
            decisions = [
                replace(decision, abstain=decision.abstain or is_unfit, probabilities=probabilities)
                for decision, is_unfit, probabilities in zip(decisions, unfit, shown, strict=True)
            ]
        watched = list(map(self._watched, decisions, examples.array("group_hash").tolist()))
        if self._rule.cascade:
            examples, decisions = self._with_second_stage(rows, decisions, records)
        if examples.has("entities"):
            decisions = list(map(_with_entities, decisions, examples.column("entities").to_pylist()))
        return zip(decisions, watched, strict=True)

    def _with_second_stage(
        self, rows: Dump, decisions: list[Decision], records: Sequence[Record]
    ) -> tuple[Dump, list[Decision]]:
        """Hand the examples of stage 2 to the large model, if there is one."""
        if self._large:
            handed = list(compress(records, rows.handed_on))
            answers = self._large.score_examples(handed, self._reading) if handed else None
            rows = joined_rows(rows, answers, self._rule, self._large)
            decisions = list(self._decisions(rows, REFERENCE))
        return rows, [
            replace(one, stage=stage) for one, stage in zip(decisions, rows.array(STAGE).tolist(), strict=True)
        ]

    def _probabilities(self, dump: Dump) -> Iterable[dict[str, float]]:
        if not dump.has("logits"):
            return ({} for _ in range(len(dump)))
        if self._task.output.has_runners_up:
            return map(dict, ranked_candidates(dump, self._task))
        return self._task.output.label_probabilities(dump)

    def _decisions(self, dump: Dump, method: str) -> Iterator[Decision]:
        return map(
            Decision,
            dump.column("prediction").to_pylist(),
            confidence_of(dump, method).tolist(),
            dump.column("abstain").to_pylist(),
            dump.column(P_CORRECT).to_pylist() if dump.has(P_CORRECT) else repeat(None),
            self._probabilities(dump),
            dump.column("truncated").to_pylist(),
        )

    def _with_groups(self, dump: Dump, records: Sequence[Record], owners: Ints) -> Dump:
        """Add the column that picks each row's threshold. `owners` has each row's place in `records`."""
        per = self._rule.per
        for name in with_group_column(self._reading, per, self._scorer.conditions.unit).keep:
            keys = [key for key in records[0].cells if plain(key) == plain(name)]
            if not keys:
                raise InputError(
                    f"{dump.name}, row {records[0].line}: has no {quoted(name)}, which picks its threshold."
                )
            values = np.array([cell_text(one.cells[keys[0]]) or "" for one in records])
            dump = dump.with_column(per or name, values[owners])
        return dump

    def _watched(self, decision: Decision, group: int) -> _Watched:
        parts = list(decision.parts.values()) if self._scorer.conditions.unit else [decision]
        return _Watched([part.confidence for part in parts], sum(not part.abstain for part in parts), group)

    def _watch_for_drift(self, watched: _Watched) -> None:
        with self._lock:
            self._recent.append(watched)
            self._since_warning_check = (self._since_warning_check + 1) % DRIFT_ROWS
            if self._since_warning_check:
                return
            recent = list(self._recent)
        if self.drifted:
            coverage = sum(one.answered for one in recent) / max(1, sum(len(one.confidences) for one in recent))
            rule = self._rule.of_first_stage if self._rule.cascade else self._rule
            warn_of_drift(f"the last {DRIFT_ROWS:,} examples", rule, coverage)


def _of_examples(examples: Dump, names: Sequence[str], decisions: Sequence[Decision], owners: Ints) -> list[Decision]:
    """Gather the decisions on parts into one for each example."""
    parts: list[dict[str, Decision]] = [{} for _ in range(len(examples))]
    for owner, name, decision in zip(owners.tolist(), names, decisions, strict=True):
        parts[owner][name] = decision
    predictions, truncated = (examples.column(name).to_pylist() for name in ("prediction", "truncated"))
    return [
        Decision(
            prediction,
            min((part.confidence for part in own.values()), default=1.0),
            any(part.abstain for part in own.values()),
            truncated=was_cut,
            parts=own,
        )
        for prediction, was_cut, own in zip(predictions, truncated, parts, strict=True)
    ]


def _with_entities(decision: Decision, found: Sequence[Mapping[str, Any]]) -> Decision:
    parts = list(decision.parts.values()) or [Decision("", one["confidence"], decision.abstain) for one in found]
    entities = (
        Entity(one["text"], one["start"], one["end"], one["type"], part.confidence, part.abstain, part.p_correct)
        for one, part in zip(found, parts, strict=True)
    )
    return replace(decision, entities=tuple(entities))
