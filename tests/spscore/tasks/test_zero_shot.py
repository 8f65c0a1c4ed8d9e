"""An NLI bundle as a classifier, and what it stores for each choice of labels and prompt."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spscore
from spscore.scoring import runner
from spscore.store.conditions import Variant
from spscore.tasks.prompt import Prompt
from tests import tiny
from tests.spscore.scoring.test_resume import interrupted

LABELS, PROMPT = ("cat", "dog", "old bird"), "the {label} sings."
ZERO_SHOT = {"labels": LABELS, "prompt": PROMPT}
FLAGS = ["--labels", ",".join(LABELS), "--prompt", PROMPT]


def entailment_logits(checkpoint, texts, hypotheses):
    pairs = [{"premise": text, "hypothesis": hypothesis} for text in texts for hypothesis in hypotheses]
    return tiny.pytorch_logits(checkpoint, pairs)[:, tiny.NLI.index("entailment")].reshape(len(texts), -1)


@pytest.fixture(scope="module")
def texts():
    return [row["hypothesis"] for row in tiny.pairs(60)]


@pytest.fixture
def topics(texts):
    rows = [{"text": text, "label": LABELS[number % 3]} for number, text in enumerate(texts)]
    return tiny.write_jsonl(Path("topics.jsonl"), rows)


def test_maxprob_is_a_softmax_over_pytorchs_entailment_logits(checkpoint, bundle, texts, topics):
    expected = entailment_logits(checkpoint, texts, [f"the {label} sings." for label in LABELS]).softmax(-1).numpy()
    result = spscore.score(topics, model=bundle, **ZERO_SHOT)
    assert result.table["conf_maxprob"].to_numpy() == pytest.approx(expected.max(axis=1), abs=1e-5)
    assert result.table["prediction"].to_pylist() == [LABELS[best] for best in expected.argmax(axis=1)]
    assert result.accuracy == pytest.approx((expected.argmax(axis=1) == np.arange(60) % 3).mean())


def test_a_labels_dropout_samples_are_those_of_its_pair(bundle, texts):
    run = {"model": bundle, "method": "mcd", "samples": 3}
    samples = np.array(spscore.score([{"text": texts[0]}], **ZERO_SHOT, **run).table["samples"][0].as_py())
    pairs = [{"premise": texts[0], "hypothesis": f"the {label} sings."} for label in LABELS]
    of_pairs = np.array(spscore.score(pairs, **run).table["samples"].to_pylist())
    assert samples == pytest.approx(of_pairs[..., 1].T, abs=1e-5)


def test_the_prompt_is_the_runs_then_the_bundles_then_the_default(checkpoint, own_bundle):
    def logits(**flags):
        return spscore.score([{"text": "a cat"}], labels="cat,dog", **flags).table["logits"][0].as_py()

    def expected(template):
        found = entailment_logits(checkpoint, ["a cat"], [template.format(label) for label in ("cat", "dog")])
        return pytest.approx(found[0].tolist(), abs=1e-4)

    assert logits() == expected("This example is {}.")
    spscore.export(checkpoint, prompt="a red {}")
    assert logits() == expected("a red {}")
    assert logits(prompt="two {label}") == expected("two {}")
    assert spscore.score(tiny.pairs(1)).table["prediction"][0].as_py() in tiny.NLI


def test_a_prompt_may_name_a_column_even_one_that_would_pass_for_the_label(checkpoint, bundle):
    rows = [{"text": "a cat", "Target": target, "gold": "cat"} for target in ("man", "child")]
    table = spscore.score(rows, model=bundle, labels="cat,dog", prompt="the {target} sees a {label}").table
    hypotheses = [f"the {target} sees a {label}" for target in ("man", "child") for label in ("cat", "dog")]
    assert np.ravel(table["logits"].to_pylist()) == pytest.approx(
        entailment_logits(checkpoint, ["a cat"], hypotheses)[0], abs=1e-4
    )
    assert table["label"].to_pylist() == ["cat", "cat"]
    assert len(set(table["content_hash"].to_pylist())) == 2


@given(st.lists(st.sampled_from(["{{", "}}", "{label}", "{ a b }", "{}", " ", "é", "\n", "%s"]), max_size=8))
def test_a_stored_prompt_means_what_was_typed(parts):
    typed = Prompt.parse("".join(parts), unnamed="label")
    assert Prompt.parse(typed.template) == typed


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--task", "zero-shot-classification"], ["--labels gives 0"]),
        (["--labels", "cat"], ["--labels gives 1"]),
        (["--labels", "cat,Cat,dog"], ["twice", "cat, Cat"]),
        (["--labels", "cat,dog"], ["line 3", '"old bird"', "--out-of-scope"]),
        ([*FLAGS[:2], "--prompt", "It sings."], ["has no {label}"]),
        ([*FLAGS[:2], "--prompt", "{label} {"], ["brace"]),
        ([*FLAGS[:2], "--prompt", "{label} {topic}"], ['has no column "topic" (--prompt)']),
        ([*FLAGS, "--task", "text-classification"], ["--prompt does not apply"]),
        ([*FLAGS, "--columns", "text2=label"], ["reads one text"]),
        (["--task", "question-answering"], ["cannot do question-answering"]),
        (["--task", "painting"], ["--task takes one of"]),
    ],
)
def test_what_cannot_be_a_zero_shot_run_is_refused(cli, bundle, topics, flags, words):
    assert cli("score", topics, "--model", bundle, *flags).refused(*words)


def test_a_model_without_an_entailment_class_is_refused(cli, own_bundle, topics):
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    (own_bundle / "manifest.json").write_text(json.dumps(manifest | {"labels": ["a", "b", "c"]}))
    assert cli("score", topics, *FLAGS).refused("is not an NLI model", "export --labels")


def test_each_choice_of_labels_and_prompt_keeps_its_own_threshold(own_bundle, rows, topics, caplog):
    spscore.calibrate(rows[:60], method="calib_c", target_coverage=0.9)
    top = {path: path.read_bytes() for path in own_bundle.rglob("*") if path.is_file()}
    choices = [ZERO_SHOT, {"labels": LABELS}, ZERO_SHOT | {"labels": (*LABELS, "man, woman")}]
    coverages = (0.25, 0.5, 0.75)
    stored = [spscore.calibrate(topics, target_coverage=c, **one) for one, c in zip(choices, coverages, strict=True)]
    spscore.calibrate(topics, method="calib_c", **ZERO_SHOT)
    # The first release reads only the top of the bundle, where nothing may change.
    assert {p: p.read_bytes() for p in own_bundle.rglob("*") if p.is_file() and "variants" not in p.parts} == top
    for choice, coverage, outcome in zip(choices, coverages, stored, strict=True):
        result = spscore.score(topics, **choice)
        assert result.answered.coverage == pytest.approx(coverage, abs=0.02)
        assert "p_correct" in result.table.column_names
        assert spscore.Predictor(**choice).threshold == outcome.threshold
    assert spscore.Predictor().method == "calib_c"
    assert spscore.score(topics, method="calib_c", **ZERO_SHOT).methods["calib_c"].fit == "bundle"
    assert spscore.score(topics, method="calib_c", labels=LABELS).methods["calib_c"].fit == "cross-fitted"
    assert "has no threshold" not in caplog.text


def test_another_prompt_gets_no_threshold_and_is_told_the_flags_that_do(cli, own_bundle, topics):
    labels = [part for label in (*LABELS, "man, woman") for part in ("--labels", label)]
    assert cli("calibrate", topics, *labels, "--prompt", "it's a {}", "--target-coverage", 0.5).status == 0
    run = cli("score", topics, *FLAGS, "--json")
    assert run.refused("--ignore-threshold")
    advised = shlex.split(re.search("It has one for: (.*)", run.err)[1])
    assert json.loads(cli("score", topics, *advised, "--json").out)["answered"]["coverage"] == pytest.approx(
        0.5, abs=0.02
    )
    with pytest.raises(spscore.InputError, match=r"(?s)no threshold for this task.*'man, woman'\), prompt="):
        spscore.Predictor()


def test_a_dump_carries_its_labels_and_prompt_to_calibrate_and_eval(own_bundle, texts, topics):
    scored = spscore.score(topics, out="scored.parquet", **ZERO_SHOT)
    spscore.calibrate("scored.parquet", target_coverage=0.5)
    assert spscore.eval("scored.parquet", model=own_bundle).answered.coverage == pytest.approx(0.5, abs=0.02)
    decision = spscore.Predictor(**ZERO_SHOT).predict(texts[0])
    assert decision.confidence == pytest.approx(scored.table["conf_maxprob"][0].as_py(), abs=1e-5)
    with pytest.raises(spscore.InputError, match=re.escape(f'scored with prompt "{PROMPT}", not "a {{label}}"')):
        spscore.calibrate("scored.parquet", prompt="a {label}", target_coverage=0.5)


def test_a_threshold_is_refused_once_the_models_entailment_class_has_moved(cli, own_bundle, topics):
    spscore.calibrate(topics, target_coverage=0.5, **ZERO_SHOT)
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    (own_bundle / "manifest.json").write_text(json.dumps(manifest | {"labels": sorted(tiny.NLI, key=len)}))
    run = cli("score", topics, *FLAGS)
    assert run.refused("set with model labels")
    hint = re.search("Set it again: spscore (.*)", run.err)[1].replace("HELDOUT", str(topics))
    assert cli(*shlex.split(hint)).status == cli("score", topics, *FLAGS).status == 0


def test_a_variant_stored_by_this_release_is_still_found(topics):
    fixtures = Path(__file__).parents[2] / "fixtures"
    shutil.copytree(fixtures / "v1/bundle", "artifacts/model")
    shutil.copytree(fixtures / "v2" / "variants", "artifacts/model/variants")
    variant = Variant(task="zero-shot-classification", **ZERO_SHOT)
    assert (variant.folder(Path("artifacts/model")) / "threshold.json").is_file()
    assert spscore.score(topics, **ZERO_SHOT).answered.coverage == pytest.approx(0.5, abs=0.02)


def test_a_study_compares_two_prompts_of_one_bundle(bundle, topics):
    models = {"own": f'prompt = "{PROMPT}"', "usual": 'task = "zero-shot-classification"'}
    Path("study.toml").write_text(
        'methods = ["margin"]\n[[sets]]\nfile = "topics.jsonl"\nsetting = "IID"\n'
        + "".join(
            f"[[models]]\nname = '{name}'\nmodel = '{bundle}'\nlabels = {list(LABELS)}\n{key}\n"
            for name, key in models.items()
        )
    )
    found = {figure.model: figure.auc for figure in spscore.study("study.toml").figures if figure.method == "margin"}
    expected = {
        name: spscore.score(topics, model=bundle, method="margin", **choice).methods["margin"].auc
        for name, choice in {"own": ZERO_SHOT, "usual": {"labels": LABELS}}.items()
    }
    assert found == pytest.approx(expected)
    assert found["own"] != found["usual"]


def test_a_stopped_run_is_resumed_only_under_its_own_prompt(cli, own_bundle, topics, monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 5)
    for flags in (FLAGS[:2], FLAGS):
        assert cli("score", topics, *flags, "--out", "whole.parquet").status == 0
        interrupted(cli, "score", topics, *FLAGS, "--out", "again.parquet")
        assert ("resuming" in cli("score", topics, *flags, "--out", "again.parquet").err) == (flags == FLAGS)
        assert pq.read_table("again.parquet") == pq.read_table("whole.parquet")


def test_the_gate_and_the_report_take_a_run_in_int8_with_hidden_states(bundle, topics):
    run = {"model": bundle, "method": "mahalanobis,auto", "precision": "int8", **ZERO_SHOT}
    exact = spscore.score(topics, model=bundle, **ZERO_SHOT).table["conf_maxprob"].to_numpy()
    result = spscore.score(topics, out="topics.parquet", **run)
    assert 0 < abs(result.table["conf_maxprob"].to_numpy() - exact).mean() < 0.05
    spscore.check("topics.parquet", baseline="baseline.json", update=True)
    assert spscore.check("topics.parquet", baseline="baseline.json")
    spscore.report("topics.parquet", out="report.html")
    assert "old bird" in Path("report.html").read_text()
