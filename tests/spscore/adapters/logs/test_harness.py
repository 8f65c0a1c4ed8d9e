"""The sample logs of lm-evaluation-harness."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import spscore
from spscore.store.hashes import text_hash
from tests.spscore.adapters.logs.made_logs import sample, written

LIKELIHOODS = [[-1.0, -2.0, -3.0], [-2.0, -1.5], [-4.0, -4.5, -4.1]]
SAMPLES = [sample(number, *one) for number, one in enumerate(zip(LIKELIHOODS, [0, 1, 2], strict=True))]


def with_numbers(line):
    """Early versions wrote numbers, and lists of arguments."""
    responses = [[float(value), False] for value, _ in line["filtered_resps"]]
    arguments = [list(one.values()) for one in line["arguments"].values()]
    return line | {"filtered_resps": responses, "arguments": arguments, "target": int(line["target"])}


def with_unconditional(line):
    more = {f"more_{name}": one | {"arg_0": ""} for name, one in line["arguments"].items()}
    responses = [[str(-5.0 * n), "False"] for n in range(len(more))]
    return line | {"arguments": line["arguments"] | more, "filtered_resps": line["filtered_resps"] + responses}


def as_csv():
    pd.DataFrame(SAMPLES).to_csv("log.csv", index=False)
    return "log.csv"


FORMS = {
    "strings": lambda: written(SAMPLES),
    "numbers": lambda: written(map(with_numbers, SAMPLES)),
    "filters": lambda: written(line | {"filter": name} for name in ("strict", "loose") for line in SAMPLES),
    "texts as targets": lambda: written(one | {"target": one["doc"]["choices"][int(one["target"])]} for one in SAMPLES),
    "mutual information": lambda: written(map(with_unconditional, SAMPLES)),
    "pairs for F1": lambda: [
        {key: cell for key, cell in line.items() if key != "acc"} | {"f1": [gold, chosen]}
        for line, gold, chosen in zip(SAMPLES, [0, 1, 2], [0, 1, 0], strict=True)
    ],
    "CSV": as_csv,
}


@pytest.mark.parametrize("form", FORMS)
def test_maxprob_is_a_softmax_over_the_options_log_likelihoods(form):
    found = spscore.eval(FORMS[form]()).table
    assert found["conf_maxprob"].to_pylist() == pytest.approx([softmax(row).max() for row in LIKELIHOODS])
    assert found.select(["correct", "prediction", "label", "choice", "subject"]).to_pydict() == {
        "correct": [True, True, False],
        "prediction": ["0", "1", "0"],
        "label": ["0", "1", "2"],
        "choice": ["red", "green", "red"],
        "subject": ["colours"] * 3,
    }


@pytest.mark.parametrize(
    ("metric", "scores"), [("acc_norm", [-4 / 3, -4.5 / 5, -4.1 / 11]), ("acc_mutual_info", [-4, 0.5, 5.9])]
)
def test_another_metric_brings_its_own_ranking_of_the_options(metric, scores, caplog):
    found = spscore.eval([with_unconditional(SAMPLES[2]) | {metric: 1.0}], columns={"correct": metric}).table
    assert (found["prediction"][0].as_py(), found["correct"][0].as_py()) == ("2", True)
    assert found["conf_maxprob"][0].as_py() == pytest.approx(softmax(scores).max())
    assert "does not always agree" not in caplog.text


def test_a_target_that_is_a_number_may_be_an_options_text():
    lines = [sample(n, row, 0, options=("7", "8", "9")) | {"target": "7"} for n, row in enumerate(LIKELIHOODS)]
    assert spscore.eval(lines).table["label"].to_pylist() == ["0"] * 3


def test_a_target_that_may_be_either_gives_no_label_and_the_metric_still_judges():
    lines = [sample(n, row, 0, options=("1", "2", "0")) | {"target": "1"} for n, row in enumerate(LIKELIHOODS)]
    found = spscore.eval(lines).table
    assert ("label" in found.column_names, found["correct"].to_pylist()) == (False, [True, False, True])


def test_the_metric_counts_and_a_disagreement_is_pointed_out(caplog):
    assert spscore.eval([line | {"acc": 0.0} for line in SAMPLES]).accuracy == 0
    assert "does not always agree" in caplog.text
    assert spscore.eval([line | {"acc": 0.25} for line in SAMPLES]).loss == "graded"


def test_a_question_without_log_likelihoods_is_unanswered():
    result = spscore.eval(written([*SAMPLES, sample(3, [-1.0, math.nan], 0), sample(4, [-1.0, -math.inf], 0)]))
    assert (result.rows, result.left_out) == (5, {"no_logprobs": ("3",)})
    assert [result.table[name][3].as_py() for name in ("correct", "label", "choice", "conf_maxprob")] == [
        False,
        "0",
        "",
        0,
    ]


@pytest.mark.parametrize(
    ("responses", "words"),
    [([" Paris"], "generates text"), ([["12", "13"]], "generates text"), ([["-3.5", "False"]], "the gold text")],
)
def test_a_task_that_records_no_confidence_is_refused(cli, responses, words):
    assert cli("eval", written(line | {"filtered_resps": responses} for line in SAMPLES)).refused(words)


def test_a_damaged_line_is_refused_with_its_number(cli):
    log = written([*SAMPLES, SAMPLES[0] | {"filtered_resps": [["low", "False"], ["-1", "False"]]}])
    assert cli("eval", log).refused("line 4", '"low"')


def simulated(name, seed, first=0):
    generator = np.random.default_rng(seed)
    rows = -generator.exponential(2, (150, 3))
    lines = [sample(first + n, row.tolist(), int(generator.choice(3, p=softmax(row)))) for n, row in enumerate(rows)]
    return written((line | {"doc_id": n} for n, line in enumerate(lines)), name)


def test_two_tasks_that_number_their_questions_alike_are_different_rows():
    logs = [simulated("a.jsonl", 0), simulated("b.jsonl", 0, first=1000)]
    Path("both.jsonl").write_text("".join(log.read_text() for log in logs))
    for source in (logs, "both.jsonl"):
        assert spscore.calibrate(source, target_coverage=0.5).thresholds[0].groups == 300
    assert spscore.compare("both.jsonl", "both.jsonl").rows == 300


TRIMMED = {
    "to the answer, with the prompts": ("arguments",),
    "to the answer, with the harness's hash": ("doc_hash",),
    "to the answer, with nothing else": (),
}


@pytest.mark.parametrize("form", TRIMMED)
def test_questions_whose_documents_were_trimmed_are_told_apart_and_paired_across_models(form):
    def log(task, model):
        gold = np.random.default_rng(task).integers(0, 3, 40).tolist()
        scores = -np.random.default_rng(model).exponential(2, (40, 3))
        for n in range(40):
            line = sample(100 * task + n, scores[n].tolist(), gold[n], doc_hash=f"{task}-{n}")
            kept = {key: line[key] for key in ("target", "filtered_resps", "acc", *TRIMMED[form])}
            yield kept | {"doc_id": n, "doc": {"answer": gold[n]}}

    first, other_model, other_task = (
        spscore.eval(list(log(*seeds))).table["content_hash"].to_pylist() for seeds in ((0, 0), (0, 1), (1, 0))
    )
    assert (first == other_model, len({*first, *other_task})) == (True, 80)


def test_a_whole_document_alone_identifies_its_question_whatever_the_prompt():
    lines = [sample(n, [-1.0, -2.0 - n], 0) for n in range(20)]
    copy = sample(99, [-3.0, -1.0], 0) | {"doc": lines[0]["doc"]}
    hashes = spscore.eval([*lines, copy]).table["content_hash"].to_pylist()
    assert hashes[0] == hashes[-1] == text_hash([json.dumps(lines[0]["doc"], sort_keys=True)])


def test_other_methods_and_every_command_work_on_the_options(cli):
    log = simulated("log.jsonl", 0)
    result = spscore.eval(log, method="margin,entropy,temperature,calib_c", heldout=simulated("dev.jsonl", 1, 1000))
    best = np.sort(softmax(result.table["logits"].to_pylist(), axis=1))
    assert result.table["conf_margin"].to_numpy() == pytest.approx(best[:, -1] - best[:, -2])
    assert all(method.auroc > 0.55 for method in result.methods.values())
    assert json.loads(cli("check", log, "--baseline", log, "--json").out)["passed"]
    assert cli("report", log, "--by", "subject", "--out", "report.html").status == 0
