"""One response of each API: OpenAI's chat completions, completions and Responses API, Gemini's, and Ollama's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from spscore.adapters.answer_tokens import Tokens
from spscore.adapters.cells import number_in
from spscore.adapters.token_logprobs import listed_tokens
from spscore.data.cells import RowError, cell_text, is_blank, structured
from spscore.data.columns import parsed, value_at

ERROR, REFUSAL = "error", "refusal"
"""The finish reasons that stand for a request that failed, and for a response that has no text."""
_STREAMED = "it is a chunk of a streamed response.\nJoin each answer's chunks, or ask with stream=False."
_GEMINI_REASONS = {"1": "stop", "2": "max_tokens"}
"""Google's older clients write the number of a finish reason."""


@dataclass(frozen=True)
class Response:
    text: str = ""
    tokens: Tokens = field(default_factory=Tokens)
    finish_reason: str | None = None
    reasoning: str = ""
    """The reasoning that the response states apart from its text."""
    error: str | None = None
    choices: int = 1
    model: str | None = None
    id: str | None = None


def is_response(cell: object) -> bool:
    body = _body(_value(cell))
    if not isinstance(body, Mapping):
        return False
    # A multiple-choice question's choices may be objects too, but with a text and a label.
    return (
        any(one.keys() & {"message", "finish_reason", "logprobs"} for one in _objects(body.get("choices")))
        or any(one.get("type") in ("message", "reasoning") for one in _objects(body.get("output")))
        or any(_text(one, "finishReason") or _parts(one) for one in _objects(body.get("candidates")))
        or _is_ollamas(body)
    )


def read_response(cell: object, error: object) -> Response:
    """Read a response, or a batch's wrapper around one. `error` is what the row has beside it."""
    wrapper = _value(cell)
    body = _body(wrapper)
    if failure := _failure_in(wrapper, body, error):
        return failure
    if not isinstance(body, Mapping):
        # A script that catches an exception often stores its message, or nothing, in the response's place.
        if isinstance(body, str) and body.lstrip().startswith("{"):
            raise RowError("the response is not valid JSON. It may have been cut short.")
        return _failure(cell_text(body))
    model, name = _text(body, "model") or _text(body, "modelVersion"), _text(body, "id") or _text(body, "responseId")
    return replace(_by_api(body), model=model, id=name)


def _by_api(body: Mapping[str, Any]) -> Response:
    for key, read in (("choices", _choice), ("candidates", _candidate)):
        if choices := _objects(body.get(key)):
            first = next((choice for choice in choices if not choice.get("index")), choices[0])
            return replace(read(first, body), choices=len(choices))
    if _objects(body.get("output")):
        return _output(body)
    if _is_ollamas(body):
        return _ollama(body)
    return Response(finish_reason=REFUSAL) if _text(body, "promptFeedback", "blockReason") else _failure(None)


def _value(cell: object) -> object:
    """Return a cell's JSON, whether it is written out as text or is an object of an API's client."""
    return cell.model_dump() if hasattr(cell, "model_dump") else parsed(cell)


def _body(response: object) -> object:
    return parsed(response["body"]) if isinstance(response, Mapping) and "body" in response else response


def _objects(value: object) -> list[Mapping[str, Any]]:
    items = parsed(value)
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _text(value: object, *keys: str) -> str | None:
    """A key is found in any spelling: Gemini's API writes finishReason, and its client finish_reason."""
    return cell_text(value_at(value, keys))


def _failure_in(wrapper: object, body: object, error: object) -> Response | None:
    is_error = value_at(body, ["object"]) == "error"
    for sign in (parsed(error), parsed(value_at(body, ["error"])), body if is_error else None):
        if sign is not False and not is_blank(sign) and sign != {}:
            return _failure(_text(sign, "message") or cell_text(sign))
    status = _text(wrapper, "status_code") or "200"
    return None if number_in(status) == 200 else _failure(f"status {status}")


def _failure(error: str | None) -> Response:
    return Response(finish_reason=ERROR, error=error)


def _choice(choice: Mapping[str, Any], body: Mapping[str, Any]) -> Response:
    """Read a choice of a chat completion or of a completion."""
    if choice.get("delta") is not None and choice.get("message") is None:
        raise RowError(_STREAMED)
    message = choice["message"] if isinstance(choice.get("message"), Mapping) else {"content": choice.get("text")}
    response = _message(message, listed_tokens(choice.get("logprobs")), cell_text(choice.get("finish_reason")))
    values = response.tokens.logprobs
    is_echoed = "text" in choice and len(values) > 1 and is_blank(values[0])
    return _after_prompt(response, body) if is_echoed else response


