"""Made-up logs in the shapes of public files and bug reports, with their known figures."""

from pathlib import Path

import pytest

import spscore
from spscore.store.dump_file import read_dump

FILES = Path(__file__).parent / "files"
GOLD = FILES / "gold.csv"


@pytest.mark.parametrize(
    ("name", "options", "unanswered"),
    [
        ("ollama_generate_thinking", {}, 0),
        ("ollama_chat", {}, 0),
        ("responses_phase", {}, 0),
        ("one_token", {}, 0),
        ("structured", {"columns": "answer_field=answer"}, 0),
        ("vllm_repetition", {}, 5),
        ("partly_failed", {}, 10),
    ],
)
def test_the_same_forty_questions_give_the_same_figures(name, options, unanswered):
    result = spscore.eval(FILES / f"{name}.jsonl.gz", gold=GOLD, threshold=0, **options)
    assert (result.rows, result.accuracy, result.answered.rows) == (40, 0.75, 40 - unanswered)
    assert result.methods["maxprob"].auc == pytest.approx(3.73, abs=0.005)


def test_hidden_reasoning_is_left_out_or_the_log_is_refused(cli):
    result = spscore.eval(FILES / "hidden_reasoning.jsonl.gz", gold=FILES / "hidden_reasoning_gold.csv")
    assert result.methods["maxprob"].auc == pytest.approx(7.43, abs=0.005)
    assert cli("eval", FILES / "token_ids.jsonl").refused("line 1", "among the tokens")


def test_geminis_responses_are_read():
    result = spscore.eval(FILES / "gemini.jsonl")
    assert (result.accuracy, result.methods["maxprob"].auc) == (0.75, pytest.approx(6.25))


def test_trimmed_documents_do_not_widen_the_interval():
    assert spscore.eval(FILES / "trimmed_doc.jsonl.gz").accuracy_interval == pytest.approx((0.66, 0.76), abs=0.01)


def test_a_dump_records_the_model_that_the_responses_name():
    spscore.eval(FILES / "partly_failed.jsonl.gz", out="rows.parquet")
    assert read_dump(Path("rows.parquet")).provenance.log_model == "m-1"
