"""A cascade in a dump: marking the rows that are handed on, and joining the second stage's answers to them."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.rows import named_rows
from spscore.calibration.decisions import require_same_model, with_abstentions
from spscore.calibration.in_bundle import set_threshold_again
from spscore.data.dataset import Dataset
from spscore.errors import InputError, counted, shell_words
from spscore.metrics.answering import abstentions, empty_texts
from spscore.metrics.figures import confidence_of
from spscore.metrics.labelling import JUDGED
from spscore.options.forms import PathLike
from spscore.scoring.large_model import LargeModel, is_bundle
from spscore.scoring.large_scores import LargeScores
from spscore.store.bundle import Bundle, open_bundle
from spscore.store.dump import (
    BUILTIN,
    CONFIDENCE,
    FIRST_CONFIDENCE,
    P_CORRECT,
    REFERENCE,
    SAMPLED_ANSWERS,
    SPREAD,
    STAGE,
    AppliedThreshold,
    Dump,
    Handover,
    Provenance,
)
from spscore.store.dump_stream import DumpStream, RowCursor
from spscore.store.hashes import record_hash
from spscore.store.journal import Journal
from spscore.store.threshold import Cascade, Rule, StoredThreshold
from spscore.tasks.catalog import task_named

log = logging.getLogger(__name__)

_OF_ESTIMATORS = ("samples", "hidden", "calibrator_logits", SPREAD, SAMPLED_ANSWERS)
"""Only the first stage records these."""
_OF_THE_ROW = ("id", "content_hash", "group_hash", STAGE, "abstain")
_OF_ANY_MODEL = ("prediction", *JUDGED, "option_names", "text_lengths", "truncated")


def large_bundle(then: PathLike, small: Bundle, stored: StoredThreshold | None) -> tuple[Bundle, dict[str, object]]:
    """Open the bundle that `then` names, with the settings of its run. Refuse one that the cascade was not set for."""
    if not is_bundle(then):
        hint = "\nTo join answers that were made elsewhere, score without --then, and give them to `eval --then`."
        raise InputError(f"--then {then}: is not a bundle.{hint}")
    if stored is None or (cascade := stored.cascade) is None:
        command = shell_words(["spscore", "calibrate", "HELDOUT", f"--model={small.path}", f"--then={then}"])
        raise InputError(f"{small.path}: has no cascade for --then.\nSet one: {command} --target-agreement 0.97")
    if not cascade.conditions.holds_for(bundle := open_bundle(then)):
        other = replace(stored, cascade=replace(cascade, model=str(then), is_bundle=True))
        raise InputError(
            f"{then}: is not the large model that the cascade of {small.path} was set for, which was {cascade.model}.\n"
            f"{set_threshold_again(small.path, other, stored.conditions)}"
        )
    return bundle, cascade.conditions.settings | cascade.conditions.variant.keywords


def note_missing_stage(bundle: Bundle, cascade: Cascade, flag: str) -> None:
    """Say what becomes of the rows that are handed on, in a run that has no second stage."""
    if cascade.is_bundle:
        message = "%s: hands its unsure rows to %s. Without it they get stage 2, and are not answered.\nAdd %s"
        log.warning(message, bundle.path, cascade.model, flag)
    else:
        log.info("%s: the rows with stage 2 are to be sent on. `spscore eval --then` joins their answers", bundle.path)


def with_stage(rows: Dump, rule: Rule) -> Dump:
    """The first stage hands on the rows that it does not answer, unless the second would answer none either."""
    hands_on = rule.cascade is not None and rule.cascade.threshold is not None
    return rows.with_column(STAGE, (1 + (rows.array("abstain") & hands_on)).astype(np.int8))


def with_stages(dump: DumpStream, rule: Rule) -> DumpStream:
    """Apply a cascade's first threshold. Until the second stage has answered them, the rows of stage 2 abstain."""
    dump = with_abstentions(dump, rule.of_first_stage)
    run, names = dump.provenance.clear_of([STAGE, FIRST_CONFIDENCE])
    run = replace(run, cascade=Handover(Rule(**rule.rule_fields())))
    return dump.map(lambda block: with_stage(replace(block, table=block.table.rename_columns(names)), rule), run)


