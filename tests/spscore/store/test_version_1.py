"""What was stored in format version 1 must open, whole, and give the same numbers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore


@pytest.fixture
def stored():
    return Path(__file__).parents[2] / "fixtures" / "v1"


def test_the_bundle_with_its_calibrator_and_threshold_gives_the_stored_dump(stored):
    expected = pd.read_parquet(stored / "dump.parquet")
    result = spscore.score(stored / "rows.jsonl", model=stored / "bundle", method="mcd,calib_c", samples=2)
    frame = result.table.to_pandas()
    for column in ("id", "prediction", "label", "correct", "abstain", "content_hash", "group_hash"):
        assert frame[column].tolist() == expected[column].tolist()
    for column in ("conf_maxprob", "conf_mcd", "conf_calib_c"):
        np.testing.assert_allclose(frame[column], expected[column], atol=1e-5)


@pytest.mark.parametrize("name", ["dump", "answers"])
def test_a_dump_gives_its_stored_figures_and_pairs_whole_with_the_baseline(stored, name):
    expected, result = json.loads((stored / f"{name}.json").read_text()), spscore.eval(stored / f"{name}.parquet")
    for key in ("rows", "labelled", "accuracy", "f1", "signature"):
        assert result.to_dict()[key] == expected[key]
    verdict = spscore.check(stored / f"{name}.parquet", baseline=stored / "baseline.json", tolerance=0)
    assert [check.method for check in verdict.comparisons] == list(expected["methods"])
    for check in verdict.comparisons:
        assert (check.passed, check.new_rows, check.lost_rows) == (True, 0, 0)
        assert [check.auc, check.baseline_auc] == pytest.approx([expected["methods"][check.method]["auc"]] * 2)


def test_the_dumps_signals_serve_further_methods(stored):
    result = spscore.eval(stored / "dump.parquet", method="mcd_lite")
    assert result.table["conf_mcd_lite"] == spscore.eval(stored / "dump.parquet").table["conf_mcd"]


def test_stored_formulas_hidden_states_and_int8_graphs_give_their_stored_numbers(stored):
    methods, bundle = ("auto", "pnorm", "mahalanobis"), stored / "additions" / "bundle"
    expected = pd.read_parquet(stored / "additions" / "dump.parquet")
    scored = spscore.score(stored / "rows.jsonl", model=bundle, method=methods)
    bare = spscore.score(stored / "rows.jsonl", model=bundle, method="maxprob", store="hidden")
    for result in (scored, spscore.eval(bare, model=bundle, method=methods)):
        for method in methods:
            np.testing.assert_allclose(result.table[f"conf_{method}"], expected[f"conf_{method}"], atol=1e-4)
    np.testing.assert_allclose(bare.table["hidden"].to_pylist(), list(map(np.stack, expected["hidden"])), atol=1e-4)
    rounded = spscore.score(stored / "rows.jsonl", model=bundle, precision="int8").table["conf_maxprob"]
    # Another CPU may round an activation the other way.
    np.testing.assert_allclose(
        rounded, pd.read_parquet(stored / "additions" / "int8.parquet")["conf_maxprob"], atol=0.01
    )


def test_a_stored_calib_t_gives_its_stored_confidences(stored):
    expected = pd.read_parquet(stored / "training" / "dump.parquet")["conf_calib_t"]
    scored = spscore.score(stored / "rows.jsonl", model=stored / "training" / "bundle", method="calib_t")
    for result in (scored, spscore.eval(stored / "training" / "dump.parquet")):
        np.testing.assert_allclose(result.table["conf_calib_t"], expected, atol=1e-5)


def test_a_stored_training_is_known_to_be_done(stored, caplog):
    Path("trained").mkdir()
    shutil.copy(stored / "training" / "finetune.json", "trained")
    spscore.finetune(stored / "training" / "base", stored / "rows.jsonl", out="trained", epochs=1)
    assert "already" in caplog.text
    assert [path.name for path in Path("trained").glob("*.safetensors")] == []
