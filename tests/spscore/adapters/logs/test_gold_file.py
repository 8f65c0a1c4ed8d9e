"""`--gold`, which joins gold answers or verdicts by id."""

import json
from pathlib import Path

import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import GOLD, batch, batch_line, chat, written
from tests.spscore.adapters.tables import advised, table

ROWS = [{"id": name, "answers": answers} for name, answers in reversed(GOLD.items())]


def document(value):
    Path("gold.json").write_text(json.dumps(value))
    return "gold.json"


def squad():
    questions = [{"id": name, "question": "?", "answers": [{"text": a} for a in gold]} for name, gold in GOLD.items()]
    return document({"version": "1.1", "data": [{"title": "T", "paragraphs": [{"context": "C", "qas": questions}]}]})


FORMS = {
    "JSON Lines": lambda: written(ROWS, "gold.jsonl"),
    "CSV": lambda: table("custom_id,gold_answers", *GOLD.items(), name="gold.csv"),
    "aliases": lambda: [{"qid": name, "answer": gold[0], "aliases": gold[1:]} for name, gold in GOLD.items()],
    "two files": lambda: [written(ROWS[:2], "a.jsonl"), written(ROWS[1:], "b.jsonl")],
    "SQuAD": squad,
    "an object of lists": lambda: document(GOLD),
    "an object of texts": lambda: document({name: gold[-1] for name, gold in GOLD.items()}),
    "an object of equal lists": lambda: document({name: ["other", gold[-1]] for name, gold in GOLD.items()}),
    "a DataFrame": lambda: pd.DataFrame(ROWS),
    "a dict of columns": lambda: {"id": list(GOLD), "answers": list(GOLD.values())},
    "an iterator": lambda: iter(ROWS),
    "verdicts": lambda: table("id,correct", ("q4", 0), ("q3", 0), ("q2", 1), ("q1", 1), name="gold.csv"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_joined_by_id(form):
    for result in spscore.eval([written(batch()), written(batch(), "again.jsonl")], gold=FORMS[form]()):
        assert result.table["correct"].to_pylist() == [True, True, False, False]


def test_ids_that_only_one_side_has_are_named(caplog):
    result = spscore.eval(batch(), gold=[*ROWS[1:], {"id": "q9", "answers": ["Rome"]}])
    assert (result.rows, result.labelled, result.left_out) == (5, 4, {"absent": ("q9",)})
    assert 'unlabelled: "q4"' in caplog.text
    assert '"q9"' in caplog.text


def test_a_number_is_the_same_id_as_its_text():
    log = [batch_line(name, chat({"Paris": -0.1})) for name in ("7", "007")]
    assert spscore.eval(log, gold=[{"id": 7.0, "answer": "Paris"}]).table["correct"].to_pylist() == [True, None]


def test_the_gold_files_other_columns_slice_the_rows_and_take_no_role():
    gold = [row | {"topic": row["id"] < "q3", "score": 5, "prediction": "no", "group": "one"} for row in ROWS]
    result = spscore.eval(batch(), gold=gold, by="topic")
    assert {one.value: one.accuracy for one in result.slices} == {"true": 1, "false": 0}
    assert (result.groups, "confidence" in result.methods) == (1, False)


def test_the_gold_file_outranks_the_tables_own_verdicts_and_may_share_its_names():
    scores = table("id,answer,logprobs,correct", ("q1", "Rome", "[-0.1]", 1), ("q2", "Nile", "[-0.2]", 0))
    gold = [{"id": "q1", "answer": "Paris"}, {"id": "q2", "answer": "Nile"}]
    assert spscore.eval(scores, gold=gold).table["correct"].to_pylist() == [False, True]


@pytest.mark.parametrize("name", ["label", "answer"])
@pytest.mark.parametrize(
    ("header", "rows"),
    [("prediction,confidence", [("cat", 0.9), ("cat", 0.6)]), ("p_cat,p_dog", [(0.9, 0.1), (0.6, 0.4)])],
)
def test_any_table_of_scores_may_be_joined(header, rows, name):
    scores = table(f"id,{header}", *((number, *row) for number, row in enumerate(rows)))
    gold = table(f"id,{name}", (1, "dog"), (0, "cat"), name="gold.csv")
    assert spscore.eval(scores, gold=gold).table["correct"].to_pylist() == [True, False]


def test_a_multi_label_table_takes_its_sets_from_the_gold_file():
    scores = table("id,p_joy,p_love", (0, 0.9, 0.8), (1, 0.9, 0.1))
    gold = [{"id": 1, "feelings": ["love"]}, {"id": 0, "feelings": ["love", "joy"]}]
    assert spscore.eval(scores, gold=gold, columns="label_set=feelings").table["correct"].to_pylist() == [True, False]


def test_unusual_names_are_asked_for_and_then_used(cli):
    log, gold = written(batch()), table("key,solution", *GOLD.items(), name="gold.csv")
    assert cli("eval", log, "--gold", gold).refused("gold.csv", "gold_id=NAME")
    assert cli("eval", log, "--gold", gold, "--columns", "gold_id=key").refused("gold.csv", "answers=NAME")
    assert spscore.eval(log, gold=gold, columns="gold_id=key,answers=solution").accuracy == 0.5


def test_advice_about_a_joined_table_can_be_followed(cli):
    scores = table(
        "id,prediction,logprobs,finish_reason", ("q1", "Paris", "[-1, 0]", "length"), ("q2", "Po", "[0]", "")
    )
    arguments = ("eval", scores, "--gold", written(ROWS[2:], "gold.jsonl"), "--json")
    assert json.loads(cli(*arguments, *advised(cli(*arguments).err)).out)["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"id": 1, "answer": "Paris"}], ('"q1"', '"1"', "custom_id")),
        ([*ROWS, {"id": "q1", "answers": ["Rome"]}], ("line 5", "line 4", '"q1"')),
        ([*ROWS, {"answers": ["Rome"]}], ("gold.jsonl, line 5", "no id")),
        ([*ROWS, {"id": "q5", "answers": {"city": "Rome"}}], ("gold.jsonl, line 5", "object")),
    ],
)
def test_a_gold_file_that_cannot_be_joined_is_refused(cli, rows, words):
    assert cli("eval", written(batch()), "--gold", written(rows, "gold.jsonl")).refused(*words)


def test_gold_is_refused_for_a_file_that_is_still_to_be_scored(cli):
    texts = written([{"id": "q1", "text": "Fine."}])
    assert cli("calibrate", texts, "--gold", written(ROWS, "gold.jsonl"), "--target-risk", 0.1).refused("--gold")
