"""Choosing a cascade's thresholds on held-out rows, and setting it beside each of its models alone."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.gold_sheet import FILL_IN
from spscore.adapters.rows import named_rows
from spscore.arrays import Bools, Floats, Ints
from spscore.calibration.heldout import without_trained_rows
from spscore.calibration.probabilities import FEWEST_GROUPS
from spscore.data.dataset import Dataset
from spscore.data.list_arrays import list_lengths, row_sums
from spscore.errors import InputError, counted
from spscore.estimators.folds import assign_folds
from spscore.metrics.answering import answerable_rows, empty_texts, is_never_truncated
from spscore.metrics.cascade_thresholds import COVERAGE_TOLERANCE, AgreementProof, Pair, Stage, Stages, proof_rows
from spscore.metrics.decisions import row_costs
from spscore.metrics.drift import heldout_profile
from spscore.metrics.figures import confidence_of
from spscore.metrics.grouped_risk import largest_group_of
from spscore.metrics.labelling import DRAW_COLUMNS, Drawn, with_drawn_labels
from spscore.metrics.operating_point import (
    Calibrated,
    CascadeChoice,
    OperatingPoint,
    System,
    Target,
    groups_with_copies,
)
from spscore.metrics.reliability import monotone_points
from spscore.metrics.scale import scale_of
from spscore.metrics.thresholds import Candidates, Cut
from spscore.scoring.large_model import LargeModel
from spscore.scoring.large_scores import LargeScores
from spscore.store.dictionaries import concatenated
from spscore.store.dump import REFERENCE, Dump, require_labelled
from spscore.store.journal import Journal
from spscore.store.threshold import NEVER, Cascade
from spscore.tasks.catalog import task_named
from spscore.tasks.units import ROW

log = logging.getLogger(__name__)

OTHER_COLUMNS = "\nA dump is joined by the texts that its prompt read. If those are other columns, name its bundle."
ESTIMATE_ROWS = 100
"""How many of the rows that the proof did not need are run, to estimate the small model's own agreement."""
LEAST_GAIN = 1.1
"""A cascade that is not this many times as fast as the large model does not repay keeping two models."""


@dataclass(frozen=True)
class HeldoutRun:
    """The large model, with the held-out files that it may be asked about."""

    model: LargeModel
    examples: Sequence[Dataset]
    journal: Journal

    def answers(self, rows: Dump) -> Dump:
        """Score the examples behind some of the small model's rows, and return them in the same order."""
        wanted, parts = _keys(rows.table), list[pa.Table]()
        for examples in self.examples:
            masks = (np.asarray(pc.is_in(_keys(part), wanted)) for part in examples.spool)
            stream = self.model.stream(examples, masks, self.journal)
            parts += stream.tables()
        table = concatenated(parts)
        return Dump(self.model.name, table.take(pc.index_in(wanted, _keys(table))), stream.provenance)


def _keys(table: pa.Table) -> pa.Array:
    """Several files may have the same ids, and several rows the same texts."""
    return pc.binary_join_element_wise(table["id"], table["content_hash"].cast(pa.string()), " ").combine_chunks()


@dataclass(frozen=True)
class _Found:
    """One method's cascade, and how each way of running the models fares."""

    method: str
    pair: Pair | None
    rows: int
    small: System
    large: System
    cascade: System | None = None
    rows_needed: int | None = None


