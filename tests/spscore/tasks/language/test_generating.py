"""A language model that generates short answers."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spscore
from spscore.engine.language.decoding import Ending
from spscore.engine.language.engine import LanguageEngine
from spscore.engine.language.inputs import Prompts
from spscore.engine.language.network import Network
from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.text_rule import judge_text
from spscore.tasks.language.prompts import AnswerText, PromptEncoder
from spscore.tasks.prompt import Prompt
from tests import tiny, tiny_language

PROMPT = "the old man sees two\nwho is {question}?"
ROWS = [{"question": row["question"]} for row in tiny_language.questions(14)]
TOKENS = 8


def generated(model, rows=ROWS, prompt=PROMPT, **options):
    return spscore.score(rows, model=model.bundle, prompt=prompt, **{"max_new_tokens": TOKENS} | options).table


def test_the_answers_and_their_confidences_are_pytorchs(either):
    table = generated(either, method="entropy,margin,mean_token,min_token", batch_tokens=48).to_pylist()
    ends = either.pytorch.model.generation_config.eos_token_id
    for row, found in zip(ROWS, table, strict=True):
        tokens, steps = either.pytorch.generate(PROMPT.format(**row), TOKENS)
        own, rivals = steps.topk(2).values.numpy().T
        text = either.pytorch.tokenizer.decode(
            [token for token in tokens if token not in ends], skip_special_tokens=True
        )
        assert (found["prediction"], found["cut_off"]) == (text.strip(), tokens[-1] not in ends)
        assert found["token_logprobs"] == pytest.approx(own, abs=1e-3)
        expected = {
            "maxprob": np.exp(own.sum()),
            "mean_token": np.exp(own.mean()),
            "min_token": np.exp(own.min()),
            "entropy": np.exp((steps.exp() * steps).sum().item()),
            "margin": np.exp(own.sum()) * -np.expm1((rivals - own).max()),
        }
        assert {name: found[f"conf_{name}"] for name in expected} == pytest.approx(expected, rel=5e-3)


def test_a_finished_row_leaves_the_batch(llama, monkeypatch):
    steps, decode = [], Network.decode
    monkeypatch.setattr(Network, "decode", lambda self, step, *more: steps.append(step) or decode(self, step, *more))
    lengths = np.array([len(tokens) for tokens in generated(llama)["token_logprobs"].to_pylist()])
    assert len(set(lengths)) > 3
    decoding = steps[-lengths.max() :]
    assert [len(step.ids) for step in decoding] == [(lengths > number).sum() for number in range(lengths.max())]
    assert len(decoding[-1].real) < len(ROWS)


def test_a_stop_string_ends_the_answer_and_its_token_is_the_last_that_counts(llama, caplog):
    whole = max(generated(llama).to_pylist(), key=lambda row: sum(map(str.isalpha, row["prediction"])))
    tokens, _ = llama.pytorch.generate(PROMPT.format(**ROWS[int(whole["id"])]), TOKENS)
    texts = [llama.pytorch.tokenizer.decode(tokens[:count]) for count in range(len(tokens) + 1)]
    # This one spans two tokens.
    stop = texts[3][len(texts[2]) - 1 : len(texts[2]) + 1]
    count = next(count for count, text in enumerate(texts) if stop in text)
    found = generated(llama, stop=stop).to_pylist()[int(whole["id"])]
    assert (found["prediction"], found["cut_off"]) == (texts[count].partition(stop)[0].strip(), False)
    assert found["token_logprobs"] == pytest.approx(whole["token_logprobs"][:count], abs=1e-4)
    assert "did not end within 8 tokens" in caplog.text


def test_sampled_answers_and_dropout_do_not_depend_on_the_batch(either):
    options = {"method": "consistency,mcd", "samples": 4, "store": "hidden"}
    whole = generated(either, **options).to_pylist()
    apart = generated(either, ROWS[::-3], batch_tokens=1, **options).to_pylist()
    for ours, theirs in zip(whole[::-3], apart, strict=True):
        assert (ours["prediction"], ours["sampled_answers"]) == (theirs["prediction"], theirs["sampled_answers"])
        for column in ("samples", "hidden"):
            assert np.array(ours[column]) == pytest.approx(np.array(theirs[column]), abs=1e-3)
        assert ours["conf_mcd"] == pytest.approx(np.exp(np.sum(ours["samples"], axis=0)).mean(), rel=1e-4)
    other = generated(either, seed=1, **options).to_pylist()
    assert [row["prediction"] for row in other] == [row["prediction"] for row in whole]
    assert [row["sampled_answers"] for row in other] != [row["sampled_answers"] for row in whole]


def test_samples_follow_pytorchs_distribution_at_each_step(llama):
    prompt, count = llama.pytorch.ids("the cat"), 1000
    engine = LanguageEngine(open_bundle(llama.bundle))
    (found,) = engine.generate(Prompts([np.array(prompt)]), Ending(2), samples=count)
    (first,) = llama.pytorch.generate(prompt, 1)[1].exp().numpy()
    usual = max(range(3, 200), key=first.__getitem__)
    (second,) = llama.pytorch.generate([*prompt, usual], 1)[1].exp().numpy()
    seconds = [answer[1] for answer in found.samples if answer[0] == usual]
    for tokens, probabilities in (([answer[0] for answer in found.samples], first), (seconds, second)):
        # The Kolmogorov–Smirnov test at 0.1%, with the tokens in order of probability.
        shares = np.bincount(tokens, minlength=len(probabilities)) / len(tokens)
        assert np.abs((shares - probabilities)[probabilities.argsort()].cumsum()).max() < 1.95 / len(tokens) ** 0.5
    assert len(seconds) > 20


def test_consistency_weighs_the_log_probability_by_the_disagreement_with_samples(llama, cli):
    generated(llama, method="consistency", samples=3, out="scores.parquet")
    table = pq.read_table("scores.parquet").slice(0, 2)
    changes = {
        "prediction": ["red cat", "red cat"],
        "sampled_answers": [["The red cat.", "red dog", "bird"], ["red cat"] * 3],
        "token_logprobs": [[np.log(0.5) / len(own)] * len(own) for own in table["token_logprobs"].to_pylist()],
        "correct": [False, True],
    }
    for name, values in changes.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    pq.write_table(table.drop_columns("conf_consistency"), "changed.parquet")
    found = spscore.eval("changed.parquet", method="consistency").table["conf_consistency"].to_pylist()
    assert found == pytest.approx(np.exp(-np.sqrt(np.log(2) * np.array([0 + 0.5 + 1 + 0.5, 0.5]) / 4)))
    pq.write_table(table.drop_columns(["conf_consistency", "sampled_answers"]), "plain.parquet")
    assert cli("eval", "plain.parquet", "--method", "consistency").refused("needs answers sampled")


@pytest.fixture(scope="module")
def short_prompts(llama):
    bundle = open_bundle(llama.bundle)
    prompt = Prompt.parse(" who is {first} and not {second} in the park")
    return PromptEncoder(Encoder.of(bundle, 40), bundle.manifest.language_model, prompt, False, str)


@settings(max_examples=40)
@given(*[st.lists(st.sampled_from(["cat", "dog", "bird", "red"]), min_size=1, max_size=60)] * 2)
def test_a_long_prompt_loses_the_middle_of_its_longest_field_and_never_its_instruction(
    llama, short_prompts, first, second
):
    encoded = short_prompts.encode({"first": pa.array([" ".join(first)]), "second": pa.array([" ".join(second)])}, 5)
    fixed = len(llama.pytorch.ids(" who is and not in the park"))
    text = llama.pytorch.tokenizer.decode(encoded.prompts.tokens[0])
    kept = [part.split() for part in text.removeprefix("<s> who is").removesuffix(" in the park").split(" and not")]
    assert encoded.lengths[0] == fixed + sum(map(len, kept)) == min(35, fixed + len(first) + len(second))
    assert encoded.truncated[0] == (kept != [first, second])
    for words, left, other in zip((first, second), kept, kept[::-1], strict=True):
        assert left == words[: (len(left) + 1) // 2] + words[len(words) - len(left) // 2 :]
        assert left == words or len(left) >= len(other) - 1


@pytest.mark.parametrize(
    ("gold", "options", "answers"),
    [
        ({"answers": {"text": ["cat", "a cat"], "answer_start": [0, 4]}}, {}, ["cat", "a cat"]),
        ({"answer": "cat", "aliases": ["puss", "cat"]}, {}, ["cat", "puss"]),
        ({"answer": {"value": "cat", "aliases": ["puss"]}}, {}, ["cat", "puss"]),
        ({"target": 12}, {}, ["12"]),
        ({"label": 1}, {"label_map": {0: "no", 1: "yes"}}, ["yes"]),
        ({"answers": [1, "sure"]}, {"label_map": {0: "no", 1: "yes"}}, ["yes", "sure"]),
        ({"answer": "unsure"}, {"label_map": {"unsure": "-"}}, None),
        ({"answer": "unsure"}, {"label_map": {"unsure": ""}}, None),
        ({"label": -1}, {}, None),
        ({"label": -1}, {"label_map": {-1: "-1"}}, ["-1"]),
        ({"Solution": "cat"}, {"columns": {"label": "Solution"}}, ["cat"]),
    ],
)
def test_gold_answers_are_read_as_people_save_them(llama, gold, options, answers):
    assert generated(llama, [ROWS[0] | gold], max_new_tokens=1, **options)["gold_answers"].to_pylist() == [answers]


def test_a_squad_file_is_read_and_its_questions_are_grouped_by_passage(llama):
    qas = [{"id": word, "question": word, "answers": [{"text": "cat", "answer_start": 4}]} for word in ("who", "what")]
    Path("dev.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": "the cat", "qas": qas}]}]}))
    table = generated(llama, "dev.json", "{context} {question}")
    flat = generated(llama, [{"text": "the cat who"}, {"text": "the cat what"}], "{text}")
    assert (table["id"].to_pylist(), table["prediction"]) == (["who", "what"], flat["prediction"])
    assert len(set(table["group_hash"].to_pylist())) == 1


@pytest.fixture(scope="module")
def labelled(llama):
    """The likelier half of the model's answers are right."""
    rows = [{"question": row["question"]} for row in tiny_language.questions(120, seed=2)]
    table = generated(llama, rows)
    likely = table["conf_maxprob"].to_numpy() > np.median(table["conf_maxprob"])
    texts = [f"The {text}." if any(map(str.isalpha, text)) else text for text in table["prediction"].to_pylist()]
    return [row | {"answers": [text if right else "zzz"]} for row, text, right in zip(rows, texts, likely, strict=True)]


