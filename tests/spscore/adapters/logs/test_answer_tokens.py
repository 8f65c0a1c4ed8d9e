"""The confidence comes from the tokens that spell the answer, in each API's responses."""

import json
from pathlib import Path

import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import ANSWERS, GOLD, chat, entries, output, written
from tests.spscore.adapters.logs.test_responses import assert_is_the_example
from tests.spscore.adapters.tables import advised

THOUGHT = {"<think>": -0.7, "Paris?": -3.0, "</think>": -1.0, "\n\n": -0.3}
CHANNELS = {"<|channel|>": -1, "analysis": -1, "<|message|>Hm": -2, "<|end|>": -1, "<|channel|>final": 0}
CHANNELS |= {"<|message|>": -0.2}


def gemini(tokens, reason="STOP", names=("finishReason", "logprobsResult", "chosenCandidates", "logProbability")):
    finish, result, chosen, number = names
    parts = [{"text": "Hm", "thought": True}, {"text": "".join(tokens)}]
    listed = [{"token": token} | ({number: value} if value else {}) for token, value in tokens.items()]
    return {"candidates": [{"content": {"parts": parts}, finish: reason, result: {chosen: listed}}]}


def ollama(tokens, **text):
    return {"model": "small", "done": True, "done_reason": "stop", "logprobs": entries(tokens), **text}


def with_commentary(tokens):
    body = output(tokens)
    return body | {"output": [output({"Let me see.": -2.0})["output"][1] | {"phase": "commentary"}, *body["output"]]}


SHAPES = {
    "reasoning in the tokens alone": lambda t: {"response": chat(THOUGHT | t, content="".join(t))},
    "reasoning without marks": lambda t: {"response": chat({"Hm, so": -2.0} | t, content="".join(t))},
    "channels in the tokens": lambda t: {"response": chat(CHANNELS | t, content="".join(t))},
    "channels in the text": lambda t: {"response": chat(CHANNELS | t)},
    "commentary": lambda t: {"response": with_commentary(t)},
    "Gemini": lambda t: {"response": gemini(t)},
    "Gemini's client": lambda t: gemini(
        t, names=("finish_reason", "logprobs_result", "chosen_candidates", "log_probability")
    ),
    "Ollama's chat": lambda t: ollama(THOUGHT | t, message={"role": "assistant", "content": "".join(t)}),
    "Ollama's generate": lambda t: ollama(THOUGHT | t, response="".join(t), thinking="Paris?"),
    "Ollama's in a column": lambda t: {"raw": ollama(t, response="".join(t))},
    "a table with reasoning": lambda t: {"output": "".join(THOUGHT | t), "logprobs": entries(THOUGHT | t)},
}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_measured_by_its_answer_alone(shape, as_csv):
    rows = [{"id": name} | SHAPES[shape](tokens) for name, (tokens, _) in ANSWERS.items()]
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    assert_is_the_example(spscore.eval("log.csv" if as_csv else written(rows), gold=GOLD))


def test_geminis_and_ollamas_answers_that_are_not_whole_are_unanswered():
    paris = {"Pa": -0.1, "ris": -0.1}
    responses = {
        "whole": gemini(paris),
        "long": gemini(paris, "MAX_TOKENS"),
        "unsafe": gemini({}, "SAFETY"),
        "blocked": {"promptFeedback": {"blockReason": "SAFETY"}},
        "error": {"error": {"code": 429, "message": "Quota"}},
        "cut": ollama(paris, response="Paris", done_reason="length"),
    }
    result = spscore.eval([{"key": name, "response": one} for name, one in responses.items()])
    assert result.left_out == {"failed": ("error",), "no_answer": ("blocked",), "cut_off": ("long", "unsafe", "cut")}


def test_a_chunk_of_ollamas_stream_is_refused(cli):
    assert cli("eval", written([ollama({"Pa": -0.1}, response="Pa", done=False)])).refused("line 1", "stream=False")


@pytest.mark.parametrize(
    ("tokens", "text", "expected"),
    [
        ({"A": -0.5, "\n\n": -0.1, "Answer": -0.2}, "A", [-0.5, -0.1, -0.2]),
        ({"▁New": -0.5, "▁York": -0.1, "</s>": -0.2}, "New York", [-0.5, -0.1, -0.2]),
        ({"Hm": -2, "</think>B": -0.5, "ern": -0.1}, "Bern", [-0.5, -0.1]),
        ({"Hm ": -2, "Bogot": -0.5, "bytes:\\xc3": -0.1, "bytes:\\xa1": -0.2}, "Bogotá", [-0.5, -0.1, -0.2]),
        ({"Hm ": -2, "<0xC3>": -0.5, "<0x89>": -0.1, "vry": -0.2}, "Évry", [-0.5, -0.1, -0.2]),
    ],
)
def test_the_answer_is_found_however_its_tokens_are_written(tokens, text, expected):
    assert spscore.eval([chat(tokens, content=text)]).table["token_logprobs"].to_pylist() == [expected]


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ({"token_id:1": -0.1, "token_id:2": -0.2}, {}),
        ({"<think>": -0.1, "Paris": -0.2}, {}),
        ({"Paris": -0.2, "</think>": -0.1, "<|im_end|>": -0.1}, {}),
        ({"Maybe": -0.1, " Paris": -0.2}, {"reasoning": "Maybe Paris"}),
    ],
)
def test_a_log_whose_tokens_lack_the_answer_is_refused(cli, tokens, message):
    log = written([{"response": chat(tokens, content="Paris", **message), "own": [-0.5]}])
    assert cli("eval", log).refused("line 1", "cannot be found among the tokens")
    assert spscore.eval(log, columns="logprobs=own").table["token_logprobs"].to_pylist() == [[-0.5]]


