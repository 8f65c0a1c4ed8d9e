import json
import random
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore.estimators.signals import Signals
from spscore.render.result import dump_of
from spscore.store.bundle import open_bundle
from spscore.tasks.kinds.squad import normalised
from tests import tiny


def questions(count, seed=0):
    """Every other one has its answer in its passage; the rest are unanswerable."""
    generator = random.Random(seed)
    return [
        {
            "question": tiny.sentence(generator, 5),
            "context": tiny.haystack(generator, generator.choice([10, 150]), needle=n % 2 == 0),
            "answers": ["the bird"] * (n % 2 == 0),
        }
        for n in range(count)
    ]


def scored(rows, bundle, **options):
    return spscore.score(rows, model=bundle, **options).table.to_pylist()


@pytest.mark.parametrize("count", [1, 5, 20])
def test_the_gold_passage_is_found_among_any_number_and_without_it_confidence_falls(qa_bundle, count):
    generator = random.Random(count)
    others = [tiny.haystack(generator, 120) for _ in range(count)]
    place, gold = count // 2, "Déjà 好 " + tiny.haystack(generator, 300, needle=True)
    passages = [*others[:place], gold, *others[place + 1 :]]
    rows = [
        {"question": "the bird?", "ctxs": [{"text": t} for t in texts], "answers": ["bird"]}
        for texts in (passages, others)
    ]
    found, missed = scored(rows, qa_bundle)
    assert (found["prediction"], found["passage"], found["start"]) == ("Bird", place, gold.index("Bird"))
    assert missed["prediction"] == others[missed["passage"]][missed["start"] : missed["end"]]
    assert (found["correct"], missed["correct"]) == (True, False)
    assert found["conf_maxprob"] > 2 * missed["conf_maxprob"]
    assert len({normalised(answer) for answer in found["best_answers"]}) == 5


def test_a_repeated_passage_changes_nothing_because_equal_answers_are_merged(qa_bundle):
    row = questions(1)[0]
    once, thrice = scored([row, row | {"context": [row["context"]] * 3}], qa_bundle, method="mcd_lite")
    for column in ("conf_maxprob", "conf_mcd_lite"):
        assert thrice[column] == pytest.approx(once[column], abs=1e-5)


def test_scores_are_the_same_in_any_batch_row_order_or_passage_order(qa_bundle):
    def confidences(rows, **options):
        return np.array(
            [[r["conf_maxprob"], r["conf_mcd"]] for r in scored(rows, qa_bundle, method="mcd", samples=3, **options)]
        )

    rows = [a | {"context": [a["context"], b["context"]]} for a, b in zip(questions(12), questions(12, 1), strict=True)]
    reordered = [row | {"context": row["context"][::-1]} for row in rows[::-1]]
    assert np.abs(confidences(reordered, batch_tokens=1)[::-1] - confidences(rows, batch_tokens=5000)).max() < 1e-5


def test_a_question_longer_than_the_window_is_answered_and_counted_as_truncated(qa_bundle):
    (row,) = scored([questions(1)[0] | {"question": "where is the old dog " * 100}], qa_bundle)
    assert (row["prediction"], row["truncated"]) == ("Bird", True)


@pytest.mark.parametrize("context", ["", [], "the ."])
def test_a_question_with_nothing_to_answer_from_gets_the_least_confidence(qa_bundle, context):
    (row,) = scored([{"question": "who?", "context": context}], qa_bundle, method="mcd_lite")
    assert (row["prediction"], row["passage"]) == ("", None)
    assert row["conf_maxprob"] == row["conf_mcd_lite"] == pytest.approx(1 / 20)


def test_a_model_trained_with_unanswerable_questions_is_recognised_and_says_so(abstaining_qa_bundle):
    assert open_bundle(abstaining_qa_bundle).manifest.empty_answer
    result = spscore.score(questions(20), model=abstaining_qa_bundle)
    assert result.table["prediction"].to_pylist() == ["Bird", ""] * 10
    assert (result.answerable.rows, result.answerable.accuracy, result.unanswerable.accuracy) == (10, 1, 1)


def test_a_model_trained_without_them_always_answers_and_its_confidence_ranks_them_last(qa_bundle, caplog):
    result = spscore.score(questions(20), model=qa_bundle)
    assert all(result.table["prediction"].to_pylist())
    assert (result.answerable.accuracy, result.unanswerable.accuracy, result.methods["maxprob"].auroc) == (1, 0, 1)
    assert "--empty-answer" in caplog.text


def test_the_flag_overrides_what_the_export_finds(cli):
    assert "never empty" in cli("export", tiny.needle_finder(Path("qa"), abstains=True), "--no-empty-answer").out
    assert all(row["prediction"] for row in scored(questions(4), "artifacts/model"))


def test_loss_f1_makes_one_less_f1_the_risk(cli, qa_bundle):
    data = tiny.write_jsonl(Path("qa.jsonl"), [questions(1)[0] | {"answers": ["red bird"]}])
    exact = json.loads(cli("score", data, "--model", qa_bundle, "--json").out)
    partial = json.loads(cli("eval", exact["out"], "--loss", "f1", "--json").out)
    assert (exact["accuracy"], exact["f1"], exact["methods"]["maxprob"]["auc"]) == (0, pytest.approx(2 / 3), 100)
    assert partial["methods"]["maxprob"]["auc"] == pytest.approx(100 / 3)
    assert "loss:f1" in partial["signature"]