def test_answers_are_judged_as_texts_and_every_estimator_runs(llama, labelled, monkeypatch):
    monkeypatch.setattr("spscore.estimators.forest.TREES", 20)
    methods = "calib_mcd,auto,temperature,pnorm,mahalanobis,bald,mcd_variance"
    result = spscore.score(
        labelled, model=llama.bundle, prompt=PROMPT, max_new_tokens=TOKENS, method=methods, samples=2
    )
    verdicts = [
        judge_text(text, row["answers"])
        for text, row in zip(result.table["prediction"].to_pylist(), labelled, strict=True)
    ]
    assert result.accuracy == 0.5
    assert result.f1 == pytest.approx(np.mean([f1 for _, f1 in verdicts]))
    for name in ("calib_mcd", "auto"):
        assert result.methods[name].auc < result.methods["maxprob"].auc + 5


def test_a_threshold_is_bound_to_the_stop_strings_and_the_hints_flags_find_it(llama, labelled, cli):
    shutil.copytree(llama.bundle, "artifacts/model")
    data = tiny.write_jsonl(Path("dev.jsonl"), labelled[:40])
    flags = ["--prompt", PROMPT, "--stop", "\\n", "--stop", "a,b\\\\n", "--max-new-tokens", TOKENS]
    assert (
        cli("calibrate", data, *flags, "--method", "consistency", "--samples", 2, "--target-coverage", 0.5).status == 0
    )
    hint = cli("score", data, "--prompt", PROMPT, "--limit", 2).err.partition("It has one for: ")[2]
    typed = subprocess.run(["bash", "-c", f"printf '%s\\0' {hint.splitlines()[0]}"], capture_output=True, text=True)
    assert cli("score", data, *typed.stdout.split("\0")[:-1]).status == 0
    table = pq.read_table("artifacts/dev.parquet")
    assert sum(table["abstain"].to_pylist()) == 20
    predictor = spscore.Predictor(prompt=PROMPT, stop=["a,b\\n", "\n"], max_new_tokens=TOKENS)
    assert predictor.predict(labelled[0]).confidence == pytest.approx(table["conf_consistency"][0].as_py(), rel=1e-3)


