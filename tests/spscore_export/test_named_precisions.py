"""Bundles that hold only some precisions, because `export` was told so or because files were deleted."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

import spscore
from spscore.engine.devices import asked_precision, choose_precision
from spscore.store.bundle import open_bundle, read_manifest
from spscore_export.graphs.pair import append_weight
from tests import tiny, tiny_language

EVERYTHING = {"method": "mcd,mcd_linear", "samples": 2, "store": "samples,hidden"}


@pytest.fixture(scope="module")
def int8_only(checkpoint, tmp_path_factory):
    return spscore.export(checkpoint, out=tmp_path_factory.mktemp("bundle"), precision="int8")


def scores(rows, bundle, **options):
    return spscore.score(rows[:30], model=bundle, **options).table.replace_schema_metadata()


def delete(folder, *patterns):
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        path.unlink()


def test_an_int8_bundle_gives_the_full_bundles_int8_scores_with_no_flag(bundle, int8_only, rows):
    assert scores(rows, int8_only, **EVERYTHING) == scores(rows, bundle, precision="int8", **EVERYTHING)
    assert scores(rows, int8_only, precision="fast") == scores(rows, bundle, precision="int8")
    assert read_manifest(int8_only).proof.logit_error < 1e-4


def test_an_int8_bundle_lacks_the_fp32_graphs_and_the_weights_of_the_rounded_layers(bundle, int8_only):
    assert {path.name for path in int8_only.glob("*.onnx")} == {path.name for path in bundle.glob("*int8*.onnx")}
    rounded = tiny.model().bert.encoder.layer[0].intermediate.dense.weight.detach().T.numpy().tobytes()
    assert rounded in (bundle / "weights.bin").read_bytes()
    assert not any(rounded in path.read_bytes() for path in int8_only.iterdir())


def test_what_was_fitted_in_int8_on_the_full_bundle_holds_after_an_export_of_int8_alone(
    cli, own_bundle, checkpoint, rows
):
    spscore.calibrate(rows, method="pnorm", target_coverage=0.5, precision="int8")
    before, text = scores(rows, own_bundle), {key: rows[0][key] for key in ("premise", "hypothesis")}
    decision = spscore.Predictor(own_bundle).predict(text)
    run = cli("export", checkpoint, "--precision", "int8")
    assert (run.status, "warning" in run.err, (own_bundle / "model.onnx").exists()) == (0, False, False)
    assert scores(rows, own_bundle) == before
    assert spscore.Predictor(own_bundle).predict(text) == decision


def test_what_was_fitted_in_fp32_is_named_and_refused_and_the_advice_mends_it(cli, own_bundle, checkpoint, data):
    spscore.calibrate(data, target_coverage=0.5)
    run = cli("export", checkpoint, "--precision", "int8")
    assert run.warned("threshold", "spscore calibrate")
    assert "--precision" not in run.err
    assert cli("score", data).refused("fp32", "spscore calibrate")
    assert cli("calibrate", data, "--target-coverage", 0.5).status == 0
    assert spscore.score(data).answered


def test_an_int8_bundle_is_bound_to_its_own_model(cli, int8_only, rows):
    own = Path(shutil.copytree(int8_only, "artifacts/model"))
    spscore.calibrate(rows, target_coverage=0.5)
    other = tiny.checkpoint(Path("other"), seed=1)
    assert cli("export", other, "--precision", "int8").refused("--force")
    (own / "tokenizer.json").unlink()
    assert cli("export", other, "--precision", "int8", "--force").warned("threshold")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--precision", "fp32"], "--precision int8,fp32"),
        (["--precision", "tf32"], "--precision int8,fp32"),
        (["--precision", "fp16"], "--precision int8,fp16"),
        (["--device", "cuda"], "--device cpu"),
    ],
)
def test_a_precision_that_was_not_built_is_refused_with_the_remedy(cli, int8_only, data, flags, remedy):
    assert cli("score", data, "--model", int8_only, *flags).refused("int8", remedy)


def test_fp32_alone_has_the_full_bundles_fp32_files(bundle, checkpoint, rows):
    alone = spscore.export(checkpoint, precision=["fp32"])
    lower = {path.name for precision in ("int8", "fp16") for path in bundle.glob(f"*{precision}*")}
    assert {path.name for path in alone.iterdir()} == {path.name for path in bundle.iterdir()} - lower
    assert open_bundle(alone).model_hash == open_bundle(bundle).model_hash
    assert scores(rows, alone, precision="fast", **EVERYTHING) == scores(rows, bundle, **EVERYTHING)


def test_without_fp32_the_device_chooses_between_int8_and_fp16(bundle, checkpoint, rows):
    both = spscore.export(checkpoint, precision="fp16,int8")
    assert scores(rows, both, device="cpu") == scores(rows, bundle, precision="int8")
    assert scores(rows, both, precision="fp16", device="cpu") == scores(rows, bundle, precision="fp16", device="cpu")
    opened = open_bundle(both)
    assert choose_precision(opened, "cuda", asked_precision(opened, "cuda", None)) == "fp16"
    for path in both.glob("*.onnx"):
        onnx.load(path)


def test_a_named_precision_that_cannot_be_made_is_an_error_and_leaves_the_bundle(cli, own_bundle, data, checkpoint):
    source, network = tiny.checkpoint(Path("large")), tiny.model()
    network.bert.encoder.layer[0].output.dense.bias.data[0] = 20_000
    network.save_pretrained(source)
    before = read_manifest(own_bundle)
    assert cli("export", source, "--precision", "fp32,fp16").refused("fp16", "too near", "--precision")
    assert cli("export", checkpoint, "--precision", "int4").refused("--precision", "int8")
    assert cli("export", checkpoint, "--precision", "fp32", "--sample", data).refused("--sample")
    assert open_bundle(own_bundle).manifest == before


def test_a_language_model_may_have_int8_alone_only_if_it_keeps_the_answers(cli, monkeypatch):
    source, rows = tiny_language.checkpoint(Path("llama")), [{"text": "a cat"}, {"text": "the dog runs"}]
    assert cli("export", source, "--precision", "fp16").refused("fp16", "tf32")
    monkeypatch.setattr("spscore_export.language.int8.shortfall", lambda _, kind: "Too few." * ("generated" in kind))
    assert cli("export", source, "--precision", "int8").refused("int8", "Too few.")
    asked = {"labels": "cat,dog", "prompt": "{text} is"}
    full, alone = (spscore.export(source, out=name, precision=name, **asked) for name in ("fp32,int8", "int8"))
    assert scores(rows, alone) == scores(rows, full, precision="int8")
    with pytest.raises(spscore.InputError, match="Too few"):
        scores(rows, alone, task="text-generation", precision="fast")


@pytest.mark.parametrize(
    ("patterns", "left", "gone"),
    [
        (["*int8*", "*fp16*", "*cuda*"], "fp32", "int8"),
        (["int8-weights.bin"], "fp32", "int8"),
        (["model.onnx", "dropout.onnx", "*fp16*"], "int8", "fp32"),
        (["model.onnx", "dropout.onnx", "backward-model.onnx", "*cuda*", "*fp16*"], "int8", "tf32"),
    ],
)
def test_a_bundle_works_in_the_precisions_whose_files_remain(cli, own_bundle, data, rows, patterns, left, gone):
    spscore.calibrate(rows, method="pnorm", precision=left)
    options = EVERYTHING | {"method": "pnorm,mcd,mcd_linear"}
    before = scores(rows, own_bundle, precision=left, **options)
    delete(own_bundle, *patterns)
    assert scores(rows, own_bundle, **options) == before
    assert spscore.calibrate(rows, target_coverage=0.5).threshold
    run = cli("score", data, "--precision", gone)
    assert run.refused(f"no {gone} graph", "is missing")
    assert "damaged" not in run.err


def test_deleting_the_backward_graphs_costs_only_mcd_linear(cli, own_bundle, data):
    delete(own_bundle, "backward-*")
    assert cli("score", data, "--limit", 3).status == 0
    assert cli("score", data, "--method", "mcd_linear").refused("backward-model.onnx")


def test_deleting_the_weights_that_int8_shares_names_the_export_that_leaves_out_the_rest(cli, own_bundle, data):
    delete(own_bundle, "model.onnx", "dropout.onnx", "weights.bin")
    assert cli("score", data).refused("weights.bin", "--precision int8")


def test_an_int8_bundle_that_has_lost_a_file_is_damaged(cli, int8_only, data):
    delete(Path(shutil.copytree(int8_only, "artifacts/model")), "int8-dropout.onnx")
    assert cli("score", data).refused("damaged", "int8-dropout.onnx")


def test_an_export_whose_weights_are_spoiled_as_it_is_cut_down_is_not_kept(checkpoint, monkeypatch):
    monkeypatch.setattr("spscore_export.wanted.append_weight", lambda file, data: append_weight(file, data[::-1]))
    with pytest.raises(RuntimeError, match="proved"):
        spscore.export(checkpoint, out="small", precision="int8")
    assert not Path("small").exists()


def test_only_a_bundle_that_earlier_releases_cannot_run_has_a_version_that_they_refuse(bundle, int8_only):
    versions = [json.loads((folder / "manifest.json").read_text())["format_version"] for folder in (bundle, int8_only)]
    assert versions == [1, 2]
