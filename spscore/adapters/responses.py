"""OpenAI-style responses, as a table of answers: chat completions, completions and the Responses API's objects.

A row is a response, or holds one beside its own columns, as each line of a batch's output does.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from spscore.adapters.cells import number_in
from spscore.adapters.token_logprobs import token_logprobs
from spscore.data import score_columns as usual
from spscore.data.cells import RowError, cell_text, is_blank
from spscore.data.columns import ID, Columns, find_columns, names_in, parsed, plain, value_at
from spscore.data.options import ReadOptions
from spscore.data.table import BadRow, Record, Table, table_of
from spscore.errors import InputError, counted

log = logging.getLogger(__name__)


ROLE = "response"
WHOLE_ROW = ""
"""Stands for the response's column where each row is itself a response."""

_API_KEYS = {
    *("object", "created", "created_at", "choices", "output", "usage", "error", "status", "text", "logprobs"),
    *("system_fingerprint", "service_tier", "prompt_logprobs", "prompt_token_ids", "kv_transfer_params"),
}
_LISTS_WITH_ROLES = set(names_in([*usual.ANSWERS, *usual.ANSWER, *usual.ALIASES, *usual.LABEL, *usual.RARER_LABEL]))
_END_OF_REASONING = "</think>"
_SPECIAL_TOKEN = re.compile(r"<[|｜/].*>")
_SERVER_ID = re.compile(r"(chatcmpl|cmpl|resp|batch_req|vllm|gen)[-_]")


@dataclass(frozen=True)
class _Answer:
    text: str = ""
    logprobs: object = None
    finish_reason: str | None = None
    error: str | None = None
    choices: int = 1


def response_column(table: Table, given: Mapping[str, str]) -> str | None:
    """Return the column that holds the responses, or `WHOLE_ROW`. Return None if the table has none."""
    if ROLE in given:
        return find_columns(table, [given[ROLE]], "--columns")[0] if given[ROLE] else None
    if {"custom_id", "response", "error"} <= set(table.columns):
        return "response"
    for name, cells in table.sample(tuple(dict.fromkeys(table.columns))).items():
        if name in ("choices", "output") and any(_is_response({name: parsed(cell)}) for cell in cells):
            return WHOLE_ROW
        if any(_is_response(_body(_value(cell))) for cell in cells):
            return name
    return None


def refuse_requests(table: Table) -> None:
    if {"custom_id", "body", "url"} <= set(table.columns) and "response" not in table.columns:
        raise InputError(f"{table.name}: holds a batch's requests, not its responses.\nName the batch's output file.")


def answers_table(table: Table, column: str, options: ReadOptions) -> Table:
    """Return a table with each response's text, log-probabilities and ending, and the row's other columns."""
    named = set(map(plain, options.named_columns))
    own_keys = _API_KEYS if column == WHOLE_ROW else {column}
    others = [name for name in table.columns if name != column and (plain(name) in named or name not in own_keys)]
    has_other_id = Columns(replace(table, columns=tuple(set(others) - {"id"})), {}, ()).has([*usual.CUSTOM_ID, *ID])
    with_several_choices = 0

    def read(cells: Mapping[str, object]) -> dict[str, object]:
        nonlocal with_several_choices
        response = {key: parsed(cell) for key, cell in cells.items()} if column == WHOLE_ROW else cells.get(column)
        answer = _answer(_value(response), parsed(cells.get("error")))
        with_several_choices += answer.choices > 1
        row = {
            name: cells[name]
            for name in others
            if name in cells and (not isinstance(cells[name], list | dict) or plain(name) in named | _LISTS_WITH_ROLES)
        }
        if not has_other_id and "id" not in table.columns:
            row["id"] = value_at(_body(_value(response)), ["id"])
        elif has_other_id and "id" not in named and _SERVER_ID.match(cell_text(row.get("id")) or ""):
            del row["id"]
        logprobs = token_logprobs(answer.logprobs, "logprobs")
        ending = {"finish_reason": answer.finish_reason, "error": answer.error}
        return row | {"output_text": answer.text, "logprobs": np.empty(0) if logprobs is None else logprobs, **ending}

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
    return replace(answers, class_names=table.class_names, row_ids=table.row_ids, limit=table.limit)


def _value(cell: object) -> object:
    """Return a cell's JSON, whether it is written out as text or is an object of the OpenAI client's."""
    return cell.model_dump() if hasattr(cell, "model_dump") else parsed(cell)


def _body(response: object) -> object:
    return parsed(response["body"]) if isinstance(response, Mapping) and "body" in response else response


def _objects(value: object) -> list[Mapping[str, Any]]:
    items = value if isinstance(value, list | tuple | np.ndarray) else ()
    return [item for item in items if isinstance(item, Mapping)]


def _is_response(body: object) -> bool:
    if not isinstance(body, Mapping):
        return False
    # A multiple-choice question's choices may be objects too, but with a text and a label.
    has_choices = any(one.keys() & {"message", "finish_reason", "logprobs"} for one in _objects(body.get("choices")))
    return has_choices or any(one.get("type") in ("message", "reasoning") for one in _objects(body.get("output")))


