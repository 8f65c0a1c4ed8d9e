"""A request that failed, was cut off or is missing is a row that no rule answers."""

import math

import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import GOLD, batch, batch_line, chat, written
from tests.spscore.adapters.tables import advised, table

CUT_OFF = batch_line("cut", chat({"Par": -0.001, "is": -0.001}, "length"))
ALL_GOLD = GOLD | {"cut": "Paris", "lost": "Rome"}
# By MaxProb the whole answers are right, wrong, right and wrong. The two unanswered rows follow.
AUC = 100 * (0 + 1 / 2 + 1 / 3 + 2 / 4 + 3 / 5 + 4 / 6) / 6


def gold_file(gold):
    return written(({"id": name, "answers": answers} for name, answers in gold.items()), "gold.jsonl")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_every_output_has_the_unanswered_rows_and_reads_back_alike(suffix):
    first = spscore.eval(written([CUT_OFF, *batch()]), gold=ALL_GOLD, threshold=0, out=f"rows.{suffix}")
    method = "confidence" if suffix == "xlsx" else "maxprob"
    for result, name in ((first, "maxprob"), (spscore.eval(f"rows.{suffix}", threshold=0, method=method), method)):
        assert (result.rows, result.left_out) == (6, {"cut_off": ("cut",), "absent": ("lost",)})
        assert (result.accuracy, result.answered.coverage, result.answered.risk) == (2 / 6, 4 / 6, 2 / 4)
        assert result.methods[name].auc == pytest.approx(AUC)


def test_without_gold_an_unanswered_row_is_unlabelled_and_goes_to_review():
    result = spscore.eval([CUT_OFF, *batch()], threshold=0)
    assert (result.labelled, result.table["abstain"].to_pylist()) == (0, [True] + [False] * 4)


def test_a_lost_request_takes_its_question_from_the_gold_file():
    gold = [{"id": name, "answers": answers, "question": "In gold?"} for name, answers in ALL_GOLD.items()]
    result = spscore.eval([line | {"question": "In log?"} for line in batch()], gold=gold)
    assert result.table["question"].to_pylist() == ["In log?"] * 4 + ["In gold?"] * 2


def test_a_request_that_failed_twice_is_one_row():
    failed = batch_line("cut", None, status=500)
    assert spscore.eval([failed, CUT_OFF, *batch()]).left_out == {"cut_off": ("cut",)}


def test_a_failed_request_that_the_judge_never_saw_is_wrong():
    rows = [("[-0.1]", 1, ""), ("[-0.2]", 0.5, ""), ("", "", "Timeout")]
    assert spscore.eval(table("logprobs,correct,error", *rows)).accuracy == 0.5


def test_an_unanswered_row_ranks_last_on_any_scale_and_after_joining():
    header = "id,confidence,correct,finish_reason"
    first = table(header, ("a", -1, 1, "stop"), ("b", 5, 1, "length"), name="first.csv")
    low, unanswered = spscore.eval(first).table["conf_confidence"].to_pylist()
    assert unanswered < low
    second = table(header, *((n, -50 - n, 1, "stop") for n in range(8)), name="second.csv")
    (point,) = spscore.calibrate([first, second], target_coverage=0.9).thresholds
    assert (point.threshold, point.risk) == (-57, 0)


def test_compare_pairs_the_rows_that_one_model_left_unanswered():
    whole = batch_line("cut", chat({"Par": -0.001, "is": -0.001}))
    logs = written([whole, *batch()], "a.jsonl"), written([CUT_OFF, *batch()], "b.jsonl")
    assert spscore.compare(*logs, gold=ALL_GOLD).rows == 6


def test_a_gold_file_that_is_far_larger_than_the_log_needs_a_choice(cli):
    arguments = ("eval", written(batch()), "--gold", gold_file(GOLD | dict.fromkeys("abcd", "Rome")))
    assert cli(*arguments).refused("absent=ignored", "absent=unanswered")
    assert "4 rows" in cli(*arguments, "--columns", "absent=ignored").out
    assert "8 rows" in cli(*arguments, "--columns", "absent=unanswered").out


def test_logs_of_different_questions_may_share_their_gold():
    logs = [written(batch()[:1], "dev.jsonl"), written(batch()[1:], "test.jsonl")]
    assert [result.rows for result in spscore.eval(logs, gold=GOLD)] == [1, 3]
    files = [[{"id": "q1", "answer": "Paris"}], [{"id": "other", "answer": "Rome"}]]
    assert spscore.eval(logs[0], gold=[written(rows, f"{n}.jsonl") for n, rows in enumerate(files)]).rows == 1


def test_a_table_of_scores_has_no_requests_to_lose():
    assert spscore.eval(table("id,prediction,confidence", ("q1", "Paris", 0.9)), gold=GOLD).rows == 1


def test_a_row_with_its_own_confidence_needs_no_log_probabilities():
    rows = [("a", "a", 0.9, "[-0.1]"), ("b", "b", 0.8, ""), ("c", "d", 0.6, "[-0.3]")]
    result = spscore.eval(table("prediction,label,confidence,logprobs", *rows))
    assert (result.accuracy, result.left_out, list(result.methods)) == (2 / 3, {}, ["confidence"])
    assert result.table["conf_confidence"].to_pylist() == [0.9, 0.8, 0.6]


def test_a_log_that_mixes_models_is_refused_until_that_is_meant(cli):
    log = written([*batch(), batch_line("x", chat({"Rome": -0.1}) | {"model": "large"})])
    run = cli("eval", log)
    assert run.refused('"small"', '"large"')
    assert cli("eval", log, *advised(run.err)).status == 0
    assert spscore.eval(log, columns="model=").table["conf_maxprob"][4].as_py() == math.exp(-0.1)


def test_logs_of_different_models_are_not_joined():
    other = [batch_line("x", chat({"Rome": -0.1}) | {"model": "large"})]
    with pytest.raises(spscore.InputError, match="large, small"):
        spscore.calibrate([written(batch()), written(other, "other.jsonl")], target_coverage=0.5)
