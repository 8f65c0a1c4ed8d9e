"""Thresholds: chosen by `calibrate`, applied by `score` and by `Predictor`."""

import base64
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import spscore
from tests import tiny
from tests.spscore.tasks.test_extractive_qa import questions

pytestmark = pytest.mark.usefixtures("own_bundle", "small_forests")


def test_score_applies_the_stored_threshold_on_labelled_and_unlabelled_files(cli, heldout, data, warned):
    done = json.loads(cli("calibrate", heldout, "--target-risk", 0.15, "--json").out)
    assert (done["method"], done["thresholds"][0]["guaranteed"]) == ("maxprob", True)
    result = spscore.score(data)
    frame = result.table.to_pandas()
    assert frame.abstain.tolist() == (frame.conf_maxprob < done["threshold"]).tolist()
    assert 0.2 < result.answered.coverage == 1 - frame.abstain.mean() < 1
    assert result.answered.risk == pytest.approx(1 - frame.correct[~frame.abstain].mean())
    assert spscore.score(tiny.pairs(300), store="minimal").table["abstain"].to_pylist() == frame.abstain.tolist()
    assert not warned()
    assert cli("check", result.out, "--max-risk", 0.15, "--min-coverage", 0.2).status == 0


def test_the_deployed_method_and_its_settings_become_the_default(heldout_rows, rows):
    spscore.calibrate(heldout_rows, method="mcd", samples=4, seed=2, target_coverage=0.7)
    result = spscore.score(rows)
    assert (list(result.methods), result.answered.method) == (["maxprob", "mcd"], "mcd")
    assert "samples:4|seed:2" in result.signature
    assert spscore.score(rows, method="maxprob").answered is None


def test_a_fitted_methods_threshold_is_chosen_on_other_groups_than_it_was_fitted_on(own_bundle, heldout_rows):
    done = spscore.calibrate(heldout_rows, method="calib_c", target_coverage=0.6)
    frame = spscore.score(heldout_rows).table.to_pandas()
    record = json.loads((own_bundle / "calibrators/calib_c.json").read_text())
    fitted = frame.content_hash.isin(np.frombuffer(base64.b64decode(record["fitted_rows"]), "<i8"))
    assert not set(frame.group_hash[fitted]) & set(frame.group_hash[~fitted])
    (point,) = done.thresholds
    assert (done.fitted_rows, point.rows) == (fitted.sum(), (~fitted).sum())
    assert point.coverage == pytest.approx(1 - frame.abstain[~fitted].mean())


def test_of_several_methods_the_best_is_deployed_and_they_share_delta(heldout):
    dump = spscore.score(heldout, store="samples", samples=10).out
    alone = spscore.calibrate(dump, target_risk=0.15, delta=0.1, samples=10)
    several = spscore.calibrate(dump, method="mcd,maxprob", target_risk=0.15, delta=0.2, samples=10)
    assert several.method == max(several.thresholds, key=lambda point: point.coverage).method
    assert next(point for point in several.thresholds if point.method == "maxprob") == alone.thresholds[0]


def test_where_no_threshold_qualifies_it_exits_1_says_what_would_help_and_stores_nothing(cli, own_bundle, heldout):
    cli("calibrate", heldout, "--target-coverage", 0.5)
    before = (own_bundle / "threshold.json").read_bytes()
    run = cli("calibrate", heldout, "--target-risk", 0.05, "--limit", 100)
    assert run.status == 1
    assert "unguaranteed" in run.out
    assert re.search(r"rows\D+[\d,]{3,}", run.out), "the number of rows that would do"
    assert (own_bundle / "threshold.json").read_bytes() == before
    advised = run.out.rpartition("--target-risk ")[2].split()[0]
    assert cli("calibrate", heldout, "--target-risk", advised, "--limit", 100).status == 0


def test_a_review_budget_needs_no_labels():
    rows = tiny.pairs(200)
    spscore.calibrate(rows, target_coverage=0.85)
    assert spscore.score(rows).answered.rows == 170


def test_confidences_that_have_drifted_bring_a_warning(heldout_rows, rows, caplog, warned):
    spscore.calibrate(heldout_rows, target_risk=0.15)
    confidence = spscore.score(rows).table["conf_maxprob"].to_numpy()
    hard = [rows[i] for i in np.argsort(confidence)[:100]]
    assert spscore.score(hard).answered.drifted
    assert warned("drifted", "guarantee")
    caplog.clear()
    predictor = spscore.Predictor()
    predictor.predict_many((10 * hard)[1:])
    assert not warned()
    predictor.predict(hard[0])
    assert warned("drifted", "000 examples")


