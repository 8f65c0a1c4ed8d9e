import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import spscore
from tests import tiny
from tests.spscore.tasks.test_extractive_qa import questions

pytestmark = pytest.mark.usefixtures("own_bundle", "small_forests")


@pytest.fixture
def files(rows, heldout_rows):
    """The label of a row that says "never" is neutral, which the model does not know and its states show."""

    def marked(own):
        never = {"label": "neutral"}
        return [row | never | {"hypothesis": "never " * 9} if n % 3 == 0 else row for n, row in enumerate(own)]

    return [tiny.write_jsonl(Path(f"{n}.jsonl"), marked(own)) for n, own in (("test", rows), ("dev", heldout_rows))]


def column(result, method="auto"):
    return result.table[f"conf_{method}"].to_numpy()


def test_auto_beats_maxprob_and_every_way_to_fit_it_gives_the_same_confidences(files, caplog):
    data, heldout = files
    direct = spscore.score(data, method="auto", heldout=heldout)
    assert re.search("auto.*regression.*probes", caplog.text)
    assert direct.methods["auto"].vs_maxprob.interval[1] < 0
    test, dev = spscore.score(files, store="hidden")
    np.testing.assert_allclose(column(spscore.eval(test.out, method="auto", heldout=dev.out)), column(direct))
    spscore.calibrate(dev.out, method="auto")
    np.testing.assert_allclose(column(spscore.eval(test.out, method="auto")), column(direct))
    stored = spscore.score(data, method="auto", batch_tokens=1)
    np.testing.assert_allclose(column(stored), column(direct), atol=1e-5)
    assert spscore.eval(stored.out, model="artifacts/model").methods == stored.methods


def test_a_deployed_auto_abstains_on_single_examples_as_on_files(files):
    data, heldout = files
    spscore.calibrate(heldout, method="auto", target_coverage=0.5)
    rows, predictor = tiny.pairs(8, seed=5), spscore.Predictor()
    assert [predictor.predict(row).confidence for row in rows] == pytest.approx(column(spscore.score(rows)), abs=1e-5)
    assert 0.3 < spscore.score(data).answered.coverage < 0.7


def test_a_calibrated_run_keeps_no_states_on_disk(files, journal_of):
    spscore.calibrate(files[1], method="auto,mahalanobis")
    journal = journal_of(files[0], method="mahalanobis,auto")
    assert b"conf_auto" in journal
    assert b"hidden" not in journal
    assert b"hidden" in journal_of(files[0], out="asked.parquet", store="hidden")
    assert list(spscore.score(files[0], method="mahalanobis,auto").methods) == ["maxprob", "mahalanobis", "auto"]


def test_a_dump_without_states_is_told_the_command_that_records_them(cli, files):
    spscore.calibrate(files[1], method="auto")
    dump = spscore.score(files[0], method="mcd", samples=2).out
    assert cli("eval", dump, "--method", "mahalanobis").refused("mahalanobis", "--store=hidden")
    run = cli("eval", dump, "--method", "auto")
    assert run.refused("auto", "--store=hidden")
    assert cli(*shlex.split(run.err.rpartition("spscore ")[2])).status == 0
    assert spscore.eval(dump, method="auto,bald").methods["auto"].fit == "bundle"


@pytest.mark.parametrize("with_states", [0, 1])
def test_where_either_dump_lacks_states_auto_says_so_and_goes_without(files, caplog, warned, with_states):
    test, dev = (spscore.score(file, store="hidden" * (n == with_states)) for n, file in enumerate(files))
    assert spscore.eval(test, method="auto", heldout=dev).methods["auto"].fit == "heldout"
    assert warned("auto", "--store hidden")
    assert "probes" not in caplog.text


