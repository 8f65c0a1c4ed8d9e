"""Probabilities that mean what they say: `temperature`, `p_correct`, and their measures."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import spscore

ROWS = st.lists(st.tuples(st.integers(0, 10), st.booleans()), min_size=1, max_size=60)

pytestmark = pytest.mark.usefixtures("small_forests")


def measures(probability, correct):
    return spscore.eval({"confidence": probability, "correct": correct}).methods["confidence"]


def test_ece_is_the_mean_gap_over_fifteen_bins_of_equally_many_rows():
    generator = np.random.default_rng(0)
    probability, correct = np.sort(generator.random(300) ** 0.2), generator.random(300) < 0.8
    gaps = np.abs(probability.reshape(15, 20).mean(axis=1) - correct.reshape(15, 20).mean(axis=1))
    assert measures(probability, correct).ece == pytest.approx(gaps.mean())
    assert measures([1, 0.5, 0.2], [True, False, True]).brier == pytest.approx(0.89 / 3)


@given(ROWS)
def test_ece_does_not_depend_on_the_order_of_tied_rows(rows):
    probability, correct = np.array([row[0] / 10 for row in rows]), np.array([row[1] for row in rows])
    backwards = measures(probability[::-1], correct[::-1]).ece
    assert measures(probability, correct).ece == pytest.approx(backwards)


@given(st.lists(st.tuples(st.integers(-5, 5), st.booleans()), min_size=30, max_size=60))
def test_the_map_never_falls_and_never_claims_certainty(rows):
    heldout = [{"confidence": float(confidence), "correct": correct} for confidence, correct in rows]
    # Both sides must be on one scale.
    heldout += [{"confidence": -5.0, "correct": rows[0][1]}, {"confidence": 5.0, "correct": rows[1][1]}]
    probabilities = spscore.eval({"confidence": np.arange(-6, 6.5, 0.5)}, heldout=heldout).table["p_correct"].to_numpy()
    assert (np.diff(probabilities) >= 0).all()
    assert 0 < probabilities[0] <= probabilities[-1] < 1


def overconfident(seed, rows=6000):
    """Return the scores of a model whose logits are three times the true ones, and the true MaxProb."""
    generator = np.random.default_rng(seed)
    logits = 1.5 * generator.normal(size=(rows, 3))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    scores = {"id": [f"{seed}-{row}" for row in range(rows)], "logits": (3 * logits).tolist(), "label": labels}
    return pd.DataFrame(scores), special.softmax(logits, axis=1).max(axis=1)


def test_temperature_recovers_the_true_probabilities():
    (heldout, _), (test, truth) = overconfident(0), overconfident(1)
    result = spscore.eval(test, method="temperature", heldout=heldout)
    np.testing.assert_allclose(result.table["conf_temperature"], truth, atol=0.02)
    assert result.methods["temperature"].ece < 0.025 < 0.15 < result.methods["maxprob"].ece


def test_p_correct_for_a_table_is_fitted_on_the_heldout_table():
    (heldout, _), (test, _) = overconfident(0), overconfident(1)
    result = spscore.eval(test, heldout=heldout)
    assert result.p_correct.ece < 0.025
    assert result.p_correct.brier < result.accuracy * (1 - result.accuracy)


def test_only_probabilities_get_an_ece_and_a_brier_score(bundle, rows):
    methods = "mcd,temperature,calib_c,auto,margin,entropy,bald"
    result = spscore.score(rows, model=bundle, method=methods, samples=2)
    measured = {name for name, one in result.methods.items() if one.ece is not None and one.brier is not None}
    assert measured == {"maxprob", "mcd", "temperature", "calib_c", "auto"}


@pytest.mark.parametrize("method", ["maxprob", "entropy", "calib_c"])
def test_calibrate_stores_a_map_for_any_method_and_score_writes_p_correct(own_bundle, heldout_rows, rows, method):
    assert method in spscore.calibrate(heldout_rows, method=method).p_correct
    result = spscore.score(rows, method=method)
    frame = result.table.to_pandas().sort_values(f"conf_{method}")
    assert (result.p_correct.method, frame.p_correct.is_monotonic_increasing) == (method, True)
    points = json.loads((own_bundle / f"probabilities/{method}.json").read_text())
    assert (np.diff(points["confidences"]) > 0).all()
    assert frame.p_correct.mean() == pytest.approx(result.accuracy, abs=0.06)
    assert result.p_correct.brier == pytest.approx(((frame.p_correct - frame.correct) ** 2).mean())


def test_a_map_is_not_used_under_other_settings_than_it_was_fitted_with(own_bundle, heldout_rows, rows):
    spscore.calibrate(heldout_rows)
    assert spscore.score(rows, max_length=12).p_correct is None


def test_rows_that_the_map_was_fitted_on_are_counted(own_bundle, heldout_rows):
    spscore.calibrate(heldout_rows)
    assert spscore.score(heldout_rows[:50]).p_correct.fitted_on == 50


def test_an_input_column_named_p_correct_is_kept_beside_it(own_bundle, heldout_rows, rows):
    spscore.calibrate(heldout_rows)
    table = spscore.score([row | {"p_correct": "mine"} for row in rows[:5]], keep="p_correct").table
    assert table["input_p_correct"].to_pylist() == ["mine"] * 5
    assert all(0 < probability < 1 for probability in table["p_correct"].to_pylist())
