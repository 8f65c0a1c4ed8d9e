"""Logs in the shapes that servers and lm-evaluation-harness write."""

import json
import math
from pathlib import Path

ANSWERS = {
    "q1": ({"Paris": -0.1}, ["Paris"]),
    "q2": ({"The": -0.2, " Nile": -0.2, ".": -0.2}, ["Nile River", "Nile"]),
    "q3": ({"Ly": -0.5, "on": 0.0}, ["Marseille"]),
    "q4": ({"Mark": -1.0, " Twain": -0.4}, ["Twain"]),
}
"""Each question's tokens and gold answers. The first two are right."""
GOLD = {name: gold for name, (_, gold) in ANSWERS.items()}
CONFIDENCES = {
    "maxprob": [math.exp(-0.1), math.exp(-0.6), math.exp(-0.5), math.exp(-1.4)],
    "mean_token": [math.exp(-0.1), math.exp(-0.2), math.exp(-0.25), math.exp(-0.7)],
    "min_token": [math.exp(-0.1), math.exp(-0.2), math.exp(-0.5), math.exp(-1.0)],
}


def written(rows, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Path(name)


def entries(tokens):
    return [{"token": t, "logprob": p, "bytes": list(t.encode()), "top_logprobs": []} for t, p in tokens.items()]


def chat(tokens, reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "".join(tokens), "refusal": None, **message},
        "logprobs": {"content": entries(tokens), "refusal": None},
        "finish_reason": reason,
    }
    return {"id": f"chatcmpl-{len(tokens)}", "object": "chat.completion", "model": "small", "choices": [choice]}


def completion(tokens, reason="stop", prompt=()):
    logprobs = {"tokens": [*prompt, *tokens], "token_logprobs": [*[None, -3.0][: len(prompt)], *tokens.values()]}
    choice = {"index": 0, "text": "".join([*prompt, *tokens]), "logprobs": logprobs, "finish_reason": reason}
    return {
        "id": "cmpl-1",
        "object": "text_completion",
        "choices": [choice],
        "usage": {"completion_tokens": len(tokens)},
    }


def output(tokens, status="completed"):
    content = [{"type": "output_text", "text": "".join(tokens), "logprobs": entries(tokens)}]
    items = [{"type": "reasoning", "summary": []}, {"type": "message", "role": "assistant", "content": content}]
    return {"id": "resp_1", "object": "response", "status": status, "error": None, "output": items}


def batch_line(name, body, status=200):
    response = {"status_code": status, "request_id": "r", "body": body}
    return {"id": f"batch_req_{name}", "custom_id": name, "response": response, "error": None}


def batch(answers=ANSWERS):
    return [batch_line(name, chat(tokens)) for name, (tokens, _) in answers.items()]


def sample(number, likelihoods, gold, options=("red", "green", "a deep blue"), **more):
    """A line of the harness's log. It writes the responses and the target as strings."""
    question, responses = f"Question {number}?", [[str(value), "False"] for value in likelihoods]
    requests = enumerate(options[: len(likelihoods)])
    return {
        "doc_id": number,
        "doc": {"question": question, "subject": "colours", "choices": list(options)},
        "target": str(gold),
        "arguments": {f"gen_args_{n}": {"arg_0": question, "arg_1": f" {option}"} for n, option in requests},
        "resps": [[response] for response in responses],
        "filtered_resps": responses,
        "filter": "none",
        "metrics": ["acc"],
        "acc": float(likelihoods.index(max(likelihoods)) == gold),
        **more,
    }
