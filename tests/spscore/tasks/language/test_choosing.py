"""A language model that chooses among options or labels."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spscore
from spscore.engine.language import engine
from spscore.engine.language.inputs import branches_of, tree_step
from spscore.engine.language.network import Network
from tests import tiny, tiny_language

PROMPT = "the old man sees two\nwho is {question}?"
QUESTIONS = tiny_language.questions(12)


def chosen(model, rows=QUESTIONS, prompt=PROMPT, **options):
    return spscore.score(rows, model=model.bundle, task="multiple-choice", prompt=prompt, **options).table


def flat(column):
    return np.concatenate([np.ravel(row) for row in column.to_pylist()])


def test_each_option_gets_pytorchs_summed_log_probability(either):
    table = chosen(either, method="mean_token")
    for row, found in zip(QUESTIONS, table.to_pylist(), strict=True):
        sums = np.array([either.pytorch.likelihood(PROMPT.format(**row), option) for option in row["choices"]])
        assert found["logits"] == pytest.approx(sums, abs=1e-3)
        assert (found["choice"], found["correct"]) == (row["choices"][sums.argmax()], sums.argmax() == row["gold"])
        assert found["conf_maxprob"] == pytest.approx(1 / np.exp(sums - sums.max()).sum(), abs=1e-4)
        assert found["conf_mean_token"] == pytest.approx(np.exp(sums.max() / found["text_lengths"][1]), rel=1e-3)


def test_a_rows_scores_and_dropout_samples_do_not_depend_on_its_batch_or_on_how_its_options_are_split(
    either, monkeypatch
):
    options = {"method": "mcd", "samples": 3, "store": "hidden"}
    whole = chosen(either, **options)
    monkeypatch.setattr(engine, "TREE_TOKENS", 3)
    apart = chosen(either, QUESTIONS[::-2], batch_tokens=1, **options)
    for column in ("logits", "samples", "hidden"):
        assert flat(apart[column]) == pytest.approx(flat(whole[column].take([11, 9, 7, 5, 3, 1])), abs=1e-3)
    assert np.ptp(whole["samples"][0].as_py(), axis=0).min() > 1e-3
    assert flat(chosen(either, seed=1, **options)["samples"]) != pytest.approx(flat(whole["samples"]), abs=1e-3)


def test_the_prompt_is_run_once_for_its_options_and_the_shared_prefix_once_for_the_file(llama, monkeypatch):
    steps, decode = [], Network.decode
    monkeypatch.setattr(
        Network, "decode", lambda self, step, *more, **named: steps.append(step) or decode(self, step, *more, **named)
    )
    monkeypatch.setattr("spscore.scoring.runner.CHUNK_ROWS", 2)
    rows = [{"question": word, "choices": ["the cat", "the dog", "bird"]} for word in ("red", "old", "small", "two")]
    chosen(llama, rows, "the old man sees the {question}")
    # <s> and the prefix once; then each row's own word, and the "the" that two of its options share.
    assert sum(len(step.ids) for step in steps) == len(llama.pytorch.ids("the old man sees the")) + 4 * 2
    assert sum(len(step.read) for step in steps) == 1 + 4 * 2


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4).map(tuple), min_size=1, max_size=6).map(tuple))
def test_each_token_of_a_tree_sees_exactly_what_comes_before_it_in_its_own_answer(answers):
    step, read_by = tree_step([np.array([7, 8])], [branches_of(answers)], start=5)
    expected = [[7, 8, *answer[:length]] for answer in answers for length in range(len(answer))]
    assert [step.ids[step.visible[0, token]].tolist() for token in step.read[read_by]] == expected
    assert step.key_positions[0, step.read[read_by]].tolist() == [4 + len(seen) for seen in expected]


def test_chat_wraps_the_prompt_as_transformers_does(llama):
    row = {"question": "  who sings ", "choices": ["the cat", "a bird"]}
    message = [{"role": "user", "content": row["question"]}]
    ids = llama.pytorch.tokenizer.apply_chat_template(message, add_generation_prompt=True)["input_ids"]
    logits = chosen(llama, [row], "{question}", chat=True)["logits"][0].as_py()
    assert logits == pytest.approx([llama.pytorch.likelihood(ids, option) for option in row["choices"]], abs=1e-3)


def test_roles_stand_for_nested_questions_passages_and_the_list_of_options(llama):
    options = [{"label": "A", "text": "the cat"}, {"label": "B", "text": "a dog"}]
    row = {"article": "the park", "question": {"stem": "who runs", "choices": options}, "answerKey": "B"}
    (found,) = chosen(llama, [row], "{context}: {question}\n{choices}").to_pylist()
    filled = "the park: who runs\nA. the cat\nB. a dog"
    assert found["logits"] == pytest.approx(
        [llama.pytorch.likelihood(filled, one["text"]) for one in options], abs=1e-3
    )
    assert (found["label"], found["option_names"]) == ("B", ["A", "B"])


def test_a_file_without_a_question_column_is_read_if_it_has_options(llama):
    (found,) = chosen(
        llama, [{"sentence": "the cat", "option1": "a", "option2": "is", "answer": "2"}], "{text}"
    ).to_pylist()
    assert found["logits"] == pytest.approx([llama.pytorch.likelihood("the cat", one) for one in ("a", "is")], abs=1e-3)
    assert found["label"] == "2"
    with pytest.raises(spscore.InputError, match=r"has no column of options.\n.*--labels"):
        chosen(llama, tiny.animal_rows(2), "{text}")


def test_a_passage_that_the_prompt_leaves_out_is_named(llama, caplog):
    rows = [row | {"passage": "the park"} for row in QUESTIONS]
    chosen(llama, rows, columns={"context": ""})
    chosen(llama, rows, "{passage} {question}")
    assert "not given the text" not in caplog.text
    chosen(llama, rows)
    assert "put {passage} in --prompt" in caplog.text


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"review": "the cat sleeps"}, "{text} is one of {labels}:"),
        ({"premise": "the cat", "hypothesis": "sleeps"}, "{premise} {hypothesis} is one of {labels}:"),
        ({"sentence1": "the cat", "sentence2": "sleeps"}, "{text} {text2} is one of {labels}:"),
        ({"category": "the cat", "Body": "sleeps"}, "{category} {body} is one of {labels}:"),
    ],
)
def test_labels_make_it_a_classifier_of_any_classification_file(llama, row, prompt):
    labels = ["cat", "the dog"]
    (found,) = chosen(llama, [row | {"label": "The Dog"}], prompt, labels=labels).to_pylist()
    sums = [llama.pytorch.likelihood("the cat sleeps is one of cat, the dog:", label) for label in labels]
    assert found["logits"] == pytest.approx(sums, abs=1e-3)
    assert (found["prediction"], found["label"]) == (labels[np.argmax(sums)], "the dog")


def test_a_threshold_holds_for_its_own_prompt_labels_and_chat_alone(llama):
    bundle, rows = shutil.copytree(llama.bundle, "artifacts/model"), tiny.animal_rows(60)
    asked = {"labels": "cat,dog", "prompt": "{text} is a"}
    spscore.calibrate(rows, target_coverage=0.5, **asked)
    table = spscore.score(rows, **asked).table
    assert sum(table["abstain"].to_pylist()) == 30
    decision = spscore.Predictor(bundle, **asked).predict(rows[0]["text"])
    assert decision.confidence == pytest.approx(table["conf_maxprob"][0].as_py(), abs=1e-4)
    for change in ({"chat": True}, {"prompt": "{text} is the"}, {"labels": "cat,dog,bird"}):
        with pytest.raises(spscore.InputError, match="--ignore-threshold"):
            spscore.score(rows[:3], **asked | change)


def test_the_fitted_estimators_run_on_choices(llama, monkeypatch):
    monkeypatch.setattr("spscore.estimators.forest.TREES", 20)
    rows = tiny_language.questions(80, seed=1)
    methods = ["entropy", "calib_c", "auto", "consistency", "min_token"]
    result = spscore.score(rows, model=llama.bundle, task="multiple-choice", prompt=PROMPT, method=methods)
    assert list(result.methods) == ["maxprob", *methods]
    assert result.methods["consistency"].auc == pytest.approx(result.methods["maxprob"].auc)


def test_slips_in_the_flags_are_named(cli, llama, bundle):
    data = tiny.write_jsonl(Path("questions.jsonl"), QUESTIONS)
    choose = ("score", data, "--model", llama.bundle, "--task", "multiple-choice")
    assert cli(*choose).refused("needs a prompt", "--prompt '")
    assert cli(*choose, "--prompt", "{question} {gold}").refused("would show the model each row's gold")
    assert cli(*choose, "--prompt", "{qestion}").refused("has no column", "qestion", "--prompt")
    assert cli(*choose, "--prompt", "{question}", "--stop", ".").refused("--stop is for text-generation")
    assert cli(*choose, "--prompt", "{question}" + " the" * 130).refused("line 1", "even with its fields cut")
    assert cli(*choose[:4], "--prompt", "{question}").refused(
        "looks like a multiple-choice file", "--task multiple-choice"
    )
    assert cli("score", data, "--model", bundle, "--task", "text-generation").refused("Use a language model")
    assert "is a backslash and an n" in cli(*choose, "--prompt", "{question}\\nthe").err


def test_labels_stand_for_the_options_that_the_prompt_lists(llama):
    rows = [
        {"question": "who", "choices": ["cat", "dog", "bird"], "answer": "bird"},
        {"question": "what", "choices": ["red", "old"], "answer": "red"},
    ]
    table = chosen(llama, rows, "{question}\n{choices}\nAnswer:", labels="X,Y,Z")
    assert table["label"].to_pylist() == ["Z", "X"]
    prompts = ["who\nX. cat\nY. dog\nZ. bird\nAnswer:", "what\nX. red\nY. old\nAnswer:"]
    expected = [llama.pytorch.likelihood(prompt, label) for prompt in prompts for label in "XYZ"]
    assert flat(table["logits"]) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(spscore.InputError, match="has 3 options, and --labels has only 2"):
        chosen(llama, rows, "{question}\n{choices}", labels="X,Y")
    with pytest.raises(spscore.InputError, match=r"put \{choices\} in --prompt"):
        chosen(llama, rows, "{question}", labels="X,Y,Z")
