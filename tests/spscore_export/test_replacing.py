"""A calibrated bundle is replaced by another model only when that is asked for."""

import json
import shutil
from pathlib import Path

import pytest

import spscore
from spscore.store.bundle import read_manifest
from tests import tiny, tiny_language

pytestmark = pytest.mark.usefixtures("fp32_only")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return tiny.checkpoint(folder, seed=1, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "asked",
    [{"target_coverage": 0.5}, {"method": "pnorm"}, {"target_coverage": 0.5, "labels": "cat,dog", "prompt": "a {}"}],
    ids=["threshold", "calibrator", "variant"],
)
def test_another_model_is_refused_before_any_graph_is_built(cli, own_bundle, other, rows, monkeypatch, asked):
    if "labels" in asked:
        rows = tiny.animal_rows(300)
    spscore.calibrate(rows, force=True, **asked)
    before = contents(own_bundle)
    monkeypatch.delattr("spscore_export.bundling.tuned_graphs")
    assert cli("export", other).refused("artifacts/model", "--force", "--out")
    assert contents(own_bundle) == before


def test_force_replaces_the_model_and_what_no_longer_holds_guards_nothing(cli, own_bundle, checkpoint, other, rows):
    spscore.calibrate(rows, target_coverage=0.5)
    assert cli("export", other, "--force").warned("threshold", "spscore calibrate")
    assert read_manifest(own_bundle).source == str(other)
    spscore.export(checkpoint)
    assert spscore.score(rows).answered


def test_the_same_weights_need_no_force_from_another_folder_or_with_other_flags(own_bundle, checkpoint, rows):
    spscore.calibrate(rows, target_coverage=0.5)
    assert read_manifest(spscore.export(shutil.copytree(checkpoint, "copy"), dropout=0)).source == "copy"


def test_a_bundle_that_records_no_checkpoint_is_known_by_its_graphs(cli, own_bundle, checkpoint, other, rows):
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    del manifest["checkpoint_hash"]
    (own_bundle / "manifest.json").write_text(json.dumps(manifest))
    spscore.calibrate(rows, target_coverage=0.5)
    assert cli("export", other).refused("--force")
    assert cli("export", checkpoint).status == 0


def test_a_language_model_is_another_model_too(cli, own_bundle, rows):
    spscore.calibrate(rows, target_coverage=0.5)
    assert cli("export", tiny_language.checkpoint(Path("llama"))).refused("--force")
