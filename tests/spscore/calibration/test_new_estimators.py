"""An estimator that is only added to the catalogue gets what it declares, and displaces no user's method."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.formulas import formula, run_formula
from spscore.estimators.protocol import DirectEstimator, FittedEstimator
from spscore.store import dump_stream

pytestmark = pytest.mark.usefixtures("own_bundle", "small_forests")


class Squared(FittedEstimator):
    """Stands for a later release's `temperature`."""

    name = "temperature"

    def fit(self, heldout):
        graph = "(double[rows] p) => (double[rows] confidence) { confidence = Pow(p, power) }"
        return formula(graph, power=np.array(2.0))

    def confidence(self, signals, calibrator):
        return run_formula(calibrator, p=signals.prediction_probability)


class Temperature:
    """The user's own, written before there was a built-in."""

    def fit(self, signals, correct):
        self.offset = 10

    def confidence(self, signals):
        return self.offset + signals.probabilities.max(axis=1)


class Brevity(DirectEstimator):
    name = "brevity"
    needs_texts = True

    def confidence(self, signals):
        return np.array([1 / len(texts[0]) for texts in signals.texts])


@pytest.fixture
def add_builtin(monkeypatch):
    return lambda estimator: monkeypatch.setitem(ESTIMATORS, estimator.name, estimator)


def made_by(result):
    column, maxprob = (result.table[name].to_numpy() for name in ("conf_temperature", "conf_maxprob"))
    return "user" if np.allclose(column, 10 + maxprob) else "builtin" if np.allclose(column, maxprob**2) else None


def test_a_users_method_wins_over_a_later_builtin_and_its_calibrator_and_threshold(add_builtin, data, heldout):
    add_builtin(Squared())
    spscore.calibrate(heldout, method="temperature", target_coverage=0.5)
    deployed = spscore.score(data, out="builtin.parquet")
    assert (made_by(deployed), deployed.answered.method) == ("builtin", "temperature")
    for result in (
        spscore.score(data, method=Temperature),
        spscore.score(data, method=["temperature", Temperature]),
        spscore.eval(deployed.out, method=Temperature),
    ):
        assert (made_by(result), result.methods["temperature"].fit, result.answered) == ("user", "cross-fitted", None)
        with pytest.raises(spscore.InputError, match="your own method"):
            spscore.eval(result, model="artifacts/model")


@pytest.mark.parametrize("scored_first", [True, False])
def test_a_users_column_in_a_dump_is_never_replaced_by_a_later_builtin(add_builtin, data, heldout, scored_first):
    if not scored_first:
        add_builtin(Squared())
    dump, dev = spscore.score(data, method=[Temperature, "calib_c"], heldout=heldout).out, spscore.score(heldout).out
    add_builtin(Squared())
    spscore.calibrate(dev, method="temperature")
    for options in ({}, {"method": "temperature"}, {"model": "artifacts/model"}, {"heldout": dev}):
        assert made_by(spscore.eval(dump, **options)) == "user"
    with pytest.raises(spscore.InputError, match=r"temperature.*--method"):
        spscore.eval(dump, method="mcd")


def test_a_later_builtins_own_column_is_fitted_again_like_any_other(add_builtin, data, heldout):
    add_builtin(Squared())
    dump = spscore.score(data, method="temperature").out
    refitted = spscore.eval(dump, heldout=spscore.score(heldout))
    assert spscore.eval(dump).methods["temperature"].fit == "cross-fitted"
    assert (made_by(refitted), refitted.methods["temperature"].fit) == ("builtin", "heldout")


def test_a_studys_own_method_wins_over_a_later_builtin(add_builtin, data, heldout):
    add_builtin(Squared())
    shutil.copy(__file__, "mine.py")
    Path("study.toml").write_text(
        'methods = ["mine.py:Temperature"]\nheldout = "heldout.jsonl"\n[[models]]\nmodel = "artifacts/model"\n'
        '[[sets]]\nfile = "test.jsonl"\nsetting = "IID"\n'
    )
    spscore.study("study.toml", out="out", method="temperature")
    assert made_by(spscore.eval("out/models/model/all/test.parquet")) == "user"


def test_a_users_class_may_take_the_name_of_any_builtin_but_maxprob(data, heldout):
    spscore.calibrate(heldout, method="margin", target_coverage=0.5)
    result = spscore.score(data, method=type("Mine", (Temperature,), {"name": "margin"}))
    for measured in (result, spscore.eval(result.out)):
        assert (measured.methods["margin"].fit, measured.answered) == ("cross-fitted", None)
    with pytest.raises(spscore.InputError, match="maxprob"):
        spscore.score(data, method=type("Mine", (Temperature,), {"name": "maxprob"}))


def test_an_estimator_that_needs_texts_gets_them_and_no_file_keeps_them(add_builtin, rows, data, journal_of):
    add_builtin(Brevity())
    journal = journal_of(data, method="brevity")
    assert (b"conf_brevity" in journal, b"texts" in journal) == (True, False)
    result, expected = spscore.score(rows, method="brevity"), [1 / len(row["premise"]) for row in rows]
    assert result.table["conf_brevity"].to_pylist() == expected
    assert set(result.table.column_names) == {*spscore.score(rows).table.column_names, "conf_brevity"}
    spscore.calibrate(rows, method="brevity", target_coverage=0.5)
    assert spscore.Predictor().predict(rows[0]).confidence == expected[0]
    with pytest.raises(spscore.InputError, match="spscore score FILE --method brevity"):
        spscore.eval(spscore.score(rows, method="maxprob"), method="brevity")


def test_each_row_is_estimated_once_even_with_a_threshold(add_builtin, data, heldout, monkeypatch):
    add_builtin(Squared())
    spscore.calibrate(heldout, method="temperature", target_coverage=0.5)
    sizes, confidence = [], Squared.confidence
    monkeypatch.setattr(Squared, "confidence", lambda *given: sizes.append(len(given[1].logits)) or confidence(*given))
    monkeypatch.setattr(dump_stream, "BLOCK_BYTES", 100)
    result = spscore.score(data, out="scores.csv")
    assert (made_by(result), result.answered.method, sum(sizes)) == ("builtin", "temperature", 300)
