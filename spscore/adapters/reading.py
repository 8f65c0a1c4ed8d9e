"""Choosing the reader for scores made elsewhere: a table of scores, or one of the kinds of language model's log."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from spscore.adapters import responses
from spscore.adapters.adapter import Adapter, judge
from spscore.adapters.answers import (
    FIELD,
    LOG_ROLES,
    MODEL,
    RESPONSE,
    ROLES,
    AnswerAdapter,
    has_answer_lists,
    has_finish_reasons,
    logprobs_column,
)
from spscore.adapters.array_gold import with_array_gold
from spscore.adapters.cells import NumberReader, texts_of
from spscore.adapters.checks import check_table
from spscore.adapters.class_scores import ClassScoresAdapter, read_class_values
from spscore.adapters.gold_file import GOLD_ID, GoldFiles
from spscore.adapters.harness import HarnessAdapter, is_harness_log
from spscore.adapters.label_scores import LabelScoresAdapter, is_multi_label, without_label_flags
from spscore.adapters.roles import CLASS_ROLE, has_class_scores, is_own_output, scores_layout
from spscore.adapters.rows import all_rows
from spscore.adapters.score_table import ConfidenceAdapter, TableScores
from spscore.adapters.tagged_scores import TaggedAdapter, tagged_roles
from spscore.data import score_columns as usual
from spscore.data.columns import Columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.store.dump import LOG_MODEL, Dump

_CLASS_ROLES = {"probabilities", "logits"}
_ANSWER_ROLES = ("logprobs", "answers", "finish_reason", *LOG_ROLES)


def read_scores(table: Table, options: ReadOptions, others: Iterable[Table] = ()) -> tuple[Dump, Table | None]:
    """Read a table of scores or a language model's log as a dump.

    The table is returned too if the dump has its rows and no columns from elsewhere, so that it can be shown as it is.
    `others` are the command's other files, which are read only if the gold has ids that a log lacks.
    """
    is_harness = is_harness_log(table)
    adapter, gold = (HarnessAdapter(table, options), None) if is_harness else _adapter(table, options, others)
    _read_stated_model(adapter, options)
    judged = judge(adapter)
    run = replace(judged.dump.provenance, label_order=check_table(judged.answered()))
    judged = replace(judged, dump=replace(judged.dump, provenance=run))
    if gold:
        return gold.completed(judged.dump), None
    return judged.dump, None if options.gold or isinstance(adapter, AnswerAdapter | HarnessAdapter) else table


def _read_stated_model(adapter: Adapter, options: ReadOptions) -> None:
    """Take the model from the column in which `eval --out` names it, unless --columns model= turns that off."""
    if LOG_MODEL not in adapter.block.columns or adapter.model or MODEL in options.columns:
        return
    # In CSV, an apostrophe keeps a spreadsheet from taking a name such as @cf/llama for a formula.
    models = sorted({name.removeprefix("'") for name in texts_of(adapter.block, LOG_MODEL)} - {""})
    if len(models) > 1:
        raise InputError(
            f"{adapter.table.name}: its {LOG_MODEL} column names several models: {listed(map(quoted, models))}.\n"
            f"Give each model its own file. To measure them as one system, add --columns {MODEL}="
        )
    adapter.model, adapter.also_used = next(iter(models), None), (*adapter.also_used, LOG_MODEL)


def is_log(table: Table) -> bool:
    """Return whether a table holds a language model's answers, as opposed to examples that are still to be scored."""
    if is_harness_log(table) or responses.response_column(table, {}) is not None:
        return True
    columns = Columns(table, {}, ())
    answers = [*usual.CORRECT, *usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED, *usual.ANSWER]
    return columns.has(usual.LOGPROBS) and (columns.has(answers) or columns.has(usual.ANSWERS))


def _adapter(table: Table, options: ReadOptions, others: Iterable[Table]) -> tuple[Adapter, GoldFiles | None]:
    """Choose the adapter by the table's columns, once its responses are unpacked and --gold is joined to it."""
    responses.refuse_requests(table)
    table, options = with_array_gold(table, options, others)
    given = options.columns
    if GOLD_ID in given and not options.gold:
        raise InputError(f"--columns {GOLD_ID} names a column of the gold file, so it needs --gold FILE.")
    named = (role for role, name in given.items() if name)
    has_classes = has_class_scores(table) or any(role in _CLASS_ROLES or CLASS_ROLE.fullmatch(role) for role in named)
    # Beside classes' scores or spscore's own confidences, log-probabilities are read only if they are named.
    uses_log = not (has_classes or is_own_output(table)) or any(map(given.get, ("logprobs", RESPONSE)))
    column, model = responses.response_column(table, given) if uses_log else None, None
    if column is not None:
        table, model = responses.answers_table(table, column, options)
    has_logprobs = uses_log and bool(given.get("logprobs", logprobs_column(table)))
    has_classes = has_classes and not has_logprobs
    fits_answers = uses_log and given.keys() <= {*ROLES, *LOG_ROLES, GOLD_ID}
    has_requests = has_logprobs or (fits_answers and bool(given.get("finish_reason", has_finish_reasons(table))))
    lost: list[str] = []
    if gold := GoldFiles(table, options) if options.gold else None:
        lost = gold.lost_requests(others) if has_requests else []
        table, options = gold.joined(has_classes, lost)
    given = options.columns
    has_lists = has_answer_lists(table) and not has_classes and not given.keys() & {"label", "correct", "answers"}
    if has_requests or has_lists or given.get("answers") or given.get(FIELD):
        options = replace(options, columns=given if has_logprobs else {**given, "logprobs": ""})
        adapter = AnswerAdapter(table, options, len(lost), has_responses=column is not None)
        adapter.model = model
        return adapter, gold
    columns = {role: name for role, name in given.items() if role not in _ANSWER_ROLES}
    return _table_adapter(table, replace(options, columns=columns)), gold


def _table_adapter(table: Table, options: ReadOptions) -> Adapter:
    if roles := tagged_roles(table, options.columns):
        return TaggedAdapter(table, roles, options)
    block = all_rows(table, options)
    layout, numbers = scores_layout(table, block, options.columns, options.classes), NumberReader(block)
    scores = TableScores.read(table, block, layout, options, numbers)
    classes, values = read_class_values(block, layout, numbers) if layout.classes else ((), np.empty(0))
    numbers.conclude(table.name)
    if not layout.classes:
        return ConfidenceAdapter(scores)
    if is_multi_label(table, block, layout, classes, values, options):
        return LabelScoresAdapter(scores, classes, values)
    return ClassScoresAdapter(replace(scores, layout=without_label_flags(layout)), classes, values)