def test_one_empty_answer_does_not_drop_the_answers_of_one_token():
    lines = [chat({"A": -0.1}, "length"), chat({"B": -0.2}, "length"), chat({"<|im_end|>": -0.7}, content="")]
    result = spscore.eval([line | {"id": n, "answer": "A"} for n, line in enumerate(lines)])
    assert (result.left_out, result.table["correct"].to_pylist()) == ({}, [True, False, False])


def structured(tokens):
    return {'{"why": "Paris, the Nile", "answer": "': -2.0} | tokens | {'"}': -0.9}


STRUCTURED = {
    "responses": lambda tokens: {"response": chat(tokens)},
    "Ollama's": lambda tokens: ollama(tokens, response="".join(tokens)),
    "a table": lambda tokens: {"output": "".join(tokens), "logprobs": entries(tokens)},
}


@pytest.mark.parametrize("shape", STRUCTURED)
def test_a_structured_answer_is_read_by_the_field_that_the_advice_names(cli, shape):
    log = written({"id": name} | STRUCTURED[shape](structured(tokens)) for name, (tokens, _) in ANSWERS.items())
    Path("gold.json").write_text(json.dumps(GOLD))
    run = cli("eval", log, "--gold", "gold.json")
    assert run.refused("answer_field=answer")
    assert_is_the_example(spscore.eval(log, gold=GOLD, columns="answer_field=answer"))
    assert cli("eval", log, "--gold", "gold.json", *advised(run.err)).status == 0


def test_a_field_may_be_nested_or_a_number_and_a_response_without_it_is_unanswered():
    lines = [chat({'```json\n{"n": 1, "r": {"n":': -2.0, " 4": -0.5, "2": -0.1, "}}\n```": -1.0}), chat({"No": -0.1})]
    result = spscore.eval([line | {"id": n} for n, line in enumerate(lines)], columns="answer_field=r.n")
    assert (result.table["prediction"][0].as_py(), result.table["token_logprobs"][0].as_py()) == ("42", [-0.5, -0.1])
    assert result.left_out == {"no_answer": ("1",)}


def spelled_by(texts, answer, **message):
    """The nth token has the log-probability -n."""
    response = chat({"x": -1}, content=answer, **message)
    listed = [{"token": text, "logprob": -number} for number, text in enumerate(texts, 1)]
    response["choices"][0]["logprobs"]["content"] = listed
    return response


LOST = "\ufffd"


@pytest.mark.parametrize("reasoning", [[], ["Think", " hard"], ["答え", "は"], ["東京", "か", "。"]])
@pytest.mark.parametrize(
    ("texts", "answer"),
    [
        (["東", "京"], "東京"),
        ([LOST, LOST, "京"], "東京"),
        ([LOST, LOST, LOST, "京", "<|im_end|>"], "東京"),
        ([LOST] * 4, "東京"),
        (["東", LOST, LOST], "東京"),
        (["", "", "東", "", "京"], "東京"),
        (["", "", "京"], "東京"),
        (["bytes:\\xe6\\x9d", "bytes:\\xb1", "京"], "東京"),
        (["<0xE6>", "<0x9D>", "<0xB1>", "京"], "東京"),
        ([LOST, LOST, "vry", "\n\n", "Q:"], "Évry"),
        (["Bogot", LOST, LOST], "Bogotá"),
    ],
)
def test_an_answer_of_split_characters_has_its_own_tokens_and_none_of_the_reasoning(reasoning, texts, answer):
    table = spscore.eval([spelled_by(reasoning + texts, answer)]).table
    assert table["token_logprobs"].to_pylist() == [[-len(reasoning) - n for n in range(1, len(texts) + 1)]]


def test_a_byte_level_vocabularys_letters_are_read_as_bytes():
    table = spscore.eval([spelled_by(["Hm", "Ġ", "æĿ±", "äº¬"], "東京")]).table
    assert table["token_logprobs"].to_pylist() == [[-3, -4]]


@pytest.mark.parametrize(
    ("texts", "answer"),
    [
        (["token_id:20", "token_id:151645"], "5"),
        (["token_id:20", "<|im_end|>"], "20"),
        (["token_id:20", "token_id:21"], "東京"),
        (["20", "151645"], "5"),
        (["20", "151645"], "15"),
        (["Think", " hard"], "東京"),
        (["大", "阪"], "東京"),
        (["Hm", LOST, LOST, LOST, LOST, "京"], "東京"),
        (["Hm", *[LOST] * 6], "東京"),
    ],
)
def test_tokens_that_do_not_show_which_are_the_answers_are_refused(cli, texts, answer):
    assert cli("eval", written([spelled_by(texts, answer)])).refused("line 1", "cannot be found among the tokens")
