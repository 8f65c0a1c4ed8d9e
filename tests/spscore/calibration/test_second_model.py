import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import spscore
from spscore.calibration import calibrators
from spscore.store.training import Recipe
from tests import tiny


def wrong_about_dogs(bundle, rows):
    """Labelled so that the text alone tells whether the model is right."""
    rows = [{"text": row["text"]} for row in rows]
    predictions = spscore.score(rows, model=bundle).table["prediction"].to_pylist()
    return [
        row | {"label": next(name for name in "ab" if (name == predicted) != ("dog" in row["text"]))}
        for row, predicted in zip(rows, predictions, strict=True)
    ]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("calib_t")
    bundle = spscore.export(tiny.checkpoint(folder / "checkpoint", labels=("a", "b")), out=folder / "bundle")
    heldout, test = (wrong_about_dogs(bundle, tiny.animal_rows(n, seed=n)) for n in (700, 100))
    with pytest.MonkeyPatch.context() as patch:
        # The paper's rate is for a pretrained encoder, and this one is random.
        patch.setattr(calibrators, "Recipe", lambda: Recipe(learning_rate=3e-3, epochs=8))
        done = spscore.calibrate(heldout, model=bundle, method="calib_t", target_risk=0.05, calib_t_base=encoder)
    return bundle, test, done


def test_calib_t_learns_from_the_text_where_the_model_is_wrong(calibrated):
    bundle, test, done = calibrated
    result = spscore.score(test, model=bundle)
    assert (done.method, done.fitted_rows) == ("calib_t", pytest.approx(350, abs=5))
    assert result.methods["calib_t"].auroc > 0.99 > 0.8 > result.methods["maxprob"].auroc
    assert result.answered.risk <= 0.05 < 0.4 < result.answered.coverage
    assert spscore.eval(result, method="calib_t", model=bundle).methods["calib_t"].auc == result.methods["calib_t"].auc
    assert not list(bundle.glob(".*"))


def test_a_moved_bundle_scores_with_calib_t_without_torch_and_a_predictor_agrees(calibrated):
    bundle, test, _ = calibrated
    shutil.copytree(bundle, "moved")
    tiny.write_jsonl(Path("test.jsonl"), test[:5])
    code = (
        "import sys; sys.modules['torch'] = None; import spscore;"
        "print(spscore.score('test.jsonl', model='moved').table['conf_calib_t'].to_pylist())"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    predictor = spscore.Predictor(bundle)
    np.testing.assert_allclose(json.loads(printed), [predictor.predict(r["text"]).confidence for r in test[:5]], 1e-4)


def test_a_damaged_text_calibrator_is_refused(cli, calibrated, data):
    shutil.copytree(calibrated[0], "damaged")
    next(Path("damaged/calibrators").glob("calib_t-*/weights.bin")).write_bytes(b"")
    tiny.write_jsonl(data, calibrated[1])
    assert cli("score", data, "--model", "damaged").refused("damaged/calibrators", "--method calib_t")


@pytest.mark.parametrize("kind", ["bundle", "qa_bundle", "choice_bundle"])
def test_heldout_rows_fit_calib_t_for_every_task(request, encoder, rows, kind):
    made = {
        "bundle": rows[:60],
        "qa_bundle": [{"question": r["hypothesis"], "context": r["premise"], "answers": ["cat"]} for r in rows[:60]],
        "choice_bundle": [{"question": r["premise"], "choices": ["cat", "dog"], "label": 0} for r in rows[::3][:60]],
    }[kind]
    model = request.getfixturevalue(kind)
    # Asked for only now, since the bundle above is shared with tests that read its other graphs.
    request.getfixturevalue("fp32_only")
    result = spscore.score(made[:21], model=model, method="calib_t", heldout=made[21:], calib_t_base=encoder)
    logits = torch.tensor(result.table["calibrator_logits"].to_pylist())
    np.testing.assert_allclose(result.table["conf_calib_t"], logits.softmax(-1)[:, 1], 1e-5)
    assert result.methods["calib_t"].fit == "heldout"
    assert not (model / "calibrators").exists()


def logits_in(model, rows, precision):
    return spscore.score(rows, model=model, columns="label=", precision=precision).table["logits"].to_pylist()


def test_calib_t_follows_the_runs_precision_unless_its_record_has_none(own_bundle, encoder, rows):
    spscore.calibrate(rows[:60], method="calib_t", calib_t_base=encoder, precision="int8")
    rounded = spscore.score(rows[60:70], method="calib_t", precision="int8")
    (folder,) = (own_bundle / "calibrators").glob("calib_t-*")
    assert rounded.table["calibrator_logits"].to_pylist() == logits_in(folder, rows[60:70], "int8")

    # The first release's record has the hash of the fp32 files, and no precision for the second model.
    run = spscore.score(rows[:1], model=folder, columns="label=", out="run.parquet")
    digest = json.loads(pq.read_schema(run.out).metadata[b"spscore"])["conditions"]["model_hash"]
    path = folder.with_name("calib_t.json")
    record = json.loads(path.read_text())
    assert record.pop("model_precision") == record["conditions"]["precision"] == "int8"
    path.write_text(json.dumps(record | {"sha256": digest}))
    model = folder.rename(folder.with_name(f"calib_t-{digest[:12]}"))
    logits = spscore.score(rows[60:70], method="calib_t", precision="int8").table["calibrator_logits"].to_pylist()
    expected = logits_in(model, rows[60:70], "fp32")
    np.testing.assert_allclose(logits, expected, atol=1e-6)
    assert logits != rounded.table["calibrator_logits"].to_pylist()


@pytest.mark.usefixtures("fp32_only")
def test_calib_t_runs_in_fp32_if_its_bundle_lacks_the_runs_precision(own_bundle, rows):
    base = tiny.checkpoint(Path("base"), head="")
    direct = spscore.score(rows[:10], method="calib_t", heldout=rows[12:60], calib_t_base=base, precision="int8")
    spscore.calibrate(rows[12:60], method="calib_t", calib_t_base=base, precision="int8")
    (folder,) = (own_bundle / "calibrators").glob("calib_t-*")
    assert not list(folder.glob("int8-*"))
    assert direct.table["calibrator_logits"].to_pylist() == logits_in(folder, rows[:10], "fp32")


def test_where_calib_t_cannot_be_had_the_error_says_how_to_get_it(cli, own_bundle, data):
    assert cli("score", data, "--method", "calib_t").refused("spscore calibrate HELDOUT --method calib_t")
    assert cli("score", data).status == 0
    assert cli("eval", "artifacts/test.parquet", "--method", "calib_t").refused("spscore score", "texts")
    assert cli("calibrate", "artifacts/test.parquet", "--method", "calib_t").refused("test.parquet", "calib_t", "texts")
    run = cli("calibrate", data, "--method", "calib_t", "--calib-t-base", "./none")
    assert run.refused("./none")
    assert "rows/s" not in run.err
