"""A cascade of two bundles. Expected values come from plain runs of each model alone."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pandas
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import spscore
from tests import tiny

ORDER = [2, 0, 1]
"""The large model's classes, as places among the small one's."""


@pytest.fixture(scope="module")
def large(checkpoint, tmp_path_factory):
    """The tiny model with other weights in its head, and with its labels in capitals and in another order."""
    folder = Path(shutil.copytree(checkpoint, tmp_path_factory.mktemp("large") / "checkpoint"))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        weight = model.classifier.weight
        noise = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
        weight.copy_(2 * (weight + 0.4 * weight.std() * noise)[ORDER])
        model.classifier.bias.copy_(2 * model.classifier.bias[ORDER])
    model.config.id2label = {place: tiny.NLI[own].upper() for place, own in enumerate(ORDER)}
    model.config.label2id = {name: place for place, name in model.config.id2label.items()}
    model.save_pretrained(folder)
    with mock.patch("spscore_export.bundling.with_further_graphs", lambda bundle, *_: bundle.manifest):
        return spscore.export(folder, out=folder.parent / "bundle")


def labelled(large, count, seed):
    """Nine rows in ten have the large model's prediction as their label, and the others are its least sure."""
    rows = [row | {"id": f"r{seed}-{number}"} for number, row in enumerate(tiny.pairs(count, seed))]
    table = spscore.score(rows, model=large).table.to_pydict()
    doubtful = np.quantile(table["conf_maxprob"], 0.1)
    for row, prediction, confidence in zip(rows, table["prediction"], table["conf_maxprob"], strict=True):
        place = tiny.NLI.index(prediction.lower())
        row["label"] = tiny.NLI[place - 1 if confidence < doubtful else place]
    return rows


@pytest.fixture(scope="module")
def pool(large):
    return labelled(large, 1500, 1)


@pytest.fixture(scope="module")
def new_rows(large):
    return labelled(large, 300, 2)


@pytest.fixture(scope="module")
def alone(bundle, large, new_rows):
    """Each model's own dump of the new rows, with the large one's labels in lower case."""
    small, big = (spscore.score(new_rows, model=model).table.to_pandas() for model in (bundle, large))
    return small, big.assign(prediction=big["prediction"].str.lower())


def calibrated(bundle, folder, pool, **options):
    small = Path(shutil.copytree(bundle, folder / "small"))
    return small, spscore.calibrate(pool, model=small, **options)


@pytest.fixture(scope="module")
def agreeing(bundle, large, pool, tmp_path_factory):
    unlabelled = [{key: row[key] for key in ("premise", "hypothesis")} for row in pool]
    return calibrated(bundle, tmp_path_factory.mktemp("agreeing"), unlabelled, then=large, target_agreement=0.95)


@pytest.fixture(scope="module")
def guarded(bundle, large, pool, tmp_path_factory):
    return calibrated(bundle, tmp_path_factory.mktemp("guarded"), pool, then=large, target_risk=0.05)


def test_each_row_has_the_prediction_of_the_stage_that_the_threshold_picks(agreeing, large, new_rows, alone):
    (small, done), (first, second) = agreeing, alone
    result = spscore.score(new_rows, model=small, then=large)
    table, handed = result.table.to_pandas(), first["conf_maxprob"] < done.threshold
    assert 0.05 < handed.mean() < 0.8
    assert table["stage"].tolist() == (1 + handed).tolist()
    assert table["id"].tolist() == [row["id"] for row in new_rows]
    for column in ("prediction", "correct"):
        assert table[column].tolist() == first[column].where(~handed, second[column]).tolist()
    assert table["label"].tolist() == [row["label"] for row in new_rows]
    expected = first["conf_maxprob"].where(~handed, second["conf_maxprob"])
    np.testing.assert_allclose(table["conf_maxprob"], expected, atol=1e-5)
    np.testing.assert_allclose(table["first_confidence"], first["conf_maxprob"], atol=1e-6)
    assert [tiny.NLI[np.argmax(logits)] for logits in table["logits"]] == table["prediction"].tolist()
    assert not table["abstain"].any()
    assert (table["prediction"] == second["prediction"]).mean() >= 0.93
    assert (result.answered.handed_on.rows, result.answered.drifted) == (handed.sum(), False)


def test_the_large_model_runs_only_on_the_rows_that_are_handed_on_and_in_full_batches(
    agreeing, large, new_rows, batches
):
    result = spscore.score(new_rows, model=agreeing[0], then=large, batch_tokens=100_000, threads=1)
    assert sum(batches.plain) == len(new_rows) + result.answered.handed_on.rows
    assert len(batches.plain) < 20