def choose_cascade(
    heldout: Dump,
    choosing: Dump,
    methods: Sequence[str],
    target: Target,
    second: HeldoutRun | LargeScores,
    seconds_per_row: float | None,
) -> Calibrated:
    """Find each method's cascade on `choosing`, which is all or part of `heldout`, and take the best.

    `seconds_per_row` is the time that the small model took.
    """
    everything = choosing
    if target.needs_labels:
        choosing = _random_labelled_rows(choosing)
        if isinstance(second, HeldoutRun):
            choosing = without_trained_rows(choosing, second.model.scorer.bundle.path)
        elif made_by := second.dump.provenance.scored_by:
            choosing = without_trained_rows(choosing, Path(made_by.model))
    if isinstance(second, LargeScores):
        _require_every_row(second, choosing)
    # Taking the best of several methods is one more choice made on these rows, so the methods share delta.
    shared, answers = replace(target, delta=target.delta / len(methods)), None
    if target.agreement:
        agreement = _Agreement(choosing, second, target.agreement)
        choosing, found = agreement.rows, [agreement.cascade(method, shared.delta) for method in methods]
        asked = agreement.asked
    else:
        answers, asked = second.answers(choosing), np.ones(len(choosing), bool)
        found = [_with_labels(choosing, answers, method, shared) for method in methods]
    found.sort(key=_loss_of)
    best, judged = found[0], heldout.labelled
    outcome = Calibrated(
        met=best.pair is not None,
        labelled=int(judged.sum()),
        mistakes=int((judged & ~heldout.correct).sum()),
        target_risk=target.risk,
        target_coverage=None,
        delta=target.delta,
        cost_wrong=target.cost_wrong,
        cost_review=target.cost_review,
        cost=best.cascade.cost if best.cascade else None,
        method=None,
        threshold=None,
        thresholds=tuple(_point(choosing, one, target) for one in found),
    )
    large = second.model if isinstance(second, HeldoutRun) else second
    systems = _timed(best, choosing, asked, seconds_per_row, large)
    choice = CascadeChoice(
        model=large.name,
        target_agreement=target.agreement,
        cost_then=target.cost_then,
        large_rows=int(asked.sum()),
        small=systems[0],
        large=systems[1],
        cascade=systems[2],
        drawback=_drawback(*systems, target),
    )
    if best.pair is None or best.cascade is None:
        return replace(outcome, cascade=choice)
    # The small model's share of each label is not the cascade's, so only the confidences are tested for drift.
    profile = replace(heldout_profile(everything, best.method), predictions={})
    return replace(
        outcome,
        method=best.method,
        threshold=outcome.thresholds[0].threshold,
        profile=profile,
        unit=ROW,
        scale=scale_of(np.array(profile.quantiles)),
        reviews_truncated=is_never_truncated(choosing),
        cascade=replace(choice, rule=_rule(best, choosing, answers, large, target)),
    )


def _random_labelled_rows(dump: Dump) -> Dump:
    """Of labels that were drawn at unequal rates, only a plain random part can stand for both stages' rows."""
    if (drawn := Drawn.of(dump)) is None:
        return dump.take(np.flatnonzero(require_labelled(dump).labelled))
    rows, blank = drawn.evenly(np.arange(len(dump)))
    if blank:
        raise InputError(f"{dump.name}: {counted(blank, 'drawn row')} left without a label.\n{FILL_IN}")
    return require_labelled(with_drawn_labels(dump).take(rows).without(*DRAW_COLUMNS))


def _require_every_row(scores: LargeScores, rows: Dump) -> None:
    """The rows that have an answer may have been chosen for their confidence, and then cannot stand for the others."""
    if (missing := scores.positions_of(rows) < 0).any():
        raise InputError(
            f"{scores.name}: has no answer for {int(missing.sum()):,} of the rows of {rows.name}: "
            f"{named_rows(rows.column('id').filter(missing).to_pylist())}.\n"
            "Have the large model answer a random sample of the rows, and calibrate on a file of just those."
            + (OTHER_COLUMNS if scores.dump.provenance.conditions.prompt else "")
        )


def _stage(dump: Dump, method: str) -> Stage:
    return Stage(confidence_of(dump, method), dump.labelled & ~dump.correct, answerable_rows(dump))