def _answer(response: object, error: object) -> _Answer:
    body = _body(response)
    status = cell_text(value_at(response, ["status_code"])) or "200"
    is_error = value_at(body, ["object"]) == "error"
    for sign in (error, value_at(body, ["error"]), body if is_error else None):
        if sign is not False and not is_blank(sign) and sign != {}:
            return _failure(cell_text(value_at(sign, ["message"])) or cell_text(sign))
    if number_in(status) != 200:
        return _failure(f"status {status}")
    if not isinstance(body, Mapping):
        # A script that catches an exception often stores its message, or nothing, in the response's place.
        if isinstance(body, str) and body.lstrip().startswith("{"):
            raise RowError("the response is not valid JSON. It may have been cut short.")
        return _failure(cell_text(body))
    if choices := _objects(body.get("choices")):
        first = next((choice for choice in choices if not choice.get("index")), choices[0])
        return replace(_choice(first, body), choices=len(choices))
    return _output(body) if _objects(body.get("output")) else _failure(None)


def _failure(error: str | None) -> _Answer:
    return _Answer(finish_reason="error", error=error)


def _choice(choice: Mapping[str, Any], body: Mapping[str, Any]) -> _Answer:
    if choice.get("delta") is not None and choice.get("message") is None:
        raise RowError("it is a chunk of a streamed response.\nJoin each answer's chunks, or ask with stream=False.")
    reason, logprobs = cell_text(choice.get("finish_reason")), choice.get("logprobs")
    message = choice["message"] if isinstance(choice.get("message"), Mapping) else {"content": choice.get("text")}
    content = message.get("content")
    parts = [part.get("text") for part in _objects(content) if part.get("type") == "text"] or [content]
    text = "".join(cell_text(part) or "" for part in parts)
    if content is None or (not text and (message.get("refusal") or _objects(message.get("tool_calls")))):
        return _Answer(finish_reason="refusal" if reason in (None, "stop", "tool_calls", "function_call") else reason)
    if not isinstance(logprobs, Mapping):
        return _Answer(text, None, reason)
    entries = _objects(logprobs.get("content"))
    tokens, values = [entry.get("token") for entry in entries], [entry.get("logprob") for entry in entries]
    if not entries:
        tokens, values = (_listed(logprobs.get(key)) for key in ("tokens", "token_logprobs"))
    texts = [cell_text(token) or "" for token in tokens]
    if not entries and len(values) > 1 and is_blank(values[0]):
        return _after_prompt(_Answer(text, values, reason), texts, body)
    reasoning, _, text = text.rpartition(_END_OF_REASONING)
    if reasoning := reasoning or cell_text(message.get("reasoning_content") or message.get("reasoning")) or "":
        return _Answer(text, _after_reasoning(reasoning, text, texts, values), reason)
    return _Answer(text, None if _ends_early("".join(texts), text) else values, reason)


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple | np.ndarray) else []


def _ends_early(tokens: str, text: str) -> bool:
    """Return whether the tokens spell only the start of the text. A token that is part of a character may be blank."""
    spelled, whole = tokens.strip(), text.strip()
    return bool(spelled) and spelled != whole and whole.startswith(spelled) and whole[len(spelled) :].isascii()


def _after_prompt(echoed: _Answer, tokens: Sequence[str], body: Mapping[str, Any]) -> _Answer:
    """With `echo`, the prompt comes first, and its first token has no log-probability. Return the answer alone."""
    count, values = number_in(cell_text(value_at(body, ["usage", "completion_tokens"])) or ""), _listed(echoed.logprobs)
    if not 0 < count < len(values) == len(tokens) or len(_objects(body.get("choices"))) > 1:
        return replace(echoed, logprobs=None)
    prompt = "".join(tokens[: -int(count)])
    if echoed.text.startswith(prompt):
        text = echoed.text.removeprefix(prompt)
    else:
        # The last tokens may be an end token or a stop string, which the text leaves out.
        starts = list(accumulate(tokens[-int(count) :]))
        text = next((start for start in reversed(starts) if echoed.text.endswith(start)), "")
        # Tokens that hold parts of characters do not spell the answer, which must not pass for an empty one.
        if not text and not echoed.text.endswith(tokens[-int(count) - 1] or "\0"):
            return replace(echoed, logprobs=None)
    return replace(echoed, text=text, logprobs=values[-int(count) :])


def _after_reasoning(
    reasoning: str, text: str, tokens: Sequence[str], values: Sequence[object]
) -> Sequence[object] | None:
    """vLLM lists the tokens of the reasoning too. Return the values from the answer's first token on."""
    # A short answer, such as "d", must not be found inside <|im_end|>.
    masked = "".join("\0" * len(token) if _SPECIAL_TOKEN.fullmatch(token) else token for token in tokens)
    before, mark, _ = "".join(tokens).rpartition(_END_OF_REASONING)
    start = masked.rfind(text.strip(), len(before + mark)) if text.strip() else -1
    # Tokens that hold parts of characters do not spell the text.
    if start < 0 and not mark and len(masked) >= len(reasoning):
        return None
    start = max(start, len(before + mark))
    return [value for value, end in zip(values, accumulate(map(len, tokens)), strict=False) if end > start]


def _output(body: Mapping[str, Any]) -> _Answer:
    """Read an object of the Responses API."""
    parts = [part for item in _objects(body["output"]) for part in _objects(item.get("content"))]
    texts, status = [part for part in parts if part.get("type") == "output_text"], cell_text(body.get("status"))
    if not texts and status in (None, "completed"):
        return _Answer(finish_reason="refusal")
    lists = [_objects(part.get("logprobs")) for part in texts]
    logprobs = [entry for entries in lists for entry in entries] if all(lists) else None
    return _Answer("".join(cell_text(part.get("text")) or "" for part in texts), logprobs, status)
