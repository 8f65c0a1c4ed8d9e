import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from spscore.estimators.forest import apply_forest, fit_classifier, fit_regressor

SETTINGS = {"n_estimators": 200, "min_samples_leaf": 20, "random_state": 0}


@pytest.mark.parametrize("rows", [5, 63, 400])
def test_stored_forests_give_scikit_learns_own_predictions(rows):
    generator = np.random.default_rng(0)
    features, unseen = generator.normal(size=(rows, 4)), generator.normal(size=(100, 4))
    target = features[:, 0] + generator.normal(size=rows)
    correct = target > np.median(target)
    classifier = RandomForestClassifier(**SETTINGS).fit(features, correct)
    regressor = RandomForestRegressor(**SETTINGS).fit(features, target)
    assert apply_forest(fit_classifier(features, correct), unseen) == pytest.approx(
        classifier.predict_proba(unseen)[:, 1]
    )
    assert apply_forest(fit_regressor(features, target), unseen) == pytest.approx(regressor.predict(unseen))


@pytest.mark.parametrize("outcome", [True, False])
def test_a_forest_that_saw_one_outcome_predicts_it(outcome):
    features = np.arange(100.0)[:, None]
    assert apply_forest(fit_classifier(features, np.full(100, outcome)), features) == pytest.approx(float(outcome))


def test_a_forest_for_many_rows_is_no_larger_for_more_and_still_finds_who_is_right():
    generator = np.random.default_rng(0)
    features = generator.random((41_000, 3))
    chance = 0.5 + 0.5 * features[:, 0] * (features[:, 1] > 0.3)
    correct = generator.random(len(chance)) < chance
    smaller, larger = (fit_classifier(features[:rows], correct[:rows]) for rows in (12_000, 40_000))
    assert len(larger) < 1.3 * len(smaller)
    assert np.abs(apply_forest(larger, features[40_000:]) - chance[40_000:]).mean() < 0.04