class _Agreement:
    """A sample of the pool, on whose rows the large model runs when they are first asked about."""

    def __init__(self, pool: Dump, second: HeldoutRun | LargeScores, agreement: float) -> None:
        self._second, self._agreement = second, agreement
        self.rows = pool
        if isinstance(second, HeldoutRun):
            self.rows = pool.take(proof_rows(pool.array("group_hash"), agreement))
        self.asked, self._differing = np.zeros((2, len(self.rows)), bool)
        if isinstance(second, LargeScores) and self._ask(np.arange(len(pool))).unanswered.all():
            raise InputError(f"{pool.name}: the large model answered none of its rows.")

    def _ask(self, rows: Ints) -> Dump:
        """Return the large model's answers to these rows, and note where they differ from the small one's."""
        answers = self._second.answers(own := self.rows.take(rows))
        # The requests that failed may be those on which the models differ, so they count against the agreement.
        self._differing[rows] = ~task_named(own.provenance.task).output.agrees(own, answers) | answers.unanswered
        self.asked[rows] = True
        return answers

    def _differs(self, rows: Ints) -> Bools:
        if len(new := rows[~self.asked[rows]]):
            self._ask(new)
        return np.asarray(self._differing[rows])

    def cascade(self, method: str, delta: float) -> _Found:
        first, count = _stage(self.rows, method), len(self.rows)
        proof = AgreementProof(groups_with_copies(self.rows, first.confidence), self._agreement, delta)
        threshold = proof.lowest_threshold(first.confidence, first.offered, self._differs)
        large = System(handed_on=1, coverage=1, agreement=1)
        if threshold is None:
            needed = max(proof.fewest_rows, count + 1)
            return _Found(method, None, count, System(handed_on=0, coverage=1), large, rows_needed=needed)
        kept = first.answers(threshold)
        cascade = System(
            handed_on=float(1 - kept.mean()), coverage=1, agreement=1 - float(self._differing[kept].sum()) / count
        )
        small = System(handed_on=0, coverage=1, agreement=1 - self._disagreements() / count)
        return _Found(method, Pair(threshold, 0.0), count, small, large, cascade)

    def _disagreements(self) -> float:
        """Count them among the rows that were run, and estimate them from a sample among the others."""
        known, others = float(self._differing.sum()), np.flatnonzero(~self.asked)
        sample = others[np.argsort(self.rows.array("content_hash")[others], kind="stable")[:ESTIMATE_ROWS]]
        return known + (len(others) * float(self._differs(sample).mean()) if len(others) else 0)


def _with_labels(rows: Dump, answers: Dump, method: str, target: Target) -> _Found:
    first, second = _stage(rows, method), _stage(answers, REFERENCE)
    second = replace(second, offered=second.offered & ~empty_texts(rows))
    stages = Stages(first, second, groups_with_copies(rows, first.confidence))

    def alone(candidates: Candidates) -> Cut | None:
        if target.costs:
            return candidates.cheapest(*target.costs)
        return candidates.guaranteed(target.risk or 0, target.delta)

    def together(part: Stages) -> Pair | None:
        if target.costs:
            return part.cheapest(*target.costs, target.cost_then or 0)
        return part.guaranteed(target.risk or 0, target.delta)

    def measured(choose: Callable[[Stages], Pair | None], pair: Pair) -> System:
        handed, answered, wrong = stages.outcome(pair)
        return System(
            handed_on=float(handed.mean()),
            coverage=float(answered.mean()),
            risk=float(wrong.sum() / answered.sum()) if answered.any() else None,
            cost=_cost_out_of_fold(stages, assign_folds(rows), choose, target) if target.costs else None,
        )

    def only_small(part: Stages) -> Pair:
        return Pair(part.first.threshold(part.groups, alone), None)

    def only_large(part: Stages) -> Pair:
        return Pair(None, part.second.threshold(part.groups, alone))

    small, large = measured(only_small, only_small(stages)), measured(only_large, only_large(stages))
    if (pair := together(stages)) is None or pair == Pair(None, None):
        return _Found(method, None, len(rows), small, large)
    return _Found(method, pair, len(rows), small, large, measured(together, pair))


def _cost_out_of_fold(stages: Stages, folds: Ints, choose: Callable[[Stages], Pair | None], target: Target) -> float:
    """Return the cost per row, each under the pair that the other folds choose. Its own fold would flatter it."""
    assert target.costs is not None
    total = 0.0
    for fold in np.unique(folds):
        others = stages.take(np.flatnonzero(folds != fold))
        pair = (choose(others) if len(others.groups) else None) or Pair(None, None)
        handed, answered, wrong = stages.take(np.flatnonzero(folds == fold)).outcome(pair)
        total += row_costs(answered, ~wrong, *target.costs).sum()
        total += (target.cost_then or 0) * handed.sum()
    return float(total / len(folds))


def _loss_of(found: _Found) -> tuple[float, float]:
    if (cascade := found.cascade) is None:
        return math.inf, 0
    return -cascade.coverage if cascade.cost is None else cascade.cost, cascade.handed_on


