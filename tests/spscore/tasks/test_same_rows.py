"""The same rows get the same verdicts and figures as a dataset that a model scores, as a table and as a log."""

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import spscore
from spscore.tasks.language.prompts import AnswerText
from tests import tiny

ROWS = 12
PAIRS = tiny.pairs(ROWS)
FEW = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
ANSWERS = [
    "5",
    "-5",
    "5.0",
    "$5",
    "3.5 kg",
    "35 kg",
    "C++",
    "C#",
    "B-",
    "b-.",
    "The Nile.",
    "nile",
    "A",
    "(a)",
    "Blue Nile",
]


def one_per_row(values):
    return st.lists(values, min_size=ROWS, max_size=ROWS)


def outcome(result, with_f1=True):
    """Return each row's verdict, and the figures. An interval's draws depend on how the groups are named."""
    method = result.methods["maxprob"]
    numbers = [result.labelled, result.groups, result.accuracy, method.auc, method.augrc]
    return result.table["correct"].to_pylist(), [*numbers, *([result.f1] if with_f1 else [])]


def assert_alike(scored, other, with_f1=True):
    (verdicts, figures), (expected_verdicts, expected) = outcome(other, with_f1), outcome(scored, with_f1)
    assert verdicts == expected_verdicts
    assert figures == pytest.approx(expected, rel=1e-5)


def beside(scored, gold):
    """Yield each row's id and group, its row of the dump, and its gold cell."""
    for row, cell in zip(scored.table.to_pylist(), gold, strict=True):
        yield {"id": row["id"], "group": str(row["group_hash"])}, row, cell


@FEW
@given(one_per_row(st.sampled_from([*tiny.NLI, *tiny.NLI, "Neutral ", "e", "yes", "other", "", "-", "NA"])))
def test_one_choice(bundle, labels):
    flags = {"label_map": {"yes": "entailment"}, "out_of_scope": "other"}
    scored = spscore.score(
        [row | {"label": one} for row, one in zip(PAIRS, labels, strict=True)], model=bundle, **flags
    )
    assume(scored.labelled > 1 and scored.accuracy)
    by_class, by_name = [], []
    for key, row, label in beside(scored, labels):
        by_class.append(
            key | {"probs": dict(zip(tiny.NLI, softmax(row["logits"]).tolist(), strict=True)), "label": label}
        )
        by_name.append(key | {"prediction": row["prediction"], "conf_maxprob": row["conf_maxprob"], "label": label})
    assert_alike(scored, spscore.eval(by_class, **flags), with_f1=False)
    assert_alike(scored, spscore.eval(by_name, **flags), with_f1=False)


@pytest.fixture(scope="module")
def label_bundle(tmp_path_factory):
    source = tiny.checkpoint(tmp_path_factory.mktemp("labels"), problem_type="multi_label_classification")
    return spscore.export(source, out=tmp_path_factory.mktemp("bundle"))


@FEW
@given(one_per_row(st.none() | st.lists(st.sampled_from([*tiny.NLI, "other"]), unique=True)))
def test_a_set_of_labels(label_bundle, sets):
    rows = [row | {"labels": labels} for row, labels in zip(PAIRS, sets, strict=True)]
    scored = spscore.score(rows, model=label_bundle, out_of_scope="other")
    assume(scored.labelled > 1 and any(scored.table["true_positives"].to_pylist()))
    by_class, by_name = [], []
    for key, row, labels in beside(scored, sets):
        by_class.append(
            key | {"probs": dict(zip(tiny.NLI, expit(row["logits"]).tolist(), strict=True)), "gold": labels}
        )
        by_name.append(key | {"prediction": row["prediction"], "conf_maxprob": row["conf_maxprob"], "gold": labels})
    assert_alike(scored, spscore.eval(by_class, columns="label_set=gold", out_of_scope="other"))
    assert_alike(scored, spscore.eval(by_name, out_of_scope="other"))


@FEW
@given(one_per_row(st.sampled_from(ANSWERS)), one_per_row(st.sampled_from([*ANSWERS, "one", "unsure", "", "NA"])))
def test_a_text(llama, monkeypatch, texts, gold):
    """The model gives the probabilities. Its texts are replaced by ones that are hard to judge."""
    texts, gold = ["Paris", *texts[1:]], ["paris", *gold[1:]]
    monkeypatch.setattr(AnswerText, "of", lambda self, answers: texts)
    flags = {"label_map": {"one": "5", "unsure": "-"}}
    rows = [
        {"question": row["hypothesis"] + row["premise"], "answer": one} for row, one in zip(PAIRS, gold, strict=True)
    ]
    scored = spscore.score(rows, model=llama.bundle, prompt="who is {question}?", max_new_tokens=2, **flags)
    log, table = [], []
    for key, row, answer in beside(scored, gold):
        spelled = [row["prediction"], *[""] * len(row["token_logprobs"])]
        tokens = [
            {"token": text, "logprob": value} for text, value in zip(spelled, row["token_logprobs"], strict=False)
        ]
        choice = {"message": {"content": row["prediction"]}, "logprobs": {"content": tokens}, "finish_reason": "stop"}
        log.append(key | {"response": {"choices": [choice]}})
        table.append(key | {"prediction": row["prediction"], "conf_maxprob": row["conf_maxprob"], "label": answer})
    answers = [{"id": row["id"], "answer": answer} for row, answer in zip(log, gold, strict=True)]
    assert_alike(scored, spscore.eval(log, gold=answers, **flags))
    assert_alike(scored, spscore.eval(table, **flags), with_f1=False)