def test_every_method_works_and_the_forests_take_the_papers_features(qa_bundle):
    methods = "mcd,mcd_lite,calib_c,calib_r,calib_mcd"
    result = spscore.score(questions(30), model=qa_bundle, method=methods, heldout=questions(120, 1), samples=4)
    assert min(method.auroc for method in result.methods.values()) > 0.9
    row = result.table.to_pylist()[0]
    probabilities = np.exp(row["logits"]) / np.exp(row["logits"]).sum()
    assert Signals(dump_of(result)).features[0] == pytest.approx([sum(row["text_lengths"]), 1, *probabilities[:5]])
    samples = np.exp(row["samples"])
    assert row["conf_mcd"] == pytest.approx((samples[:, 0] / samples.sum(1)).mean())


def test_flags_of_another_task_are_refused(cli, qa_bundle, bundle, data):
    qa = tiny.write_jsonl(Path("qa.jsonl"), questions(2))
    assert cli("score", qa, "--model", qa_bundle, "--predict", "ensemble").refused("question-answering")
    assert cli("score", data, "--model", bundle, "--loss", "f1").refused("text-classification")


FILES = {
    "text-classification": ("bundle", {"premise": "a", "hypothesis": "b", "label": "neutral"}),
    "question-answering": ("qa_bundle", {"question": "a", "context": "b", "answers": ["b"]}),
    "multiple-choice": ("choice_bundle", {"question": {"stem": "a", "choices": ["b", "c"]}, "answerKey": "A"}),
}


@pytest.mark.parametrize(("file", "model"), [(file, model) for file in FILES for model in FILES if file != model])
def test_a_file_of_the_wrong_task_is_an_error_that_names_both(cli, request, file, model):
    data = tiny.write_jsonl(Path("data.jsonl"), [FILES[file][1]])
    run = cli("score", data, "--model", request.getfixturevalue(FILES[model][0]))
    assert run.refused(f"a {file} file", f"a {model} model")


def test_a_passage_of_one_word_is_pointed_out(qa_bundle, caplog):
    scored([{"question": "who?", "context": "cat"}], qa_bundle)
    assert "only a word or two for 1 question" in caplog.text


def test_the_output_names_the_rule_where_it_differs_from_squads(qa_bundle, caplog):
    row = {"question": "who sings", "context": "the red bird sings"}
    straight = spscore.score([row | {"answers": ['"bird"']}] * 2, model=qa_bundle)
    assert (straight.accuracy, "answers:" in straight.signature, "MLQA" in caplog.text) == (1, False, False)
    curly = spscore.score([row | {"answers": [a]} for a in ('"bird"', "“bird”")], model=qa_bundle, out="curly.parquet")
    assert (curly.accuracy, curly.f1) == (1, 1)
    assert "|answers:mlqa|" in spscore.eval("curly.parquet").signature
    assert "differs on 1 row, and gives an exact match of 50.00% and an F1 of 50.00%" in caplog.text
    assert (straight.answer_rule, straight.by_squad) == ("squad", None)
    stored = spscore.eval("curly.parquet").to_dict()
    assert (stored["answer_rule"], stored["by_squad"]) == ("mlqa", {"accuracy": 0.5, "f1": 0.5})


def test_check_says_when_the_baseline_was_judged_by_the_other_rule(qa_bundle, caplog, monkeypatch):
    rows = [{"question": "who sings", "context": "cat " * n + "bird sings", "answers": ["“bird”"]} for n in range(12)]
    with monkeypatch.context() as released:
        released.setattr("spscore.tasks.kinds.text.ExtractedAnswer.summarised", lambda _, dump: dump.provenance)
        spscore.check(spscore.score(rows, model=qa_bundle), baseline="old.json", update=True)
    result = spscore.score(rows, model=qa_bundle)
    spscore.check(result, baseline="new.json", update=True)
    spscore.check(result, baseline="new.json")
    assert "the baseline's by" not in caplog.text
    spscore.check(result, baseline="old.json")
    assert "judged by MLQA's rule and the baseline's by SQuAD's" in caplog.text


def test_answers_that_differ_only_in_unicode_punctuation_stay_rivals(qa_bundle):
    (row,) = scored([{"question": "who sings", "context": "“bird”"}], qa_bundle)
    assert {"bird", "“bird”"} <= set(row["best_answers"])


def test_a_missing_answer_is_unlabelled_and_a_bare_list_is_split_unless_the_passage_has_it(qa_bundle, caplog):
    cases = [("NA", "a banana"), ("NA", "in NA"), ("[1990, bird]", "a bird"), ("[red, bird]", "a red, bird")]
    rows = [{"question": "who", "context": context, "answers": answers} for answers, context in cases]
    gold = [row["gold_answers"] for row in scored(rows, qa_bundle)]
    assert gold == [None, ["NA"], ["1990", "bird"], ["[red, bird]"]]
    assert "NA means unlabelled" in caplog.text


def test_a_mark_is_not_found_in_the_start_of_a_word_with_a_combining_accent(qa_bundle):
    rows = [{"question": "who", "context": context, "answer": "NA"} for context in ("the Na\u0302ve cat", "the Na cat")]
    assert spscore.score(rows, model=qa_bundle).table["label"].to_pylist() == [None, "NA"]
