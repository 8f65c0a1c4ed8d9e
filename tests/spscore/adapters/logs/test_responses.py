"""OpenAI-style responses, singly and as a batch's output."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import (
    ANSWERS,
    CONFIDENCES,
    GOLD,
    batch,
    batch_line,
    chat,
    completion,
    output,
    written,
)
from tests.spscore.adapters.tables import advised


class ClientObject:
    def __init__(self, body):
        self.model_dump = lambda: body


def thinking(tokens):
    return chat({"<think>": -2.0, "Hm": -3.0, "</think>": -1.0, **tokens}, content="".join(tokens), reasoning="Hm")


SHAPES = {
    "batch": lambda name, tokens: batch_line(name, chat(tokens)),
    "batch of completions": lambda name, tokens: batch_line(name, completion(tokens)),
    "batch of the Responses API": lambda name, tokens: batch_line(name, output(tokens)),
    "batch without a body": lambda name, tokens: {"custom_id": name, "response": chat(tokens), "error": None},
    "own id in place": lambda name, tokens: chat(tokens) | {"id": name},
    "own id beside": lambda name, tokens: chat(tokens) | {"question_id": name},
    "Responses API": lambda name, tokens: output(tokens) | {"custom_id": name},
    "in a column": lambda name, tokens: {"id": name, "raw": completion(tokens)},
    "as text": lambda name, tokens: {"id": name, "response": json.dumps(chat(tokens))},
    "echo": lambda name, tokens: completion(tokens, prompt=["Q", ":"]) | {"id": name},
    "reasoning": lambda name, tokens: batch_line(name, thinking(tokens)),
}


def assert_is_the_example(result):
    assert result.table["id"].to_pylist() == list(ANSWERS)
    assert result.table["correct"].to_pylist() == [True, True, False, False]
    assert list(result.methods) == list(CONFIDENCES)
    for method, expected in CONFIDENCES.items():
        assert result.table[f"conf_{method}"].to_pylist() == pytest.approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_product_the_mean_and_the_least(shape):
    log = written(SHAPES[shape](name, tokens) for name, (tokens, _) in ANSWERS.items())
    result = spscore.eval(log, gold=GOLD)
    assert_is_the_example(result)
    assert result.methods["maxprob"].auc == pytest.approx(100 * (0 + 1 / 2 + 1 / 3 + 2 / 4) / 4)
    assert result.methods["min_token"].auc == pytest.approx(100 * (0 + 0 + 1 / 3 + 2 / 4) / 4)
    assert result.f1 == pytest.approx((2 + 2 / 3) / 4)


@pytest.mark.parametrize("form", ["rows", "frame", "csv", "parquet", "array", "indented", "objects", "nested objects"])
def test_each_way_of_saving_gives_the_same(form):
    source, frame = "log", pd.DataFrame(batch())
    bodies = [chat(tokens) | {"id": name} for name, (tokens, _) in ANSWERS.items()]
    if form in ("csv", "parquet"):
        getattr(frame, f"to_{form}")(source, index=False)
    elif form in ("array", "indented"):
        texts = [json.dumps(one, indent=2) for one in ([bodies] if form == "array" else bodies)]
        Path(source).write_text("".join(texts))
    else:
        source = {
            "rows": batch(),
            "frame": frame,
            "objects": list(map(ClientObject, bodies)),
            "nested objects": [{"id": body["id"], "reply": ClientObject(body)} for body in bodies],
        }[form]
    assert_is_the_example(spscore.eval(source, gold=GOLD))


def test_one_response_is_one_unlabelled_row(cli):
    Path("one.json").write_text(json.dumps(chat({"Ly": -0.5, "on": -0.25}), indent=2))
    assert "--gold" in cli("eval", "one.json").err
    result = spscore.eval("one.json")
    assert (result.rows, result.labelled, result.table["conf_maxprob"][0].as_py()) == (1, 0, math.exp(-0.75))


def changed(body, **changes):
    return body | {"choices": [body["choices"][0] | changes]}


PARIS = {"Pa": -0.01, "ris": -0.01}
INCOMPLETE = [
    ("failed", {"custom_id": "x", "response": None, "error": {"code": "batch_expired", "message": "Expired."}}),
    ("failed", batch_line("x", {"error": {"message": "Rate limit"}}, status=429)),
    ("failed", batch_line("x", None, status=500)),
    ("failed", batch_line("x", {"object": "error", "message": "Too long", "code": 400})),
    ("failed", batch_line("x", chat(PARIS, "abort"))),
    ("no_answer", batch_line("x", chat({}, content=None, refusal="I cannot."))),
    ("no_answer", batch_line("x", chat({}, "tool_calls", content=None, tool_calls=[{"id": "call"}]))),
    ("no_answer", batch_line("x", chat(PARIS, content=None))),
    ("no_logprobs", batch_line("x", changed(chat(PARIS), logprobs=None))),
    ("no_logprobs", batch_line("x", changed(chat(PARIS), logprobs={"content": []}))),
    ("no_logprobs", batch_line("x", chat({"Pa": -0.01, "ris": None}))),
    ("no_logprobs", batch_line("x", chat({"Pa": -0.01}, content="Paris"))),
    ("no_logprobs", batch_line("x", completion({}, prompt=["Q", ":"]))),
    ("no_answer", batch_line("x", chat(PARIS, "tool_calls", tool_calls=[{"id": "call"}]))),
    ("no_answer", batch_line("x", chat({"<think>": -0.1, "Paris": -0.1}))),
    ("cut_off", batch_line("x", chat(PARIS, "repetition"))),
    ("cut_off", batch_line("x", chat(PARIS, "length"))),
    ("cut_off", batch_line("x", chat({"Paris": -0.01}, "length"))),
    ("cut_off", batch_line("x", completion(PARIS, "content_filter"))),
    ("cut_off", batch_line("x", chat(PARIS, "length", content=None, reasoning="Paris"))),
    ("cut_off", batch_line("x", output(PARIS, "incomplete"))),
]


@pytest.mark.parametrize(("kind", "line"), INCOMPLETE)
def test_an_answer_that_is_not_whole_is_a_wrong_row_that_ranks_last(kind, line, caplog):
    result = spscore.eval(written([line, *batch()]), gold=GOLD | {"x": "Paris"}, threshold=0)
    assert result.table.select(["correct", "unanswered", "abstain"]).to_pydict() == {
        "correct": [False, True, True, False, False],
        "unanswered": [True] + [False] * 4,
        "abstain": [True] + [False] * 4,
    }
    for method, expected in CONFIDENCES.items():
        assert result.table[f"conf_{method}"].to_pylist() == pytest.approx([0, *expected])
    assert (result.left_out, result.skipped, result.f1) == ({kind: ("x",)}, 0, pytest.approx((2 + 2 / 3) / 5))
    assert '"x"' in caplog.text


@pytest.mark.parametrize(
    ("tokens", "message", "expected"),
    [
        ({"<think>": -1, "d": -2, "</think>": -3, "\nd": -0.5}, {}, [-0.5]),
        ({"d?": -2, "<|end|>": -3, "d": -0.5, "<|im_end|>": -0.1}, {"content": "d", "reasoning": "d?"}, [-0.5, -0.1]),
        ({"Hm": -2, "</think>": -3, "\ufffd": -0.5, "": -0.1}, {"content": "é", "reasoning": "Hm"}, [-0.5, -0.1]),
        ({"\ufffd": -0.5, "": -0.1}, {"content": "é", "reasoning_content": "This is not listed."}, [-0.5, -0.1]),
    ],
)
def test_only_the_tokens_after_the_reasoning_count(tokens, message, expected):
    assert spscore.eval([chat(tokens, **message)]).table["token_logprobs"].to_pylist() == [expected]


def test_a_log_that_has_a_confidence_is_measured_by_its_responses_too():
    log = written(line | {"confidence": 0.5, "correct": True} for line in batch())
    assert set(spscore.eval(log).methods) == {"confidence", *CONFIDENCES}
    assert list(spscore.eval(log, columns="response=").methods) == ["confidence"]


def test_the_report_says_how_many_answers_were_not_whole():
    spscore.report(written([INCOMPLETE[-1][1], *batch()]), gold=GOLD | {"x": "Paris"}, out="report.html")
    assert "unanswered: 1 " in Path("report.html").read_text()


def test_a_request_that_was_tried_again_counts_once():
    result = spscore.eval([batch_line("q1", None, status=500), *batch()], gold=GOLD)
    assert_is_the_example(result)
    assert (result.left_out, result.skipped) == ({}, 0)


def test_a_log_with_no_whole_answer_is_refused_with_the_cause(cli):
    line = batch_line("y", changed(chat(PARIS), logprobs=None))
    assert cli("eval", written([line, INCOMPLETE[1][1]])).refused("without log-probabilities", "Rate limit")


def test_cut_off_answers_are_judged_if_the_advice_is_followed(cli):
    log = written([*batch(), batch_line("x", chat(PARIS, "length"))])
    gold = written(({"id": name, "answers": gold} for name, gold in (GOLD | {"x": "Paris"}).items()), "gold.jsonl")
    run = cli("eval", log, "--gold", gold)
    assert "unanswered: 1 whose answer was cut off" in run.out
    assert json.loads(cli("eval", log, "--gold", gold, *advised(run.err), "--json").out)["accuracy"] == 3 / 5


def test_answers_that_were_all_asked_for_as_one_token_are_whole(caplog):
    lines = [batch_line(name, chat({letter: -0.1}, "length")) for name, letter in zip("xy", "AB", strict=True)]
    assert spscore.eval(lines, gold={"x": "A", "y": "A"}).accuracy == 0.5
    assert "limit of one token" in caplog.text


@pytest.mark.parametrize("unlikely", [-9999.0, -math.inf])
def test_a_token_outside_the_top_twenty_ranks_last_and_is_named(unlikely, caplog):
    log = written([*batch(), batch_line("x", chat({"Pa": unlikely, "ris": 0.0}))])
    table = spscore.eval(log, gold=GOLD | {"x": "Paris"}).table
    assert all(0 < table[f"conf_{method}"][4].as_py() < 1e-300 for method in CONFIDENCES)
    assert 'rank last: "x"' in caplog.text


def test_of_several_choices_the_first_is_measured(caplog):
    body = chat(PARIS)
    body["choices"].insert(0, chat({"Rome": -2.0})["choices"][0] | {"index": 1})
    assert spscore.eval([batch_line("x", body)], gold={"x": "Paris"}).accuracy == 1
    assert "first choice" in caplog.text


def test_a_row_may_bring_its_own_gold_answers_verdict_or_extracted_answer():
    rows = [{"id": name, "response": chat(tokens), "answers": gold} for name, (tokens, gold) in ANSWERS.items()]
    assert_is_the_example(spscore.eval(rows))
    assert spscore.eval([row | {"prediction": "Twain"} for row in rows]).accuracy == 1 / 4
    assert spscore.eval([row | {"correct": 0.75} for row in rows]).accuracy == 0.75


@pytest.mark.parametrize("method", ["calib_c", "auto", "entropy", "margin", "mcd", "consistency"])
def test_a_method_that_needs_more_than_the_log_holds_is_refused(method):
    log = [line | {"custom_id": f"{n}", "correct": n % 2} for n, line in enumerate(batch() * 30)]
    with pytest.raises(spscore.InputError, match=r"^data: "):
        spscore.eval(log, method=method)


def test_what_is_no_finished_response_is_refused(cli):
    request = {"custom_id": "x", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": []}}
    assert cli("eval", written([request])).refused("requests", "output")
    chunk = {"id": "c", "choices": [{"index": 0, "delta": {"content": "Pa"}, "finish_reason": None}]}
    assert cli("eval", written([chunk, chunk])).refused("line 1", "streamed")
    log = written(batch())
    log.write_text(log.read_text()[:-40])
    assert cli("eval", log).refused("line 4", "not valid JSON")
    assert spscore.eval(log, gold=GOLD, skip_bad_rows=True).left_out == {"absent": ("q4",)}


def test_every_command_reads_a_batch_in_any_order(cli):
    generator = np.random.default_rng(0)
    chances = generator.uniform(0.5, 1, 400)
    gold = written(({"id": n, "answer": "yes"} for n in range(400)), "gold.jsonl")
    for name, skill in (("old.jsonl", 1), ("new.jsonl", 0.6)):
        texts = np.where(generator.random(400) < skill * chances, "Yes", "No")
        lines = [batch_line(str(n), chat({texts[n]: math.log(chances[n]), ".": 0.0})) for n in range(400)]
        written([lines[n] for n in generator.permutation(400)], name)
    assert json.loads(cli("compare", "old.jsonl", "new.jsonl", "--gold", gold, "--json").out)["ship"] == "A"
    Path("earlier").mkdir()
    earlier = shutil.copy("old.jsonl", "earlier/new.jsonl")
    assert cli("check", earlier, "--gold", gold, "--baseline", "baseline.json", "--update").status == 0
    assert cli("check", "new.jsonl", "--gold", gold, "--baseline", "baseline.json").status == 1
    assert cli("check", "new.jsonl", "--gold", gold, "--baseline", "old.jsonl").status == 1
    Path("rule.json").write_text(cli("calibrate", "old.jsonl", "--gold", gold, "--target-risk", 0.25, "--json").out)
    assert spscore.eval("old.jsonl", gold=gold, threshold="rule.json").answered.risk < 0.25
    assert cli("report", "old.jsonl", "--gold", gold, "--out", "report.html").status == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert ("min_token" in page, "By prediction" in page) == (True, False)
    run = cli("eval", "old.jsonl", "--gold", gold, "--threshold", 0.9, "--out", "rows.csv")
    assert "warning" not in run.err
    assert spscore.eval("rows.csv").accuracy == spscore.eval("old.jsonl", gold=gold).accuracy
    assert cli("compare", "old.jsonl", "new.jsonl", "--gold", gold, "--out", gold).refused("gold.jsonl")


def test_an_echoed_answer_that_its_tokens_do_not_spell_is_not_taken_for_an_empty_one():
    def echoed(name, prompt, text):
        return changed(completion({"\ufffd": -0.5, "\ufffd\ufffd": -0.1}, prompt=prompt), text=text) | {"id": name}

    rows = [
        echoed("found", ["Q", ":"], "Q:京"),
        echoed("lost", ["<s>", ":"], ":京"),
        echoed("empty", ["<s>", ":"], ":"),
    ]
    result = spscore.eval(rows)
    assert result.table["prediction"].to_pylist()[::2] == ["京", ""]
    assert list(result.left_out["no_logprobs"]) == ["lost"]


def test_a_check_counts_the_answers_that_the_new_log_lost(cli):
    answers = {f"q{n}": {"Paris" if n % 3 else "Rome": -0.01 * (n + 1), ".": -0.01} for n in range(60)}
    gold = written(({"id": name, "answer": "Paris"} for name in answers), "gold.jsonl")
    old = written((batch_line(name, chat(tokens)) for name, tokens in answers.items()), "old.jsonl")
    endings = ["length"] * 10 + ["stop"] * 50
    new = written(batch_line(name, chat(answers[name], end)) for name, end in zip(answers, endings, strict=True))
    for log, status in ((old, 0), (new, 1)):
        assert cli("check", log, "--gold", gold, "--threshold", 0, "--min-coverage", 0.85).status == status