def test_a_file_from_which_no_row_is_handed_on_is_scored_by_the_small_model(agreeing, large, new_rows):
    stages = spscore.score(new_rows, model=agreeing[0], then=large).table["stage"].to_pylist()
    easy = new_rows[stages.index(1)]
    assert spscore.score([easy], model=agreeing[0], then=large).table["stage"].to_pylist() == [1]


def test_the_proof_spares_the_large_model_most_of_a_large_pool(bundle, large, pool, tmp_path, batches):
    _, done = calibrated(bundle, tmp_path, pool, then=large, target_agreement=0.85)
    assert sum(batches.plain) == len(pool) + done.cascade.large_rows
    assert done.cascade.large_rows < 0.4 * len(pool)
    assert done.cascade.cascade.agreement > 0.85


def test_a_risk_sets_both_thresholds_and_sends_only_the_large_models_doubts_to_review(guarded, large, new_rows, alone):
    (small, done), (first, second) = guarded, alone
    table = spscore.score(new_rows, model=small, then=large).table.to_pandas()
    reviewed = (first["conf_maxprob"] < done.threshold) & (second["conf_maxprob"] < done.cascade.rule.threshold)
    assert table["abstain"].tolist() == reviewed.tolist()
    assert reviewed.any()
    assert set(table["stage"]) == {1, 2}
    assert done.cascade.cascade.coverage > done.cascade.small.coverage
    assert 1 - table["correct"][~reviewed].mean() <= 0.05
    assert table["p_correct"][~reviewed].mean() > 0.9 > table["p_correct"][reviewed].mean()


def test_a_dear_large_model_is_not_worth_it_and_a_free_one_gets_the_rows(bundle, large, pool, tmp_path):
    answers = spscore.score(pool, model=large)
    small, free = calibrated(bundle, tmp_path, pool, then=answers, cost_wrong=10, cost_review=3, cost_then=0.05)
    dear = spscore.calibrate(pool, model=small, then=answers, cost_wrong=10, cost_review=3, cost_then=50)
    assert free.cascade.cascade.cost < free.cascade.small.cost
    assert free.cascade.cascade.handed_on > 0.1
    assert dear.cascade.cascade.handed_on == 0
    assert "small model alone" in dear.cascade.drawback
    table = spscore.score(pool, model=small, then=large).table
    assert set(table["stage"].to_pylist()) == {1}
    assert table["abstain"].to_numpy().mean() == pytest.approx(1 - dear.cascade.small.coverage)


def test_drawn_labels_set_a_cascade_through_their_plain_random_part(bundle, large, pool, tmp_path):
    unlabelled = [{key: row[key] for key in ("id", "premise", "hypothesis")} for row in pool]
    spscore.score(unlabelled, model=bundle, out="pool.parquet")
    drawn, labels = (
        spscore.sample("pool.parquet", budget=150, target_risk=0.03, out="sheet.csv"),
        {row["id"]: row["label"] for row in pool},
    )
    sheet = pandas.read_csv("sheet.csv")
    sheet.assign(label=sheet["id"].map(labels)).to_csv("labelled.csv", index=False)
    answers = spscore.score(unlabelled, model=large)
    _, done = calibrated(bundle, tmp_path, "pool.parquet", gold="labelled.csv", then=answers, target_risk=0.2)
    assert done.thresholds[0].rows == spscore.eval("pool.parquet", gold="labelled.csv").labelling.even < drawn.rows


def test_without_the_large_model_its_rows_are_marked_and_not_answered(agreeing, new_rows, alone, warned):
    small, done = agreeing
    table = spscore.score(new_rows, model=small).table.to_pandas()
    assert (
        table["abstain"].tolist()
        == (table["stage"] == 2).tolist()
        == (alone[0]["conf_maxprob"] < done.threshold).tolist()
    )
    assert warned("--then")
    assert "stage" not in spscore.score(new_rows, model=small, ignore_threshold=True).table.column_names


def test_a_predictor_decides_as_score_does(guarded, large, new_rows):
    table = spscore.score(new_rows, model=guarded[0], then=large).table.to_pydict()
    predictor = spscore.Predictor(guarded[0], then=large)
    decisions = predictor.predict_many(new_rows)
    for column in ("prediction", "abstain", "stage"):
        assert [getattr(one, column) for one in decisions] == table[column]
    np.testing.assert_allclose([one.p_correct for one in decisions], table["p_correct"], atol=1e-3)
    assert predictor.drifted is False
    handed = table["stage"].index(2)
    assert predictor.predict(new_rows[handed]).prediction == table["prediction"][handed]
    assert spscore.Predictor(guarded[0]).predict(new_rows[handed]).abstain


