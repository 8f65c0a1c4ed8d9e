"""A table of generated answers, with their tokens' log-probabilities or lists of gold answers, as a dump."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats
from spscore.data.block import Block
from spscore.data.cells import is_blank
from spscore.data.columns import plain
from spscore.data.labels.rules import LabelRules
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, counted, quoted, storable
from spscore.external.assembly import all_rows, assembled, reject_totals
from spscore.external.class_scores import SUM_TOLERANCE
from spscore.external.label_sets import single_label
from spscore.external.logs import left_out
from spscore.external.logs.answer_layout import AnswerLayout, answer_layout
from spscore.external.logs.left_out import Fault, named_rows, whole_rows
from spscore.external.logs.short_answers import Gold, gold_columns, gold_in, judged_columns, settled_gold
from spscore.external.logs.token_logprobs import (
    UNLIKELY,
    is_single_number,
    token_columns,
    token_logprobs,
)
from spscore.external.plausibility import check_confidences
from spscore.external.values import Arrays, NumberReader, grades, texts_of, truths
from spscore.store.dump import CONFIDENCE, Dump
from spscore.tasks.generation.task import Generation

log = logging.getLogger(__name__)

_AT_LIMIT = ("length", "maxtokens", "maxoutputtokens", "maxnewtokens", "modellength", "incomplete")
_FAILED = ("error", "failed", "abort", "aborted", "cancelled", "expired", "timeout", "queued", "inprogress")
_ROWS_FOR_CLASSES = 3


def read_answer_table(table: Table, options: ReadOptions) -> Dump:
    block = all_rows(table, options)
    layout = answer_layout(table, block, options.columns)
    scores = layout.scores
    reject_totals(block, scores)
    ids = [text.strip() for text in texts_of(block, scores.id)] if scores.id else [""] * len(block)
    logprobs, gold = _logprobs(block, layout), _gold(block, layout)
    faults = _faults(block, layout, logprobs)
    columns = _stated_columns(block, layout, faults)
    rows = whole_rows(table, block, options, ids, faults)

    good, block = rows.good.tolist(), block.take(rows.good)
    columns = {name: cells.take(rows.good) for name, cells in columns.items()}
    columns = _judged(table, block, layout, [gold[row] for row in good], options) | columns
    if layout.logprobs:
        whole = [values for row in good if (values := logprobs[row]) is not None]
        _comment_on_unlikely_tokens(table, block, [ids[row] for row in good], whole)
        computed = token_columns(whole, all(map(is_single_number, block.cells(layout.logprobs))))
        columns = {name: cells for name, cells in columns.items() if name not in computed} | computed
    _comment_on_repeats(table.name, [ids[row] for row in good])
    dump = assembled(
        *(table, block, scores, columns, (rows.good, rows.skipped), Generation.name),
        own_columns=Generation.columns,
        also_used=layout.own_roles.values(),
    )
    check_confidences(dump, scores)
    return rows.noted_in(dump)


def _logprobs(block: Block, layout: AnswerLayout) -> list[Floats | None]:
    if (column := layout.logprobs) is None:
        return [None] * len(block)
    rows = block.convert(lambda cell: token_logprobs(cell, column), block.cells(column))
    found = [row for row in rows if row is not None]
    is_matrix = len(found) >= _ROWS_FOR_CLASSES and len(set(map(len, found))) == 1 and len(found[0]) > 1
    if is_matrix and "logprobs" not in layout.scores.given and abs(np.exp(found).sum(axis=1) - 1).max() < SUM_TOLERANCE:
        raise InputError(
            f"{layout.scores.file}: the probabilities in {quoted(column)} add up to 1 in each row, as classes' do.\n"
            f"If they are the classes', use {layout.scores.flag(logits=column)}\n"
            f"If they are the answer's tokens', use {layout.scores.flag(logprobs=column)}"
        )
    return rows


def _gold(block: Block, layout: AnswerLayout) -> list[Gold]:
    def read(column: str | None, holds_lists: bool) -> list[Gold]:
        return block.convert(lambda cell: gold_in(cell, column or "", holds_lists), block.cells(column or ""))

    if layout.scores.label is None:
        return [None] * len(block)
    gold = read(layout.scores.label, layout.holds_lists)
    if layout.aliases is None:
        return gold
    pairs = zip(gold, read(layout.aliases, True), strict=True)
    return [tuple(dict.fromkeys([*(answers or ()), *aliases])) if aliases else answers for answers, aliases in pairs]


def _faults(block: Block, layout: AnswerLayout, logprobs: Sequence[Floats | None]) -> list[Fault | None]:
    blank = [""] * len(block)
    reasons = list(map(plain, texts_of(block, layout.finish_reason))) if layout.finish_reason else blank
    errors = texts_of(block, layout.error) if layout.error else blank
    one_token = _asks_for_one_token(reasons, logprobs)
    if one_token:
        log.warning("%s: every answer ends at a limit of one token, so each is taken as whole.", layout.scores.file)
    keep_them = layout.scores.flag(finish_reason="")
    cut_off = Fault(left_out.CUT_OFF, f"Raise the limit on tokens. To judge them as they stand, use {keep_them}")

    def fault(reason: str, error: str, values: Floats | None) -> Fault | None:
        if reason in _FAILED or (values is None and not is_blank(error)):
            return Fault(left_out.FAILED, error and f"The first error is {quoted(error, 200)}.")
        if reason == "refusal":
            return Fault(left_out.NO_ANSWER)
        if reason == "contentfilter" or (reason in _AT_LIMIT and not one_token):
            return cut_off if reason in _AT_LIMIT else Fault(left_out.CUT_OFF, "A content filter ended the first.")
        if layout.logprobs and values is None:
            return Fault(left_out.NO_LOGPROBS, "Ask for logprobs in each request.")
        return None

    return list(map(fault, reasons, errors, logprobs))


def _asks_for_one_token(reasons: Sequence[str], logprobs: Sequence[Floats | None]) -> bool:
    """A classifier is often asked for one token, and then every answer is said to have hit the limit."""
    endings = {
        (reason in _AT_LIMIT, len(row)) for reason, row in zip(reasons, logprobs, strict=True) if row is not None
    }
    return endings == {(True, 1)}


def _stated_columns(block: Block, layout: AnswerLayout, faults: Sequence[Fault | None]) -> Arrays:
    """Read the table's own confidences, verdicts and decisions. A row that is left out need not have them."""
    scores, absent = layout.scores, {row: "" for row, fault in enumerate(faults) if fault}
    rest = replace(block, problems=absent | block.problems)
    numbers = NumberReader(rest)
    columns = {CONFIDENCE + method: pa.array(numbers.column(name)) for method, name in scores.confidences.items()}
    numbers.conclude(scores.file)
    if scores.correct:
        advice = "" if scores.label else f"\nIf it is the gold answer, use {scores.flag(answers=scores.correct)}"
        columns["correct"] = grades(rest, scores.correct, advice)
    if scores.abstain:
        columns["abstain"] = truths(rest, scores.abstain).fill_null(False)
    block.problems.update({row: problem for row, problem in rest.problems.items() if row not in absent})
    return columns


