"""A multi-label model, from its export to its estimators, against PyTorch and brute force."""

import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import f1_score

import spscore
from spscore.render.result import dump_of
from spscore.scoring import runner
from spscore.store.bundle import read_manifest
from spscore.store.dump import TEXTS
from spscore.tasks import units
from spscore.tasks.multi_label.task import MULTI_LABEL_TASK
from tests import tiny
from tests.spscore.scoring.test_resume import interrupted

pytestmark = pytest.mark.usefixtures("small_forests")
LABELS = ("joy", "anger", "love", "fear")
TASK = "multi-label-classification"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    settings = {"labels": LABELS, "problem_type": "multi_label_classification", "initializer_range": 0.4}
    return tiny.checkpoint(tmp_path_factory.mktemp("labels"), **settings)


@pytest.fixture(scope="module")
def model(source, tmp_path_factory):
    return spscore.export(source, out=tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def truth(source):
    """Texts, PyTorch's probabilities, and gold labels that are drawn from those."""
    texts = [{"text": row["hypothesis"]} for row in tiny.pairs(240)]
    probabilities = tiny.pytorch_logits(source, texts).sigmoid().numpy()
    sharpened = probabilities**2 / (probabilities**2 + (1 - probabilities) ** 2)
    return texts, probabilities, np.random.default_rng(0).random(probabilities.shape) < sharpened


def names(marks):
    return sorted(itertools.compress(LABELS, marks))


@pytest.fixture(scope="module")
def rows(truth):
    return [text | {"labels": names(marks)} for text, marks in zip(truth[0], truth[2], strict=True)]


def test_the_task_is_found_from_problem_type_and_int8_is_compared_label_by_label(model):
    manifest = read_manifest(model)
    assert (manifest.task, manifest.labels) == (TASK, LABELS)
    assert manifest.proof.logit_error < 1e-4
    assert manifest.precisions["fp16"].agreement.mean_change < 0.01


def test_predictions_and_maxprob_are_pytorchs(model, rows, truth):
    _, probabilities, gold = truth
    result = spscore.score(rows, model=model)
    chosen = probabilities >= 0.5
    assert result.table["prediction"].to_pylist() == list(map(names, chosen))
    assert result.table["label"].to_pylist() == list(map(names, gold))
    assert result.accuracy == pytest.approx((chosen == gold).all(axis=1).mean())
    assert 0.1 < result.accuracy < 0.9
    assert result.table["f1"].to_numpy().mean() == pytest.approx(
        f1_score(gold, chosen, average="samples", zero_division=1)
    )
    assert result.f1 == pytest.approx(f1_score(gold, chosen, average="micro"))
    expected = np.maximum(probabilities, 1 - probabilities).prod(axis=1)
    assert result.table["conf_maxprob"].to_numpy() == pytest.approx(expected, abs=1e-4)


def every_set(logits):
    """The probability of each of the 16 sets of labels, on the last axis."""
    sets, probabilities = np.array(list(itertools.product([0, 1], repeat=4))), 1 / (1 + np.exp(-np.array(logits)))
    return np.where(sets, probabilities[..., None, :], 1 - probabilities[..., None, :]).prod(axis=-1)


def entropy(probabilities):
    return -(probabilities * np.log(probabilities)).sum(axis=-1)


def test_the_estimators_equal_their_definitions_over_every_set_of_labels(model, rows):
    table = spscore.score(rows[:20], model=model, method="entropy,margin,mcd,mcd_variance,bald", samples=4).table
    plain, sampled = every_set(table["logits"].to_pylist()), every_set(table["samples"].to_pylist())
    of_prediction, best = sampled[np.arange(20), :, plain.argmax(axis=1)], np.sort(plain)
    each = 1 / (1 + np.exp(-np.array(table["samples"].to_pylist())))
    each = np.stack([each, 1 - each], axis=-1)
    expected = {
        "entropy": np.exp(-entropy(plain)),
        "margin": best[:, -1] - best[:, -2],
        "mcd": of_prediction.mean(axis=1),
        "mcd_variance": 1 - of_prediction.var(axis=1),
        "bald": np.exp(-(entropy(each.mean(axis=1)) - entropy(each).mean(axis=1)).sum(axis=1)),
    }
    for method, values in expected.items():
        assert table[f"conf_{method}"].to_numpy() == pytest.approx(values, rel=1e-6), method


def test_an_ensemble_of_passes_predicts_the_labels_with_a_mean_of_one_half(model, rows):
    table = spscore.score(rows[:30], model=model, predict="ensemble", samples=3).table
    means = (1 / (1 + np.exp(-np.array(table["samples"].to_pylist())))).mean(axis=1)
    assert table["prediction"].to_pylist() == list(map(names, means >= 0.5))


def test_a_set_of_labels_goes_through_thresholds_the_gate_the_report_and_the_predictor(model, rows):
    shutil.copytree(model, "artifacts/model")
    methods = "calib_c,calib_r,auto,temperature,pnorm,mahalanobis"
    spscore.calibrate(rows[:140], method=methods)
    spscore.calibrate(rows[:140], target_coverage=0.6)
    result = spscore.score(rows[140:], method=methods, loss="f1", out="scores.parquet")
    table = result.table.to_pydict()
    losses = 1 - np.array(table["f1"])[np.argsort(table["conf_maxprob"])[::-1]]
    assert result.methods["maxprob"].auc == pytest.approx(100 * (losses.cumsum() / np.arange(1, 101)).mean(), abs=0.01)
    assert table["conf_pnorm"] == table["conf_maxprob"]
    assert result.methods["temperature"].auc == pytest.approx(result.methods["maxprob"].auc, abs=3)
    predictor = spscore.Predictor()
    for row in range(3):
        decision = predictor.predict(rows[140 + row])
        assert (decision.prediction, decision.abstain) == (table["prediction"][row], table["abstain"][row])
        sigmoids = dict(zip(LABELS, 1 / (1 + np.exp(-np.array(table["logits"][row]))), strict=True))
        assert decision.probabilities == pytest.approx(sigmoids, abs=1e-5)
        assert sorted([*decision.prediction, *dict(decision.runners_up)]) == sorted(LABELS)
    slices = spscore.eval("scores.parquet", by="label").slices
    assert {one.value for one in slices} == {", ".join(labels) or "(no labels)" for labels in table["label"]}
    spscore.check("scores.parquet", baseline="baseline.json", update=True)
    assert spscore.check("scores.parquet", baseline="baseline.json")
    spscore.report("scores.parquet", out="report.html", by="prediction")
    assert ", ".join(max(table["prediction"], key=len)) in Path("report.html").read_text()


@pytest.mark.parametrize("out", ["scores.csv", "scores.jsonl"])
def test_its_own_output_measures_as_its_dump_does(model, rows, out):
    scored = spscore.score([*rows[:40], {"text": "a cat"}], model=model, loss="f1", out=out)
    read = spscore.eval(out, loss="f1")
    assert (read.labelled, read.accuracy, read.f1) == (40, scored.accuracy, scored.f1)
    assert read.methods["maxprob"].auc == pytest.approx(scored.methods["maxprob"].auc)


def test_each_label_of_each_row_is_one_decision_in_its_rows_group(model, rows, truth, monkeypatch):
    monkeypatch.setattr(units, "BLOCK_ROWS", 100)
    _, probabilities, gold = truth
    by_row, result = (spscore.score(rows, model=model, unit=unit) for unit in ("row", "label"))
    table, chosen = result.table.to_pydict(), (probabilities >= 0.5).ravel()
    assert table["part"] == [*LABELS] * 240
    assert table["prediction"] == np.where(chosen, table["part"], np.char.add("not ", table["part"])).tolist()
    assert table["correct"] == (chosen == gold.ravel()).tolist()
    assert table["conf_maxprob"] == pytest.approx(np.maximum(probabilities, 1 - probabilities).ravel(), abs=1e-4)
    assert table["group_hash"] == np.repeat(by_row.table["group_hash"], 4).tolist()
    assert (result.examples, result.f1, result.missed) == (240, by_row.f1, None)
    assert spscore.eval(by_row, unit="label").methods == result.methods


def test_every_estimator_works_on_single_labels(model, rows):
    names = "entropy,margin,pnorm,temperature,calib_c,calib_r,calib_mcd,auto,mcd,mcd_lite,bald,mcd_variance,mahalanobis"
    result = spscore.score(rows[140:], model=model, unit="label", method=names, heldout=rows[:140], samples=3)
    # The gold labels are drawn from the model's probabilities, so distances and dropout need say nothing about them.
    weak = {name for name, method in result.methods.items() if method.auroc < 0.6}
    assert weak <= {"mahalanobis", "mcd", "mcd_lite", "mcd_variance", "bald"}
    sampled = 1 / (1 + np.exp(-np.array(result.table["samples"].to_pylist())[..., 0]))
    is_chosen = np.array(result.table["logits"].to_pylist()) >= 0
    assert result.table["conf_mcd"].to_numpy() == pytest.approx(np.where(is_chosen, sampled, 1 - sampled).mean(axis=1))
    distances = result.table["conf_mahalanobis"].to_numpy().reshape(-1, 4)
    assert distances.std(axis=1).max() < 1e-9 < distances.std()


def test_calib_t_reads_each_decision_beside_its_text(model, rows):
    dump = dump_of(spscore.score(rows[:1], model=model))
    dump = replace(dump, table=dump.table.append_column(TEXTS, pa.array([["a cat", "a dog"]])))
    _, columns = MULTI_LABEL_TASK.output.split(dump)
    assert columns[TEXTS].to_pylist() == [[decision, "a cat a dog"] for decision in columns["prediction"].to_pylist()]


def test_single_labels_go_through_thresholds_the_gate_the_report_and_the_predictor(model, rows):
    shutil.copytree(model, "artifacts/model")
    for_rows = spscore.calibrate(rows[:140], target_coverage=0.4)
    for_labels = spscore.calibrate(rows[:140], unit="label", target_coverage=0.8, per="part", precision="int8")
    assert {group.value for group in for_labels.per_group} == set(LABELS)
    assert spscore.Predictor().threshold == for_rows.threshold
    result = spscore.score(rows[140:], unit="label", out="labels.parquet")
    assert result.answered.coverage == pytest.approx(0.8, abs=0.1)
    decisions, table = spscore.Predictor(unit="label").predict_many(rows[140:]), result.table.to_pydict()
    parts = [part for decision in decisions for part in decision.parts.values()]
    assert [part.prediction for part in parts] == table["prediction"]
    assert [part.abstain for part in parts] == table["abstain"]
    joy = decisions[0].probabilities["joy"]
    assert decisions[0].parts["joy"].probabilities == pytest.approx({"joy": joy, "not joy": 1 - joy})
    spscore.check("labels.parquet", baseline="baseline.json", update=True)
    assert spscore.check("labels.parquet", baseline="baseline.json")
    spscore.score(rows[140:], unit="label", ignore_threshold=True, max_length=5, out="cut/labels.parquet")
    assert not spscore.check("cut/labels.parquet", baseline="baseline.json")
    spscore.report("labels.parquet", out="report.html", by="part")
    assert "not joy" in Path("report.html").read_text()


def test_an_interrupted_run_on_single_labels_resumes_to_the_same_rows(cli, model, rows, monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 20)
    command = ["score", tiny.write_jsonl(Path("rows.jsonl"), rows), "--model", model, "--unit", "label", "--out"]
    assert cli(*command, "whole.parquet").status == 0
    interrupted(cli, *command, "resumed.parquet")
    run = cli(*command, "resumed.parquet")
    assert "resum" in run.err.replace("resumed.parquet", "")
    assert pq.read_table("resumed.parquet") == pq.read_table("whole.parquet")


@pytest.mark.parametrize(("key", "value"), [("unit", "label"), ("loss", "f1")])
def test_a_study_gives_the_aucs_of_score(model, rows, key, value):
    tiny.write_jsonl(Path("rows.jsonl"), rows[:60])
    Path("study.toml").write_text(
        f"methods = ['mcd']\nsamples = 2\nensemble = true\n{key} = '{value}'\n"
        f"[[sets]]\nfile = 'rows.jsonl'\nsetting = 'IID'\n[[models]]\nmodel = '{model}'\n"
    )
    found = {figure.method: figure.auc for figure in spscore.study("study.toml").figures}
    run = {"model": model, "method": "mcd", "samples": 2, key: value}
    for name, predict in (("mcd", "plain"), ("mcd_ensemble", "ensemble")):
        assert found[name] == pytest.approx(spscore.score(rows[:60], predict=predict, **run).methods["mcd"].auc)


def test_a_study_needs_the_task_to_train_on_sets_of_labels(cli, encoder, rows):
    for name, part in (("train", rows[:140]), ("test", rows[140:])):
        tiny.write_jsonl(Path(f"{name}.jsonl"), part)
    study = f"[[sets]]\nfile = 'test.jsonl'\nsetting = 'IID'\n[[models]]\nbase = '{encoder}'\ntrain = 'train.jsonl'\n"
    for key, status in (("", 2), (f"task = '{TASK}'", 0)):
        Path("study.toml").write_text(f"methods = ['margin']\n{study}{key}")
        assert cli("study", "study.toml", "--dry-run").status == status


def test_an_ensemble_of_models_averages_each_labels_probability(model, rows):
    results = [spscore.score(rows[:20], model=model, precision=precision) for precision in ("fp32", "int8")]
    first, second = (1 / (1 + np.exp(-np.ravel(one.table["logits"].to_pylist()))) for one in results)
    expected = np.where(first >= 0.5, first + second, 2 - first - second) / 2
    ensemble = spscore.eval(results, method="ensemble", unit="label")[0].table["conf_ensemble"]
    assert ensemble.to_numpy() == pytest.approx(expected, abs=1e-6)


def test_label_numbers_in_another_order_than_the_models_are_refused(model, truth):
    texts, probabilities, _ = truth
    numbers = [np.flatnonzero(np.roll(row >= 0.5, 1)).tolist() for row in probabilities]
    with pytest.raises(spscore.InputError, match=r"(?s)100.0% in another.*--label-map 0=fear,1=joy,2=anger"):
        spscore.score([text | {"labels": row} for text, row in zip(texts, numbers, strict=True)], model=model)


def test_a_new_head_starts_at_each_labels_share_of_the_rows(encoder):
    rows = [{"text": f"a cat {n}", "tags": ["cat"] * (n < 88) + ["dog"] * (n >= 89)} for n in range(98)]
    spscore.finetune(encoder, rows, out="trained", task=TASK, epochs=1, learning_rate=1e-9, heldout_share=0)
    bias = load_file("trained/model.safetensors")["classifier.bias"]
    assert 1 / (1 + np.exp(-bias)) == pytest.approx([0.89, 0.1], abs=1e-4)


def test_finetune_learns_several_labels_and_none(cli, encoder):
    animals = [[], ["cat"], ["dog"], ["cat", "dog"]]
    filler = [row["text"].replace("cat", "a").replace("dog", "a") for row in tiny.animal_rows(200)]
    rows = [{"text": " ".join([*animals[n % 4], text]), "tags": animals[n % 4]} for n, text in enumerate(filler)]
    data = tiny.write_jsonl(Path("train.jsonl"), rows)
    assert cli("finetune", encoder, data, "--out", "one", "--columns", "label=tags").refused(f"--task {TASK}")
    flags = ["--task", TASK, "--epochs", 12, "--learning-rate", 5e-3, "--batch-size", 16]
    assert cli("finetune", encoder, data, "--out", "trained", *flags).status == 0
    config = json.loads(Path("trained/config.json").read_text())
    assert (config["problem_type"], config["id2label"]) == ("multi_label_classification", {"0": "cat", "1": "dog"})
    heldout = list(map(json.loads, Path("trained-heldout.jsonl").read_text().splitlines()))
    logits = tiny.pytorch_logits("trained", [{"text": row["text"]} for row in heldout]).numpy()
    assert [list(itertools.compress(("cat", "dog"), row >= 0)) for row in logits] == [row["labels"] for row in heldout]
    assert {len(row["labels"]) for row in heldout} == {0, 1, 2}
