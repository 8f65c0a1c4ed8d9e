"""Tables with a list of token log-probabilities, or a list of gold answers."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import ANSWERS, CONFIDENCES, entries, written
from tests.spscore.adapters.tables import advised, table

CELLS = {
    "numbers": lambda tokens: list(tokens.values()),
    "an array": lambda tokens: np.array(list(tokens.values())),
    "pairs": lambda tokens: list(tokens.items()),
    "objects": entries,
    "a chat's object": lambda tokens: {"content": entries(tokens)},
    "a completion's object": lambda tokens: {"tokens": list(tokens), "token_logprobs": list(tokens.values())},
}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_each_form_of_list_gives_the_three_methods(cell, as_csv):
    rows = [("".join(tokens), CELLS[cell](tokens), gold) for tokens, gold in ANSWERS.values()]
    frame = pd.DataFrame(rows, columns=["prediction", "token_logprobs", "answers"])
    frame.to_csv("answers.csv", index=False)
    found = spscore.eval("answers.csv" if as_csv else frame).table
    assert found["correct"].to_pylist() == [True, True, False, False]
    for method, expected in CONFIDENCES.items():
        assert found[f"conf_{method}"].to_pylist() == pytest.approx(expected)


def test_the_methods_follow_their_definitions_and_long_answers_keep_their_rank():
    generator = np.random.default_rng(0)
    lists = [-generator.exponential(2, generator.integers(1, 900)) for _ in range(60)]
    found = spscore.eval([{"logprobs": values.tolist(), "correct": True} for values in lists]).table
    assert min(map(sum, lists)) < -1000
    assert (found["conf_maxprob"].to_numpy().argsort() == np.argsort(list(map(sum, lists)))).all()
    assert found["conf_mean_token"].to_pylist() == pytest.approx([math.exp(values.mean()) for values in lists])
    assert found["conf_min_token"].to_pylist() == pytest.approx([math.exp(values.min()) for values in lists])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("output,answer", ("Paris", "paris.")),
        ("answer,gold", ("Paris", "Paris")),
        ("text,label", ("Paris", "Paris")),
        ("text,completion,references", ("Where?", "Paris", "[Lutetia, Paris]")),
        ("response,answer,aliases", ("Paris", "Lutetia", "['Paris']")),
        ("generation,answers", ("Paris", "{'text': ['Paris'], 'answer_start': [3]}")),
        ("generation,answer", ("Paris", '{"value": "Lutetia", "aliases": ["Paris"]}')),
    ],
)
def test_the_usual_names_say_which_answer_is_the_models(header, row):
    found = spscore.eval(table(f"{header},logprobs", (*row, "[-0.1, -0.2]"))).table
    assert (found["prediction"][0].as_py(), found["correct"][0].as_py()) == ("Paris", True)


def test_a_confidence_is_judged_by_a_list_of_gold_answers():
    rows = [("the Nile!", '["Nile", "Nile River"]', 0.9), ("Blue Nile", '["Nile"]', 0.8), ("Po", "", 0.7)]
    result = spscore.eval(table("prediction,answers,confidence", *rows), loss="f1")
    assert (result.labelled, result.accuracy, result.f1) == (2, 0.5, pytest.approx(5 / 6))
    assert result.methods["confidence"].auc == pytest.approx(100 * (0 + 1 / 6) / 2)


def test_a_table_with_a_confidence_and_log_probabilities_is_measured_by_both():
    scores = table("confidence,correct,logprobs", (0.9, 1, "[-0.1]"), (0.6, 0, "[-0.2, -0.1]"))
    assert set(spscore.eval(scores).methods) == {"confidence", *CONFIDENCES}
    assert list(spscore.eval(scores, columns="logprobs=").methods) == ["confidence"]


def test_one_number_per_row_gives_only_maxprob():
    result = spscore.eval(table("logprob,correct", (-0.5, 1), (-2, 0)))
    assert (list(result.methods), result.table["conf_maxprob"][0].as_py()) == (["maxprob"], math.exp(-0.5))


def test_rows_that_are_not_whole_are_named_and_need_no_verdict():
    rows = [("a", "[-0.1, 0]", 1, "stop", ""), ("b", "", "?", "", "Timeout"), ("c", "[]", 0, "stop", "")]
    rows += [("d", "[-0.1, nan]", 0, "stop", ""), ("e", "[-0.1]", 1, "length", "")]
    result = spscore.eval(table("id,logprobs,correct,finish_reason,error", *rows))
    assert (result.rows, result.left_out) == (5, {"failed": ("b",), "no_logprobs": ("c", "d"), "cut_off": ("e",)})


@pytest.mark.parametrize(("cell", "words"), [("[0.9, 0.8]", "logarithms"), ("[-1, 3]", "above 0"), ("high", "high")])
def test_what_is_no_log_probability_is_refused_with_its_line(cli, cell, words):
    assert cli("eval", table("logprobs,correct", ("[-0.1]", 1), (cell, 0))).refused("line 3", words)


def test_classes_log_probabilities_are_not_taken_for_tokens(cli):
    rows = [{"logprobs": [math.log(p), math.log(1 - p)], "prediction": 0, "label": 0} for p in (0.9, 0.8, 0.7)]
    run = cli("eval", written(rows))
    assert run.refused("add up to 1")
    assert list(json.loads(cli("eval", "log.jsonl", *advised(run.err), "--json").out)["methods"]) == ["maxprob"]


@pytest.mark.parametrize(
    ("prediction", "gold", "words"),
    [
        ("It is Paris.", "Paris", "contain"),
        ("Paris", "Paris|Lutetia", "as a list"),
        ("yes", "1", "--label-map"),
        ("Paris", "Paris", "the model's own"),
        ("", "Paris", "blank on 10 rows"),
    ],
)
def test_signs_that_exact_match_misjudges_are_pointed_out(cli, prediction, gold, words):
    assert words in cli("eval", table("prediction,label,logprobs", (prediction, gold, "[-0.1]"), times=10)).err


def test_label_map_names_codes_and_a_missing_mark_is_no_answer():
    rows = [("Yes.", "1", "[-0.1]"), ("No", "1", "[-0.2]"), ("No", "NA", "[-0.3]"), ("No", "-1", "[-0.3]")]
    found = spscore.eval(table("prediction,label,logprobs", *rows), label_map={1: "yes", -1: "-"}).table
    assert found["correct"].to_pylist() == [True, False, None, None]


def test_the_sums_that_vllm_gives_offline_are_read_without_a_flag():
    rows = [{"prediction": "b", "cumulative_logprob": -0.5 * n, "answer": "b"} for n in range(1, 3)]
    assert spscore.eval(rows).table["conf_maxprob"].to_pylist() == pytest.approx([0.60653, 0.36788], rel=1e-4)
