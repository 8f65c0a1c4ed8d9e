"""Choosing the reader for scores made elsewhere: a table of scores, or one of the kinds of language model's log."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from spscore.data import score_columns as usual
from spscore.data.columns import Columns
from spscore.data.hints import pairs_flag
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, quoted
from spscore.external.gold_file import GOLD_ID, GoldFiles
from spscore.external.layout import has_class_scores, has_named_methods
from spscore.external.logs import responses
from spscore.external.logs.answer_layout import has_answer_lists, logprobs_column
from spscore.external.logs.answer_table import read_answer_table
from spscore.external.logs.harness import is_harness_log, read_harness_log
from spscore.external.score_table import read_score_table
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

_CLASS_ROLES = {"probabilities", "logits"}


def read_scores(table: Table, options: ReadOptions) -> tuple[Dump, Table | None]:
    """Read a table of scores or a language model's log as a dump.

    The table is returned too if the dump has its rows and no columns from elsewhere, so that it can be shown as it is.
    """
    if is_harness_log(table):
        return read_harness_log(table, options), None
    responses.refuse_requests(table)
    if GOLD_ID in options.columns and not options.gold:
        raise InputError(f"--columns {GOLD_ID} names a column of the gold file, so it needs --gold FILE.")
    given = options.columns
    uses_log = not _has_own_scores(table, given) or bool(given.get("logprobs") or given.get(responses.ROLE))
    options = replace(options, columns={role: name for role, name in given.items() if role != responses.ROLE})
    if uses_log and (column := responses.response_column(table, given)) is not None:
        table = responses.answers_table(table, column, options)
    elif not uses_log:
        _comment_on_unused_log(table, given)
    has_logprobs = uses_log and bool(given.get("logprobs", logprobs_column(table)))
    has_classes = not has_logprobs and (has_class_scores(table) or any(map(given.get, _CLASS_ROLES)))
    if gold := GoldFiles(table, options) if options.gold else None:
        table, options = gold.joined(has_classes)
    given = options.columns
    has_lists = has_answer_lists(table) and not has_classes and not given.keys() & {"label", "correct", "answers"}
    if has_logprobs or has_lists or given.get("answers"):
        dump = read_answer_table(table, replace(options, columns=given if has_logprobs else {**given, "logprobs": ""}))
        return gold.completed(dump) if gold else dump, None
    columns = {role: name for role, name in given.items() if role not in ("logprobs", "answers")}
    dump = read_score_table(table, replace(options, columns=columns))
    return (gold.completed(dump), None) if gold else (dump, table)


def is_log(table: Table) -> bool:
    """Return whether a table holds a language model's answers, as opposed to examples that are still to be scored."""
    if is_harness_log(table) or responses.response_column(table, {}) is not None:
        return True
    columns = Columns(table, {}, ())
    answers = [*usual.CORRECT, *usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED, *usual.ANSWER]
    return columns.has(usual.LOGPROBS) and (columns.has(answers) or columns.has(usual.ANSWERS))


def _has_own_scores(table: Table, given: Mapping[str, str]) -> bool:
    """Such a table keeps its methods, and so its thresholds, though it may have log-probabilities too."""
    if any(map(given.get, {"confidence", *_CLASS_ROLES})) or has_class_scores(table):
        return True
    columns = Columns(table, {}, ())
    is_judged = columns.has([*usual.CORRECT, *usual.PREDICTION, *usual.RARER_PREDICTION])
    is_judged = is_judged or any(map(given.get, ("correct", "prediction")))
    # In a log that has neither, a column called score is not the model's.
    ranks = () if "confidence" in given else usual.CONFIDENCE if is_judged else usual.CONFIDENCE[:2]
    return columns.has(ranks) or has_named_methods(table)


def _comment_on_unused_log(table: Table, given: Mapping[str, str]) -> None:
    role, column = "logprobs", logprobs_column(table)
    if column is None and responses.ROLE in table.columns:
        role, column = responses.ROLE, responses.response_column(replace(table, columns=(responses.ROLE,)), {})
    if column and role not in given:
        message = "%s: has scores of its own, so %s is not used. To measure it too, use %s"
        log.info(message, table.name, quoted(column), pairs_flag("--columns", {**given, role: column}))