@pytest.mark.usefixtures("fp32_only")
def test_a_threshold_is_refused_under_other_settings_another_calibrator_or_another_model(cli, heldout, data):
    def is_scored_without_it(*flags):
        assert cli("score", data, *flags).refused("threshold", "--ignore-threshold")
        run = cli("score", data, *flags, "--ignore-threshold")
        return run.status == 0 and "abstain" not in pq.read_schema("artifacts/test.parquet").names

    cli("calibrate", heldout, "--method", "calib_c", "--target-coverage", 0.5)
    assert cli("score", data, "--max-length", 20).refused("threshold", "96", "--max-length=20")
    assert is_scored_without_it("--method", "calib_c", "--heldout", heldout)
    assert cli("calibrate", data, "--method", "calib_c").refused("threshold", "--force")
    assert cli("calibrate", data, "--method", "calib_c", "--force").warned("threshold", "calib_c", "spscore calibrate")
    assert cli("score", data).refused("threshold", "calibrator", "--method calib_c")
    cli("calibrate", heldout, "--target-coverage", 0.5)
    earlier = json.loads(Path("artifacts/model/threshold.json").read_text())["conditions"]["model_hash"][:12]
    assert cli("export", tiny.checkpoint(Path("other"), seed=1), "--force").warned("threshold", "spscore calibrate")
    assert cli("score", data).refused("threshold", earlier)
    assert is_scored_without_it("--method", "maxprob")
    with pytest.raises(spscore.InputError, match=earlier):
        spscore.Predictor()


@pytest.mark.parametrize(
    "flags", [["--target-risk", 2], ["--target-risk", 0.1, "--target-coverage", 0.5], ["--delta", 0]]
)
def test_an_impossible_target_is_bad_usage(cli, heldout, flags):
    assert cli("calibrate", heldout, *flags).refused(flags[0])


@pytest.mark.parametrize("method", ["maxprob", "mcd_lite", "calib_r"])
def test_a_predictor_decides_each_example_as_score_does_from_any_thread(heldout_rows, rows, method, caplog):
    spscore.calibrate(heldout_rows, method=method, target_coverage=0.5)
    frame, loaded = spscore.score(rows[:40]).table.to_pandas(), spscore.Predictor()
    caplog.clear()
    with ThreadPoolExecutor(3) as threads:
        decisions = list(threads.map(loaded.predict, [row | {"label": "ignored"} for row in rows[:40]]))
    assert [d.confidence for d in decisions] == pytest.approx(frame[f"conf_{method}"].tolist(), abs=1e-3)
    assert [d.answer for d in decisions] == [None if row.abstain else row.prediction for row in frame.itertuples()]
    assert 0 < frame.abstain.sum() < 40
    assert not caplog.text


def test_a_predictor_needs_a_threshold_and_a_whole_example(rows):
    with pytest.raises(spscore.InputError, match="spscore calibrate"):
        spscore.Predictor()
    spscore.calibrate(rows, target_coverage=0.5)
    with pytest.raises(spscore.InputError, match="text2"):
        spscore.Predictor().predict("a cat")
    renamed = spscore.Predictor(columns={"text": "evidence", "text2": "claim"})
    assert renamed.predict({"claim": "", "evidence": ""}) == spscore.Predictor().predict(
        {"premise": "", "hypothesis": ""}
    )


def test_an_empty_answer_is_an_abstention_so_the_risk_is_that_of_the_answers_given(abstaining_qa_bundle, tmp_path):
    bundle = shutil.copytree(abstaining_qa_bundle, tmp_path / "qa")
    # The model says "no answer" to half of these and is wrong to, which people never see as an answer.
    rows = [row | {"answers": ["bird"]} for row in questions(120)]
    (point,) = spscore.calibrate(rows, model=bundle, target_risk=0.1).thresholds
    assert (point.coverage, point.risk) == (0.5, 0)
    assert spscore.score(rows, model=bundle, batch_tokens=1).table["abstain"].to_pylist() == [False, True] * 60
    assert [spscore.Predictor(bundle).predict(row).answer for row in rows[:2]] == ["Bird", None]
    assert not spscore.calibrate(rows, model=bundle, target_coverage=0.6).met


def test_a_predictor_obeys_a_threshold_that_is_set_and_refuses_what_is_no_example(own_bundle, heldout, rows):
    spscore.calibrate(heldout, target_coverage=0.5)
    predictor = spscore.Predictor()
    for threshold, abstains in ((2, True), (0, False)):
        predictor.threshold = threshold
        assert [predictor.predict(row).abstain for row in rows[:10]] == [abstains] * 10
    for name, value in (("threshold", "high"), ("threshold", float("nan")), ("method", "mcd")):
        with pytest.raises(spscore.InputError):
            setattr(predictor, name, value)
    for example in (None, 3, ["ab", "cd"], rows[:2], b"text"):
        with pytest.raises(spscore.InputError, match=type(example).__name__):
            predictor.predict(example)
