import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spscore
from spscore.scoring import runner
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")
ALL = ["maxprob", "mcd", "mcd_lite", "calib_c", "calib_r", "calib_mcd"]


def confidences(rows, bundle, **options):
    table = spscore.score(rows, model=bundle, method="mcd", samples=5, columns="label=", **options).table
    return np.column_stack([table["conf_maxprob"], table["conf_mcd"]])


def test_the_dump_holds_pytorchs_predictions_in_input_order(checkpoint, bundle, rows, data):
    result = spscore.score(data, model=bundle)
    frame = pd.read_parquet("artifacts/test.parquet")
    probabilities = tiny.pytorch_logits(checkpoint, tiny.pairs(300)).softmax(-1).numpy()
    predictions = [tiny.NLI[i] for i in probabilities.argmax(1)]
    assert frame.id.tolist() == [str(i) for i in range(300)]
    assert frame.prediction.tolist() == predictions
    assert frame.label.tolist() == [row["label"] for row in rows]
    np.testing.assert_allclose(frame.conf_maxprob, probabilities.max(1), atol=1e-5)
    wrong = np.array([row["label"] != prediction for row, prediction in zip(rows, predictions, strict=True)])
    risks = wrong[np.argsort(-probabilities.max(1))].cumsum() / np.arange(1, 301)
    assert result.accuracy == pytest.approx(1 - wrong.mean())
    assert result.methods["maxprob"].auc == pytest.approx(100 * risks.mean(), abs=0.01)
    assert frame.group_hash.nunique() == len({row["premise"] for row in rows})


@pytest.mark.parametrize("options", [{"batch_tokens": 1}, {"batch_tokens": 100_000}, {"threads": 1}, {"threads": 5}])
def test_confidences_do_not_depend_on_batches_or_threads(bundle, rows, options):
    assert np.abs(confidences(rows, bundle, **options) - confidences(rows, bundle)).max() < 1e-5


def test_confidences_do_not_depend_on_row_order_or_on_a_split(bundle, rows, monkeypatch):
    whole, order = confidences(rows, bundle), random.Random(0).sample(range(300), 300)
    assert np.abs(confidences([rows[i] for i in order], bundle) - whole[order]).max() < 1e-5
    assert np.abs(np.vstack([confidences(part, bundle) for part in (rows[:7], rows[7:])]) - whole).max() < 1e-5
    monkeypatch.setattr(runner, "CHUNK_ROWS", 16)
    assert np.abs(confidences(rows, bundle) - whole).max() < 1e-5


def test_the_seed_changes_the_samples_and_nothing_else(bundle, rows):
    change = np.abs(confidences(rows, bundle, seed=1) - confidences(rows, bundle))
    assert change[:, 0].max() == 0
    assert (change[:, 1] > 1e-6).all()


def test_one_run_serves_every_method_with_the_numbers_that_each_gets_alone(bundle, rows, batches):
    alone = spscore.score(rows, model=bundle, method="mcd_lite")
    batches.dropout.clear()
    together = spscore.score(rows, model=bundle, method=ALL)
    assert sum(batches.dropout) == 30 * len(rows)
    assert list(together.methods) == ALL
    np.testing.assert_allclose(together.table["conf_mcd_lite"], alone.table["conf_mcd_lite"], atol=1e-6)
    for name in ALL[1:]:
        method = together.methods[name]
        assert method.vs_maxprob.auc == pytest.approx(method.auc - together.methods["maxprob"].auc)
        assert method.auroc > 0.55


def test_cross_fitted_confidences_do_not_depend_on_row_order(bundle, rows):
    forward, backward = (spscore.score(r, model=bundle, method="calib_c", batch_tokens=1) for r in (rows, rows[::-1]))
    assert backward.table["conf_calib_c"].to_pylist()[::-1] == forward.table["conf_calib_c"].to_pylist()
    assert backward.signature == forward.signature


def test_unlabelled_rows_are_scored_counted_and_left_out_of_the_measures(bundle, rows):
    mixed = [{"premise": "a cat", "hypothesis": "a dog"}, *rows, rows[0] | {"label": "-"}]
    result, clean = spscore.score(mixed, model=bundle), spscore.score(rows, model=bundle)
    assert (result.rows, result.labelled, result.table["label"].null_count) == (302, 300, 2)
    assert result.methods["maxprob"].auc == pytest.approx(clean.methods["maxprob"].auc)


