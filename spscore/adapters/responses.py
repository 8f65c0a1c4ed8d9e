"""A log of an API's responses, as a table of answers.

A row is a response, or holds one beside its own columns, as each line of a batch's output does.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from spscore.adapters.answer_tokens import NoAnswerError, Spelled, Tokens, spelled_answer
from spscore.adapters.answers import FIELD, LOG_ROLES, MODEL, RESPONSE, is_whole
from spscore.adapters.response_formats import REFUSAL, Response, is_response, read_response
from spscore.adapters.token_logprobs import token_logprobs
from spscore.data import score_columns as usual
from spscore.data.cells import RowError, cell_text
from spscore.data.columns import ID, Columns, find_columns, names_in, plain
from spscore.data.options import ReadOptions
from spscore.data.table import BadRow, Record, Table, table_of
from spscore.errors import InputError, counted, listed, quoted, storable

log = logging.getLogger(__name__)


WHOLE_ROW = ""
"""Stands for the response's column where each row is itself a response."""

_BATCH_KEYS = {"custom_id", "response", "error"}
_OLLAMA_KEYS = ("done", "done_reason", "response", "message", "created_at", "model")
_API_KEYS = {
    *("object", "created", "created_at", "choices", "output", "usage", "error", "status", "text", "logprobs"),
    *("system_fingerprint", "service_tier", "prompt_logprobs", "prompt_token_ids", "kv_transfer_params"),
    *("candidates", "usageMetadata", "usage_metadata", "promptFeedback", "prompt_feedback"),
    *("done", "done_reason", "response", "message", "thinking"),
}
_LISTS_WITH_ROLES = set(names_in([*usual.ANSWERS, *usual.ANSWER, *usual.ALIASES, *usual.LABEL, *usual.RARER_LABEL]))
_SERVER_ID = re.compile(r"(chatcmpl|cmpl|resp|batch_req|vllm|gen)[-_]")


def response_column(table: Table, given: Mapping[str, str]) -> str | None:
    """Return the column that holds the responses, or `WHOLE_ROW`. Return None if the table has none."""
    if RESPONSE in given:
        return find_columns(table, [given[RESPONSE]], "--columns")[0] if given[RESPONSE] else None
    if set(table.columns) >= _BATCH_KEYS:
        return "response"
    sample = table.sample(tuple(dict.fromkeys(table.columns)))
    ollamas = {name: sample[name] for name in _OLLAMA_KEYS if name in sample}
    rows = (dict(zip(ollamas, cells, strict=True)) for cells in zip(*ollamas.values(), strict=True))
    if "done" in ollamas and any(map(is_response, rows)):
        return WHOLE_ROW
    for name, cells in sample.items():
        if name in ("choices", "output", "candidates") and any(is_response({name: cell}) for cell in cells):
            return WHOLE_ROW
        if any(map(is_response, cells)):
            return name
    return None


def refuse_requests(table: Table) -> None:
    if {"custom_id", "body", "url"} <= set(table.columns) and "response" not in table.columns:
        raise InputError(f"{table.name}: holds a batch's requests, not its responses.\nName the batch's output file.")


def answers_table(table: Table, column: str, options: ReadOptions) -> tuple[Table, str | None]:
    """Return a table with each response's answer, log-probabilities and ending, and the row's other columns.

    Also return the model that the responses name, if any.
    """
    given, models, with_several_choices = options.columns, Counter[str](), 0
    named = set(map(plain, replace(options, columns={**given, **dict.fromkeys(LOG_ROLES, "")}).named_columns))
    own_keys = _API_KEYS if column == WHOLE_ROW else {column}
    others = [name for name in table.columns if name != column and (plain(name) in named or name not in own_keys)]
    has_other_id = Columns(replace(table, columns=tuple(set(others) - {"id"})), {}, ()).has([*usual.CUSTOM_ID, *ID])
    is_batch = set(table.columns) >= _BATCH_KEYS

    def read(cells: Mapping[str, object]) -> dict[str, object]:
        nonlocal with_several_choices
        response = read_response(cells if column == WHOLE_ROW else cells.get(column), cells.get("error"))
        with_several_choices += response.choices > 1
        models.update([storable(response.model)] if response.model else [])
        row = {
            name: cells[name]
            for name in others
            if name in cells and (not isinstance(cells[name], list | dict) or plain(name) in named | _LISTS_WITH_ROLES)
        }
        if not has_other_id and "id" not in table.columns:
            # A line of a Gemini batch has its request's key.
            row["id"] = cells.get("key") if "key" in others else response.id
        elif has_other_id and "id" not in named and (is_batch or _SERVER_ID.match(cell_text(row.get("id")) or "")):
            row.pop("id", None)
        if MODEL in given:
            row.setdefault(MODEL, response.model)
        return _answer_cells(response, given) | {name: cell for name, cell in row.items() if _stays(name, given)}

    def records() -> Iterator[Record | BadRow]:
        for record in table.records(tuple(dict.fromkeys(table.columns))):
            try:
                yield record if isinstance(record, BadRow) else Record(record.line, read(record.cells))
            except RowError as error:
                yield BadRow(record.line, str(error))

    rows = list(records())
    if with_several_choices:
        message = "%s: only the first choice is measured in the %s with several."
        log.warning(message, table.name, counted(with_several_choices, "response"))
    answers = table_of(table.name, lambda: rows, table.unit)
    answers = replace(answers, class_names=table.class_names, row_ids=table.row_ids, limit=table.limit)
    return answers, _model_among(table.name, models, given)


def _stays(column: str, given: Mapping[str, str]) -> bool:
    """What is read from the response replaces a column of the same name, unless --columns names that column."""
    return column not in ("output_text", "logprobs", "finish_reason", "error") or column in given.values()


def _answer_cells(response: Response, given: Mapping[str, str]) -> dict[str, object]:
    reason, error = response.finish_reason, response.error
    is_measured = is_whole(reason or "") or given.get("finish_reason") == ""
    # Where --columns says which log-probabilities to use, if any, the response's own need not fit its text.
    tokens = response.tokens if "logprobs" not in given else Tokens()
    try:
        answer = spelled_answer(response.text, tokens, given.get(FIELD), response.reasoning)
    except NoAnswerError as problem:
        answer = Spelled(response.text, None)
        if is_measured:
            reason, error = REFUSAL, str(problem)
    except RowError:
        if is_measured:
            raise
        answer = Spelled(response.text, None)
    logprobs = token_logprobs(list(answer.logprobs or ()), "logprobs")
    return {
        "output_text": answer.text,
        "logprobs": np.empty(0) if logprobs is None else logprobs,
        "finish_reason": reason,
        "error": error,
    }


def _model_among(file: str, models: Counter[str], given: Mapping[str, str]) -> str | None:
    if given.get(MODEL):
        raise InputError(f"--columns {MODEL}= takes no name, because each response names its own model.")
    if MODEL in given:
        return None
    if len(models) > 1:
        counts = listed(f"{quoted(name)} ({counted(count, 'response')})" for name, count in models.most_common())
        raise InputError(
            f"{file}: mixes the responses of several models, whose confidences are not on one scale: {counts}.\n"
            f"Give each model its own file. To measure them as one system, add --columns {MODEL}="
        )
    return next(iter(models), None)