def test_a_stopped_run_resumes_without_running_either_model(agreeing, large, new_rows, journal_of, batches):
    data = tiny.write_jsonl(Path("new.jsonl"), new_rows)
    whole = spscore.score(data, model=agreeing[0], then=large).table
    journal_of(data, model=agreeing[0], then=large)
    batches.plain.clear()
    assert spscore.score(data, model=agreeing[0], then=large, out="stopped.parquet").table.equals(whole)
    assert not batches.plain


def test_a_rows_result_does_not_depend_on_the_blocks_or_on_the_order(agreeing, large, new_rows, monkeypatch):
    columns = ["id", "stage", "prediction", "correct"]
    whole = spscore.score(new_rows, model=agreeing[0], then=large).table.select(columns).to_pylist()
    monkeypatch.setattr("spscore.scoring.runner.CHUNK_ROWS", 7)
    monkeypatch.setattr("spscore.store.dump_stream.BLOCK_ROWS", 3)
    assert spscore.score(new_rows[::-1], model=agreeing[0], then=large).table.select(columns).to_pylist() == whole[::-1]
    kept = [row for row, scored in zip(new_rows, whole, strict=True) if scored["stage"] == 1][:5]
    assert spscore.score(kept, model=agreeing[0], then=large).table["stage"].to_pylist() == [1] * 5


def test_what_the_cascade_was_not_set_for_is_refused(agreeing, bundle, large, qa_bundle, own_bundle, data, cli):
    small = agreeing[0]
    assert cli("score", data, "--model", small, "--then", bundle).refused(str(large), "--target-agreement 0.95")
    assert cli("score", data, "--model", small, "--then", large, "--precision", "int8").refused("precision")
    assert cli("score", data, "--model", small, "--then", large, "--method", "entropy").refused("--method")
    assert cli("score", data, "--then", large).refused("calibrate", "--then")
    assert cli("score", data, "--model", small, "--then", data).refused("eval --then")
    assert cli("calibrate", data, "--then", qa_bundle, "--target-agreement", 0.9).refused(str(qa_bundle))
    assert cli("calibrate", data, "--target-agreement", 0.9).refused("--then")
    assert cli("calibrate", data, "--then", large).refused("--target-agreement")
    assert cli("calibrate", data, "--then", large, "--cost-wrong", 5, "--cost-review", 1).refused("--cost-then")
    cli("score", data, "--model", small, "--then", large, "--out", "both.parquet")
    assert cli("calibrate", "both.parquet", "--target-risk", 0.2).refused("cascade")
    assert cli("sample", "both.parquet", "--target-risk", 0.2).refused("--ignore-threshold")


def test_too_few_rows_store_nothing_and_run_no_large_model(own_bundle, large, pool, cli, batches):
    run = cli("calibrate", tiny.write_jsonl(Path("few.jsonl"), pool[:60]), "--then", large, "--target-agreement", 0.97)
    assert run.status == 1
    assert sum(batches.plain) == 60
    assert not (own_bundle / "threshold.json").exists()


def test_only_a_cascades_files_have_the_versions_that_earlier_releases_refuse(agreeing, own_bundle, data):
    def versions(model):
        spscore.score(data, model=model, out="dump.parquet")
        records = (model / "threshold.json").read_bytes(), pq.read_schema("dump.parquet").metadata[b"spscore"]
        return [json.loads(record)["format_version"] for record in records]

    spscore.calibrate(data, target_coverage=0.8)
    assert (versions(own_bundle), versions(agreeing[0])) == ([2, 3], [3, 4])


def test_a_fitted_method_that_the_bundle_holds_needs_no_more_labels(own_bundle, large, pool, new_rows, small_forests):
    spscore.calibrate(pool[:600], method="calib_c")
    unlabelled = [{key: row[key] for key in ("premise", "hypothesis")} for row in pool]
    done = spscore.calibrate(unlabelled, method="calib_c", then=large, target_agreement=0.9)
    assert done.thresholds[0].rows <= 900
    first = spscore.score(new_rows, method="calib_c", ignore_threshold=True).table["conf_calib_c"].to_numpy()
    assert spscore.score(new_rows, then=large).table["stage"].to_pylist() == (1 + (first < done.threshold)).tolist()


