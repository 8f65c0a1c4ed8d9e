import numpy as np
import pytest

from spscore.studies import figures as study
from spscore.studies.figures import Ranked, RankedSet, study_figures


def ranked_set(generator, noises, rows=400, name="set"):
    """`noises` is by method and then seed: how far a confidence strays from the chance of being right."""
    chance = generator.uniform(0.4, 1, rows)
    correct = generator.random(rows) < chance
    ranked = [
        [Ranked(chance + noise * generator.normal(size=rows), 1.0 - correct, correct) for noise in by_seed]
        for by_seed in noises
    ]
    return RankedSet(name, "OOD", np.arange(rows), ranked)


def means(*sets):
    costs = dict.fromkeys(map(str, range(len(sets[0].ranked))), "")
    return [figure for figure in study_figures("m", "all", costs, sets) if figure.set is None]


def test_equally_good_methods_are_marked_about_one_time_in_twenty(monkeypatch):
    monkeypatch.setattr(study, "BOOTSTRAP_ROWS", 0)
    generator = np.random.default_rng(0)
    marks = [
        means(*(ranked_set(generator, [[0.2], [0.2]], name=name) for name in "ab"))[1].beyond_noise for _ in range(400)
    ]
    assert 0.02 < np.mean(marks) < 0.08


def test_a_clearly_worse_method_survives_holm_and_the_same_method_gets_no_mark():
    one = ranked_set(np.random.default_rng(0), [[0], [5], [0]], rows=1500)
    _, worse, same = means(one)
    assert (worse.beyond_noise, worse.survives_holm, worse.difference > 0) == (True, True, True)
    assert (same.beyond_noise, same.difference, same.p_value) == (False, 0, 1)


def test_a_loss_on_only_one_seed_of_three_is_within_noise_however_many_rows_show_it():
    _, other = means(ranked_set(np.random.default_rng(0), [[0, 0, 0], [0, 0, 5]], rows=30_000))
    assert other.difference > 2
    assert other.seed_sd == pytest.approx(other.difference * 3**0.5)
    assert not other.beyond_noise


def test_analytic_intervals_are_as_wide_as_bootstrapped_ones(monkeypatch):
    one = ranked_set(np.random.default_rng(0), [[0], [0.3]], rows=2000)
    bootstrapped = means(one)[1]
    monkeypatch.setattr(study, "BOOTSTRAP_ROWS", 0)
    analytic = means(one)[1]
    for name in ("auc_interval", "difference_interval"):
        assert np.ptp(getattr(analytic, name)) == pytest.approx(np.ptp(getattr(bootstrapped, name)), rel=0.15)