def test_the_other_commands_take_a_generated_dump(llama, labelled, cli):
    data = tiny.write_jsonl(Path("dev.jsonl"), labelled[:40])
    table, other = generated(llama, data, out="a.parquet"), generated(llama, data, "{question}", out="b.parquet")
    same = np.array(table["prediction"]) == np.array(other["prediction"])
    mean = (np.array(table["conf_maxprob"]) + same * np.array(other["conf_maxprob"])) / 2
    found = spscore.eval(["a.parquet", "b.parquet"], method="ensemble")[0].table["conf_ensemble"]
    assert found.to_pylist() == pytest.approx(mean)
    assert cli("compare", "a.parquet", "b.parquet").status == 0
    assert cli("check", "a.parquet", "--baseline", "baseline.json", "--update").status == 0
    assert cli("check", "a.parquet", "--baseline", "baseline.json").status == 0
    assert cli("report", "a.parquet", "--out", "report.html").status == 0
    assert "zzz" in Path("report.html").read_text()


def test_a_study_exports_a_language_model_and_samples_its_answers(llama, labelled):
    data = tiny.write_jsonl(Path("dev.jsonl"), labelled[:30])
    Path("study.toml").write_text(
        'methods = ["consistency"]\nsamples = 2\n[[sets]]\nfile = "dev.jsonl"\nsetting = "IID"\n'
        f"[[models]]\nmodel = '{open_bundle(llama.bundle).manifest.source}'\nprompt = {json.dumps(PROMPT)}\n"
    )
    expected = spscore.score(data, model=llama.bundle, prompt=PROMPT, method="consistency", samples=2).methods
    found = {figure.method: figure.auc for figure in spscore.study("study.toml").figures}
    assert found == pytest.approx({name: method.auc for name, method in expected.items()})