def _point(rows: Dump, found: _Found, target: Target) -> OperatingPoint:
    pair, cascade = found.pair, found.cascade
    threshold = None if pair is None else NEVER if pair.first is None else pair.first
    return OperatingPoint(
        method=found.method,
        met=pair is not None,
        guaranteed=pair is not None and not target.costs,
        threshold=threshold,
        rows=found.rows,
        groups=rows.group_count(),
        design_effect=1,
        largest_group=largest_group_of(rows.array("group_hash")),
        coverage=cascade.coverage if cascade else 0,
        risk=cascade.risk if cascade else None,
        risk_bound=target.risk if pair else None,
        rows_needed=found.rows_needed,
        cost=cascade.cost if cascade else None,
    )


def _handed(found: _Found, rows: Dump) -> Bools:
    assert found.pair is not None
    return found.pair.hands_on(_stage(rows, found.method))


def _timed(
    found: _Found, rows: Dump, asked: Bools, small_seconds: float | None, large: LargeModel | LargeScores
) -> tuple[System, System, System | None]:
    """Add the time per row. The large model's is scaled by the rows' tokens, since unsure rows tend to be longer."""
    small = replace(found.small, seconds_per_row=small_seconds)
    if not isinstance(large, LargeModel) or (seconds := large.scorer.seconds_per_row) is None:
        return small, found.large, found.cascade
    lengths = rows.column("text_lengths").combine_chunks()
    tokens = 1 + row_sums(np.asarray(lengths.flatten()), list_lengths(lengths))
    each: Floats = seconds * tokens / tokens[asked].mean()
    cascade = found.cascade
    if cascade and small_seconds is not None:
        cascade = replace(cascade, seconds_per_row=small_seconds + float(each[_handed(found, rows)].sum()) / len(rows))
    return small, replace(found.large, seconds_per_row=float(each.mean())), cascade


def _drawback(small: System, large: System, cascade: System | None, target: Target) -> str | None:
    """Return why one model alone would do as well as the cascade, or None if the cascade is worth it."""
    if cascade is None:
        return None
    if cascade.cost is not None:
        if (small.cost or 0) <= cascade.cost or not cascade.handed_on:
            return "the small model alone costs no more"
        return "the large model alone costs no more" if (large.cost or 0) <= cascade.cost else None
    if not cascade.handed_on:
        return "the small model alone meets the target"
    if target.risk and small.coverage >= cascade.coverage:
        return "the small model alone answers as many rows"
    if target.risk and cascade.coverage > large.coverage + COVERAGE_TOLERANCE:
        return None
    if cascade.handed_on * LEAST_GAIN > 1:
        return "it hands on nearly every row"
    if cascade.seconds_per_row and cascade.seconds_per_row * LEAST_GAIN > (large.seconds_per_row or math.inf):
        return "the large model alone is about as fast, or faster"
    return None


def _rule(found: _Found, rows: Dump, answers: Dump | None, large: LargeModel | LargeScores, target: Target) -> Cascade:
    assert found.pair is not None
    assert found.cascade is not None
    if isinstance(large, LargeModel):
        rule = Cascade(model=large.name, is_bundle=True, conditions=large.conditions.for_method(uses_samples=False))
    else:
        run = large.dump.provenance
        model = run.scored_by.model if run.scored_by else large.name
        rule = Cascade(
            model=model,
            is_bundle=run.scored_by is not None,
            conditions=large.conditions,
            log_model=run.log_model,
            method=large.method,
        )
    rule = replace(
        rule,
        threshold=found.pair.second,
        handed_on=found.cascade.handed_on,
        target_agreement=target.agreement,
        cost_then=target.cost_then,
    )
    if answers is None:
        return rule
    rule = replace(rule, reviews_truncated=is_never_truncated(answers))
    # The large model is right less often on the rows that are handed on than on others that it is as sure of.
    if (handed := _handed(found, rows) & ~answers.unanswered).sum() < FEWEST_GROUPS:
        return rule
    confidences, probabilities = monotone_points(confidence_of(answers, REFERENCE)[handed], answers.correct[handed])
    return replace(rule, confidences=tuple(confidences.tolist()), probabilities=tuple(probabilities.tolist()))