def without_waiting_stage(dump: DumpStream) -> DumpStream:
    """Under another threshold, the marks of a cascade whose second stage has not run would mean nothing."""
    if dump.provenance.cascade is None or dump.provenance.has_two_models:
        return dump
    return dump.map(lambda block: block.without(STAGE), replace(dump.provenance, cascade=None))


def joined_rows(first: Dump, second: Dump | None, rule: Rule, large: LargeModel | None) -> Dump:
    """Put the second stage's answers in place of the first's. `second` has one for each row of stage 2, if any.

    A row that the second stage left unanswered keeps the first's prediction, and goes to review.
    """
    assert rule.cascade is not None
    cascade, names, own = rule.cascade, _joined_columns(first, rule.cascade, large), first.table
    columns, abstain = {name: own[name] for name in names}, first.array("abstain").copy()
    if second is not None:
        rows, given = np.flatnonzero(first.handed_on), np.flatnonzero(~second.unanswered)
        abstain[rows] = abstentions(second, cascade.of_second_stage) | empty_texts(first)[rows]
        if cascade.confidences:
            mapped = np.interp(confidence_of(second, REFERENCE), cascade.confidences, cascade.probabilities)
            second = second.with_column(P_CORRECT, mapped)
        source = np.arange(len(first))
        source[rows[given]] = len(first) + given
        for name in (name for name in names if name not in (*_OF_THE_ROW, *first.provenance.kept) and second.has(name)):
            columns[name] = pa.chunked_array(
                [*own[name].chunks, *second.column(name).cast(own[name].type).chunks]
            ).take(source)
    joined = replace(first, table=pa.table(columns | {"abstain": abstain}))
    return joined.with_column(FIRST_CONFIDENCE, confidence_of(first, rule.method))


def _joined_columns(first: Dump, cascade: Cascade, large: LargeModel | None) -> list[str]:
    """Return the columns that mean the same in both stages."""
    run = first.provenance
    names = [name for name in first.table.column_names if name.removeprefix(CONFIDENCE) in (name, REFERENCE)]
    if not (cascade.confidences or P_CORRECT in run.kept):
        names = [name for name in names if name != P_CORRECT]
    if large and large.has_same_outputs:
        only_first = {*_OF_ESTIMATORS, *task_named(run.task).runner.columns} - set(large.scorer.task.runner.columns)
        return [name for name in names if name in run.kept or name not in only_first]
    shared = (*_OF_THE_ROW, *_OF_ANY_MODEL, P_CORRECT, CONFIDENCE + REFERENCE, *run.kept)
    return [name for name in names if name in shared]


def with_large_model(first: DumpStream, large: LargeModel, examples: Dataset, journal: Journal) -> DumpStream:
    """Run the large model on the rows of stage 2. `examples` are all the file's, as that model reads them."""
    answers = large.stream(examples, (block.handed_on for block in first.blocks()), journal)
    return _with_second_stage(first, answers, large.name, large)


def _with_second_stage(first: DumpStream, second: DumpStream, name: str, large: LargeModel | None = None) -> DumpStream:
    """Join the answers to the rows of stage 2, block by block. `name` is that of their bundle or log."""
    run = first.provenance
    assert run.cascade is not None
    rule = run.cascade.rule

    def tables() -> Iterator[pa.Table]:
        answers = RowCursor(second.tables())
        for block in first.blocks():
            table = answers.next_rows(int(block.handed_on.sum()))
            rows = None if table is None else Dump(name, table, second.provenance)
            yield joined_rows(block, rows, rule, large).table

    joined = DumpStream(first.name, first.rows, _joined_provenance(run, name, large), tables)
    return replace(joined, provenance=task_named(run.task).output.summarised(joined))