def test_a_batch_that_runs_out_of_memory_is_halved(llama, monkeypatch, caplog):
    expected, decode = generated(llama)["prediction"], Network.decode

    def limited(self, step, *more):
        if len(step.real) > 4:
            raise RuntimeError("Failed to allocate memory for requested buffer")
        return decode(self, step, *more)

    monkeypatch.setattr(Network, "decode", limited)
    assert generated(llama)["prediction"] == expected
    assert "ran out of memory" in caplog.text


def test_slips_are_named(llama, cli):
    data = tiny.write_jsonl(Path("dev.jsonl"), [row | {"answer": "zzz"} for row in ROWS * 2])
    generate = ("score", data, "--model", llama.bundle, "--prompt")
    assert cli(*generate, "{question} {answer}").refused("would show the model each row's gold")
    assert cli(*generate, "{question}", "--max-new-tokens", 0).refused("--max-new-tokens")
    assert cli(*generate, "{question}", "--max-new-tokens", 128).refused("does not fit in 128")
    assert cli(*generate, "{question}", "--task", "text-generation", "--labels", "a,b").refused(
        "--labels does not apply"
    )
    assert "no answer equals its gold answer" in cli(*generate, "{question}", "--max-new-tokens", 2).err


def test_a_label_that_is_taken_for_none_is_named(llama, caplog):
    generated(llama, [ROWS[0] | {"label": label} for label in ("-1", "4")], max_new_tokens=1)
    assert "-1 means unlabelled" in caplog.text


def test_a_path_into_the_gold_answers_is_refused(llama):
    with pytest.raises(spscore.InputError, match="would show the model each row's gold"):
        generated(llama, [ROWS[0] | {"answers": {"text": ["cat"]}}], "{question} {answers.text[0]}")


def test_signs_count_and_numbers_are_compared_by_value(llama, monkeypatch):
    monkeypatch.setattr(AnswerText, "of", lambda self, answers: ["5", "12", "", "7"])
    rows = [row | {"answer": answer} for row, answer in zip(ROWS, ["-5", "12.0", "A", "7"], strict=False)]
    assert generated(llama, rows)["correct"].to_pylist() == [False, True, False, True]