def test_a_cascades_dump_goes_through_the_queue_the_gate_and_the_report(guarded, large, new_rows, cli):
    data = tiny.write_jsonl(Path("new.jsonl"), [row | {"stage": "mine"} for row in new_rows])
    score = ["score", data, "--model", guarded[0], "--then", large, "--keep", "stage", "--out"]
    assert cli(*score, "both.parquet").status == cli(*score, "queue.xlsx", "--top", 2, "--audit", 5).status == 0
    table = pq.read_table("both.parquet").to_pydict()
    assert set(table["input_stage"]) == {"mine"}
    header, *cells = openpyxl.load_workbook("queue.xlsx").active.values
    assert [row[header.index("spscore_stage")] for row in cells] == table["stage"]
    assert [row[header.index("decision")] == "review" for row in cells] == table["abstain"]
    assert cli("check", "both.parquet", "--max-risk", 0.05, "--fail-on-drift").status == 0
    assert cli("report", "both.parquet", "--by", "stage").status == 0
    assert "cascade" in Path("artifacts/report.html").read_text()
    cli("score", data, "--model", large, "--out", "large.parquet")
    assert cli("compare", "large.parquet", "both.parquet").status == 0


def answers_of(large, rows, **further):
    table = spscore.score(rows, model=large).table.to_pydict()
    answers = zip(table["id"], table["prediction"], table["conf_maxprob"], strict=True)
    return [
        {"id": name, "prediction": f"{label.title()}.", "confidence": value} | further for name, label, value in answers
    ]


def test_answers_from_elsewhere_give_the_same_cascade_as_the_bundle(guarded, bundle, large, pool, new_rows, tmp_path):
    small, done = calibrated(bundle, tmp_path, pool, then=answers_of(large, pool)[::-1], target_risk=0.05)
    assert done.threshold == guarded[1].threshold
    first = spscore.score(new_rows, model=small)
    sent = [row for row, stage in zip(new_rows, first.table["stage"].to_pylist(), strict=True) if stage == 2]
    joined, direct = (
        spscore.eval(first, then=answers_of(large, sent)),
        spscore.score(new_rows, model=guarded[0], then=large),
    )
    columns = ["id", "prediction", "correct", "stage", "abstain"]
    assert joined.table.select(columns).equals(direct.table.select(columns))
    assert (first.answered.target_risk, joined.answered.target_risk) == (None, 0.05)


def test_a_missing_or_unknown_answer_goes_to_review(bundle, large, pool, new_rows, tmp_path, warned):
    def bare(rows):
        return [{"id": one["id"], "answer": one["prediction"]} for one in answers_of(large, rows)]

    with pytest.raises(spscore.InputError, match="r1-0"):
        calibrated(bundle, tmp_path, pool, then=bare(pool[1:]), target_agreement=0.95)
    spscore.calibrate(pool, model=tmp_path / "small", then=bare(pool), target_agreement=0.95)
    first = spscore.score(new_rows, model=tmp_path / "small")
    sent = [row for row, stage in zip(new_rows, first.table["stage"].to_pylist(), strict=True) if stage == 2]
    answers = [{"id": sent[1]["id"], "answer": "I cannot say"}, *bare(sent[2:])]
    table = spscore.eval(first, then=answers).table
    assert table.filter(table["abstain"])["id"].to_pylist() == [sent[0]["id"], sent[1]["id"]]
    assert warned("I cannot say")
    with pytest.raises(spscore.InputError, match="--then-columns id="):
        spscore.eval(first, then=[{"answer": "neutral"}] * len(sent))


def test_a_classifier_hands_on_to_a_zero_shot_model_with_its_own_labels(checkpoint, bundle, fp32_only):
    topics, prompt = ["sport", "politics", "business"], "It is about {label} and {section}."
    small = spscore.export(checkpoint, labels=topics, out="topics")
    rows = [{"text": row["hypothesis"], "section": row["premise"], "label": "sport"} for row in tiny.pairs(120)]
    reading = {"columns": {"text": "text", "text2": ""}}
    spscore.calibrate(rows, model=small, then=bundle, then_prompt=prompt, target_agreement=0.8, **reading)
    table = spscore.score(rows, model=small, then=bundle, **reading).table.to_pandas()
    expected = spscore.score(rows, model=bundle, labels=topics, prompt=prompt, **reading).table.to_pandas()
    handed, columns = table["stage"] == 2, ["prediction", "correct"]
    assert handed.any()
    assert table[handed][columns].equals(expected[handed][columns])


def test_blank_answers_cannot_hide_disagreements_and_another_files_answers_are_refused(
    bundle, large, pool, new_rows, tmp_path
):
    answers, own = answers_of(large, pool), spscore.score(pool, model=bundle).table["prediction"].to_pylist()
    small, whole = calibrated(bundle, tmp_path, pool, then=answers, target_agreement=0.95)
    hidden = [
        one if label in one["prediction"].lower() else one | {"prediction": "?"}
        for one, label in zip(answers, own, strict=True)
    ]
    assert spscore.calibrate(pool, model=small, then=hidden, target_agreement=0.95).threshold == whole.threshold
    with pytest.raises(spscore.InputError, match="lacks"):
        spscore.eval(spscore.score(new_rows, model=small), then=[*answers_of(large, new_rows), *answers])