@pytest.mark.parametrize("form", [pd.DataFrame, pa.Table.from_pylist, iter])
def test_rows_in_memory_score_like_their_file_and_write_nothing(bundle, rows, data, form):
    result = spscore.score(form(rows), model=bundle)
    assert not Path("artifacts").exists()
    assert result.table.equals(spscore.score(data, model=bundle).table)


def test_the_ensemble_predicts_only_when_asked_and_the_signature_says_so(bundle, rows):
    result = spscore.score(rows, model=bundle, method="mcd", predict="ensemble", samples=4)
    samples = np.exp(result.table["samples"].to_pylist())
    mean = (samples / samples.sum(-1, keepdims=True)).mean(1)
    assert result.table["prediction"].to_pylist() == [tiny.NLI[i] for i in mean.argmax(1)]
    assert result.table["prediction"] != spscore.score(rows, model=bundle).table["prediction"]
    assert "predict:ensemble" in result.signature


def test_the_signature_changes_with_a_label_or_a_text(bundle, rows):
    changed = [[rows[0] | change, *rows[1:9]] for change in ({}, {"label": "-"}, {"premise": "a"})]
    assert len({spscore.score(variant, model=bundle).signature for variant in changed}) == 3


def test_truncated_rows_are_counted_and_reported(bundle, rows, warned):
    result = spscore.score([*rows[:5], rows[0] | {"premise": "cat " * 500}], model=bundle)
    assert result.truncated == 1
    assert warned("1 of 6", "truncated", "96")


def test_a_minimal_dump_holds_only_ids_predictions_and_confidences(bundle, data):
    result = spscore.score(data, model=bundle, method="mcd_lite", store="minimal")
    assert list(pd.read_parquet(result.out)) == ["id", "prediction", "conf_maxprob", "conf_mcd_lite"]
    assert result.methods["mcd_lite"].auc > 0


def test_files_of_one_name_get_dumps_of_their_own(bundle, data):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        shutil.copy(data, f"{folder}/dev.jsonl")
    results = spscore.score(["a/dev.jsonl", "b/dev.jsonl", data], model=bundle, out="dumps", limit=3)
    assert [result.out for result in results] == ["dumps/a-dev.parquet", "dumps/b-dev.parquet", "dumps/test.parquet"]


@pytest.mark.parametrize("with_dropout", [False, True])
def test_a_logit_that_is_not_finite_is_an_error_with_its_line(bundle, rows, data, monkeypatch, with_dropout):
    from onnxruntime import InferenceSession

    run = InferenceSession.run

    def damaged(session, names, feed):
        outputs = run(session, names, feed)
        if ("dropout_key" in feed) == with_dropout:
            outputs[0][(feed["input_ids"] == tiny.VOCABULARY.index("7")).any(axis=1), 0] = np.inf
        return outputs

    tiny.write_jsonl(data, [*rows[:4], rows[4] | {"hypothesis": "7"}, *rows[5:]])
    monkeypatch.setattr(InferenceSession, "run", damaged)
    with pytest.raises(spscore.InputError, match=r"test.jsonl, line 5: .*finite"):
        spscore.score(data, model=bundle, method="mcd_lite", skip_bad_rows=True)
    assert not Path("artifacts/test.parquet").exists()


def test_a_misspelt_keyword_is_not_ignored(bundle, rows):
    with pytest.raises(TypeError, match="sampels"):
        spscore.score(rows, model=bundle, sampels=3)


def test_numpy_values_serve_as_arguments(bundle, rows):
    options = {
        "seed": np.int64(1),
        "at_risk": np.array([0.1]),
        "at_coverage": "0.2,0.4",
        "method": np.array(["mcd_lite"]),
    }
    result = spscore.score(rows[:9], model=bundle, out="out.parquet", **options)
    assert result.to_dict()["methods"]["mcd_lite"]["coverage_at_risk"][0]["risk"] == 0.1
    assert "seed:1" in spscore.eval("out.parquet").signature