def _message(message: Mapping[str, Any], tokens: Tokens, reason: str | None) -> Response:
    content = message.get("content")
    parts = [part.get("text") for part in _objects(content) if part.get("type") == "text"]
    text = "".join(cell_text(part) or "" for part in (parts if parts and not isinstance(content, str) else [content]))
    # What a model writes before it calls a tool is not its answer.
    if content is None or _objects(message.get("tool_calls")) or (not text and message.get("refusal")):
        return Response(text, finish_reason=REFUSAL if reason in (None, "stop") else reason)
    reasoning = (cell_text(message.get(key)) for key in ("reasoning_content", "reasoning", "thinking"))
    return Response(text, tokens, reason, next(filter(None, reasoning), ""))


def _after_prompt(echoed: Response, body: Mapping[str, Any]) -> Response:
    """With `echo`, the prompt comes first, and its first token has no log-probability. Return the answer alone."""
    tokens, values = echoed.tokens.texts, echoed.tokens.logprobs
    count = number_in(_text(body, "usage", "completion_tokens") or "")
    if not 0 < count < len(values) == len(tokens) or len(_objects(body.get("choices"))) > 1:
        return replace(echoed, tokens=Tokens())
    first = len(tokens) - int(count)
    prompt = "".join(tokens[:first])
    if echoed.text.startswith(prompt):
        text = echoed.text.removeprefix(prompt)
    else:
        # The last tokens may be an end token or a stop string, which the text leaves out.
        starts = list(accumulate(tokens[first:]))
        text = next((start for start in reversed(starts) if echoed.text.endswith(start)), "")
        # Tokens that hold parts of characters do not spell the answer, which must not pass for an empty one.
        if not text and not echoed.text.endswith(tokens[first - 1] or "\0"):
            return replace(echoed, tokens=Tokens())
    return replace(echoed, text=text, tokens=Tokens(tokens[first:], values[first:]))


def _output(body: Mapping[str, Any]) -> Response:
    """Read an object of the Responses API. Commentary, and whatever comes before a tool's call, is not the answer."""
    parts: list[Mapping[str, Any]] = []
    for item in _objects(body["output"]):
        if str(item.get("type")).endswith("_call"):
            parts.clear()
        elif item.get("phase") != "commentary":
            parts += [part for part in _objects(item.get("content")) if part.get("type") == "output_text"]
    status = cell_text(body.get("status"))
    if not parts and status in (None, "completed"):
        return Response(finish_reason=REFUSAL)
    lists = [_objects(part.get("logprobs")) for part in parts]
    tokens = listed_tokens([entry for entries in lists for entry in entries] if all(lists) else None)
    return Response("".join(cell_text(part.get("text")) or "" for part in parts), tokens, status)


def _parts(candidate: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return _objects(value_at(candidate, ["content", "parts"]))


def _candidate(candidate: Mapping[str, Any], _: Mapping[str, Any]) -> Response:
    """Read a candidate of Gemini's."""
    reason, parts = _text(candidate, "finishReason"), _parts(candidate)
    if reason is None:
        raise RowError(_STREAMED)
    reason = _GEMINI_REASONS.get(reason, reason)
    texts = [text for part in parts if not part.get("thought") and (text := _text(part, "text")) is not None]
    if reason.lower() == "stop" and (not texts or any(_text(part, "functionCall") for part in parts)):
        return Response(finish_reason=REFUSAL)
    chosen = _objects(value_at(candidate, ["logprobsResult", "chosenCandidates"]))
    # Protocol Buffers may leave out a number that is 0, as a certain token's log-probability is.
    values = [_text(one, "logProbability") or 0.0 for one in chosen]
    thoughts = "".join(_text(part, "text") or "" for part in parts if part.get("thought"))
    return Response("".join(texts), Tokens([_text(one, "token") or "" for one in chosen], values), reason, thoughts)


def _is_ollamas(body: Mapping[str, Any]) -> bool:
    has_text = isinstance(body.get("response"), str) or _text(body, "message", "role") is not None
    return has_text and _text(body, "done") is not None and bool(body.keys() & {"model", "done_reason", "created_at"})


def _ollama(body: Mapping[str, Any]) -> Response:
    """Read a response of Ollama's /api/chat or /api/generate."""
    if (_text(body, "done") or "").lower() in ("false", "0"):
        raise RowError(_STREAMED)
    message = structured(body.get("message"), "message")
    if not isinstance(message, Mapping):
        message = {"content": body.get("response"), "thinking": body.get("thinking")}
    return _message(message, listed_tokens(body.get("logprobs")), _text(body, "done_reason"))