def _judged(table: Table, block: Block, layout: AnswerLayout, gold: list[Gold], options: ReadOptions) -> Arrays:
    """Return the columns that follow from the answers. A correct column outranks any comparison."""
    scores, predictions = layout.scores, [""] * len(block)
    columns = {"correct": pa.nulls(len(block), pa.bool_())}
    if scores.prediction:
        cells = block.cells(scores.prediction)
        texts = texts_of(block, scores.prediction)
        pairs = zip(cells, texts, strict=True)
        predictions = [storable(single_label(cell) if isinstance(cell, list) else text).strip() for cell, text in pairs]
        columns["prediction"] = pa.array(predictions, pa.string())
    if scores.label:
        rules = LabelRules(options, table.class_names.get(scores.label, ()))
        gold = settled_gold(table.name, gold, predictions, rules)
        columns |= gold_columns(gold)
        if not scores.correct:
            columns |= judged_columns(table.name, predictions, gold, rules)
    return columns


def _comment_on_unlikely_tokens(table: Table, block: Block, ids: Sequence[str], logprobs: Sequence[Floats]) -> None:
    if rows := [row for row, values in enumerate(logprobs) if values.min() <= UNLIKELY]:
        log.warning(
            "%s: a token was too unlikely for its probability to be recorded in %s, which rank last: %s.",
            table.name,
            counted(len(rows), "row"),
            named_rows([ids[row] or f"{table.unit} {block.lines[row]}" for row in rows]),
        )


def _comment_on_repeats(file: str, ids: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(filter(None, ids)).items() if count > 1]:
        message = "%s: has several answers for %s, and all are measured: %s."
        log.warning(message, file, counted(len(repeated), "id"), named_rows(repeated))