def test_every_baseline_scores_questions(qa_bundle):
    methods = ["auto", "entropy", "margin", "pnorm", "mahalanobis", "mcd_variance", "bald"]
    result = spscore.score(questions(20), model=qa_bundle, method=methods, heldout=questions(60, 1), samples=3)
    # The model is sure only where the passage has its answer.
    assert [name for name in ("auto", "entropy", "margin") if result.methods[name].auroc < 0.9] == []
    assert all(((column(result, name) >= 0) & (column(result, name) <= 1)).all() for name in methods)


@pytest.mark.usefixtures("fp32_only")
def test_an_ensemble_takes_each_models_dump_and_only_eval_and_report_make_one(cli, data):
    other = spscore.export(tiny.checkpoint(Path("other"), seed=1), out="other-bundle")
    first, second = spscore.score(data, out="a.parquet"), spscore.score(data, model=other, out="b.parquet")
    ours, theirs = (np.exp(result.table["logits"].to_pylist()) for result in (first, second))
    mean = (ours / ours.sum(1, keepdims=True) + theirs / theirs.sum(1, keepdims=True)) / 2
    measured = spscore.eval(["a.parquet", "b.parquet"], method="ensemble")[0]
    np.testing.assert_allclose(column(measured, "ensemble"), mean[np.arange(len(mean)), ours.argmax(1)], atol=1e-6)
    assert cli("eval", "a.parquet", "--method", "ensemble").refused("a.parquet", "spscore eval A.parquet B.parquet")
    for command in ("score", "calibrate"):
        assert cli(command, data, "--method", "ensemble").refused("spscore eval A.parquet B.parquet")


def test_an_ensemble_warns_that_one_model_in_two_precisions_counts_twice(cli, data):
    spscore.score(data, out="a.parquet")
    spscore.score(data, precision="int8", out="b.parquet")
    run = cli("eval", "a.parquet", "b.parquet", "--method", "ensemble")
    assert run.status == 0
    assert run.warned("a.parquet", "ensemble", "fp32", "int8")


def scores(*firsts, **columns):
    rows = [{"id": n // 2, "probabilities": [p, 1 - p], "label": n % 2} for n, p in enumerate(firsts)]
    return [row | {name: own[n] for name, own in columns.items()} for n, row in enumerate(rows)]


def test_an_ensemble_of_tables_counts_each_model_once_pairs_repeated_ids_in_order_and_is_made_anew():
    a, b, c = (spscore.eval(scores(*firsts)) for firsts in ((0.9, 0.6, 0.7), (0.7, 0.8, 0.9), (0.8, 0.1, 0.2)))
    two = spscore.eval([a, b, b], method="ensemble")[0]
    assert (column(two, "ensemble"), two.methods["ensemble"].fit) == (pytest.approx([0.8, 0.7, 0.8]), "2-models")
    three = spscore.eval([two, b, c], method="ensemble")[0]
    assert column(three, "ensemble") == pytest.approx([0.8, 0.5, 0.6])
    assert "ensemble:3-models" in three.signature


@pytest.mark.parametrize("name", ["auto", "pnorm", "mahalanobis", "bald", "ensemble"])
def test_a_tables_own_column_stands_though_it_bears_a_methods_name(name):
    table = scores(0.9, 0.6, 0.7, 0.2, **{f"conf_{name}": [4, 3, 1, 2]})
    assert column(spscore.eval(table, method=[name, "calib_c"], heldout=table), name).tolist() == [4, 3, 1, 2]


def test_the_fallback_is_the_probability_of_a_tables_own_prediction():
    table = scores(0.9, 0.6, 0.7, 0.2, prediction=[1, 0, 1, 1])
    assert column(spscore.eval(table, method="auto", heldout=table)) == pytest.approx([0.1, 0.6, 0.3, 0.8])


def test_eval_warns_of_rows_that_the_bundles_calibrator_was_fitted_on(files, caplog, warned):
    spscore.calibrate(files[1], method="calib_c")
    dump = spscore.score(files[1], method="calib_c").out
    caplog.clear()
    spscore.eval(dump, model="artifacts/model")
    assert warned("calib_c", "900")