def _joined_provenance(run: Provenance, name: str, large: LargeModel | None) -> Provenance:
    """A cascade is another model than the small one, so nothing that was fitted for that holds for its dump."""
    assert run.cascade is not None
    assert run.threshold is not None
    assert run.scored_by is not None
    rule, drift = run.cascade.rule, run.threshold
    assert rule.cascade is not None
    second = rule.cascade.conditions, rule.cascade.log_model
    model_hash = record_hash([run.conditions.model_hash, second, rule.method, rule.threshold, rule.reviews_truncated])
    flags = (*run.scored_by.flags, f"--then={name}") if large else run.scored_by.flags
    return replace(
        run,
        scored_by=replace(run.scored_by, flags=flags),
        conditions=replace(run.conditions, model_hash=model_hash, predict="plain"),
        passes=0,
        cascade=replace(run.cascade, answered_by=name),
        threshold=AppliedThreshold(**rule.rule_fields(), drifted=drift.drifted, drift_tested=drift.drift_tested),
        p_correct=replace(run.p_correct, method="both stages") if run.p_correct and rule.cascade.confidences else None,
        fits={},
        fitted_on={},
        calibrators={},
        origins={REFERENCE: BUILTIN},
    )


def waiting_cascade(dump: Dump) -> Cascade:
    """Return the cascade whose first stage made the dump. Refuse a dump that waits for no answers."""
    handover = dump.provenance.cascade
    if handover is None or handover.rule.cascade is None:
        raise InputError(
            f"{dump.name}: has no rows that a cascade handed on, so --then has nothing to join.\n"
            "Give the .parquet dump that `spscore score` wrote with a bundle that was calibrated with --then."
        )
    if dump.provenance.labelling:
        raise InputError(
            f"{dump.name}: has labels from --gold.\nJoin the answers to the dump without them, and then add them."
        )
    if handover.answered_by:
        raise InputError(f"{dump.name}: already has the answers of {handover.answered_by}.\nLeave out --then.")
    return handover.rule.cascade


def with_answers(dump: Dump, scores: LargeScores) -> Dump:
    """Join answers that were made elsewhere to the rows that were sent there."""
    cascade, again = waiting_cascade(dump), "Give that model's answers, or calibrate the cascade again with these."
    require_same_model(scores.dump, cascade.log_model, "the answers that the cascade was calibrated on", again)
    if cascade.is_bundle and not scores.dump.provenance.scored_by:
        raise InputError(f"{scores.name}: is not a dump of {cascade.model}, which the cascade was set for.\n{again}")
    if scores.dump.provenance.scored_by and (differences := cascade.conditions.differences(scores.conditions)):
        raise InputError(f"{scores.name}: the cascade was set for a second stage with {differences}.\n{again}")
    ids = scores.dump.column("id")
    if not scores.dump.provenance.scored_by and len(unknown := ids.filter(pc.invert(pc.is_in(ids, dump.column("id"))))):
        raise InputError(
            f"{scores.name}: {dump.name} lacks {len(unknown):,} of its ids: {named_rows(unknown.to_pylist())}.\n"
            "It seems to answer another file. Give the answers to this one's rows, and no others."
        )
    rows = dump.take(np.flatnonzero(dump.handed_on))
    if missing := int((scores.positions_of(rows) < 0).sum()):
        if missing == len(rows):
            raise InputError(
                f"{scores.name}: has none of the rows that {dump.name} hands on.\nGive each answer its row's id."
            )
        message = "%s: has no answer for %s of the %s that were handed on, so they go to review."
        log.warning(message, scores.name, f"{missing:,}", counted(len(rows), "row"))
    answers = scores.answers(rows) if len(rows) else rows
    return _with_second_stage(DumpStream.of(dump), DumpStream.of(answers), scores.name).whole()
