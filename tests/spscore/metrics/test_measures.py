import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spscore
from spscore.metrics import intervals
from spscore.metrics.measures import Judged, MeasureOptions, Measures

OPTIONS = MeasureOptions(at_risk=(0.1,), at_coverage=(0.7,))


def simulated(rows, seed=0, group_size=3):
    generator = np.random.default_rng(seed)
    groups = np.arange(rows) // group_size
    shared = generator.normal(size=groups[-1] + 1)[groups]
    skill = shared + generator.normal(size=rows)
    correct = skill + 1.5 * generator.normal(size=groups[-1] + 1)[groups] > -1.7
    tied = np.round(skill + generator.normal(size=rows))
    return Judged(correct, 1.0 - correct, groups, {"maxprob": skill, "tied": tied})


def test_analytic_and_bootstrap_standard_errors_agree_within_a_tenth():
    measures = Measures(simulated(20_000), OPTIONS)
    analytic, bootstrapped = measures.analytic(), measures.bootstrapped()
    assert analytic.keys() == bootstrapped.keys()
    # On a handful of tied levels, coverage moves in jumps, and has no standard error to speak of.
    for key in analytic.keys() - {("tied", "coverage", 0.1)}:
        assert analytic[key].se == pytest.approx(bootstrapped[key].se, rel=0.1), key


def test_intervals_are_bootstrapped_up_to_20000_rows_and_analytic_above():
    assert Measures(simulated(20_000), OPTIONS).interval_method == "bootstrap"
    assert Measures(simulated(20_001), OPTIONS).interval_method == "analytic"


@pytest.mark.parametrize("key", [("maxprob", "auc", 0), ("tied", "difference", 0)])
def test_an_interval_holds_the_true_value_about_95_times_in_100(key):
    truth = Measures(simulated(600_000, seed=10**6), OPTIONS).values[key]
    intervals = [Measures(simulated(3000, seed), OPTIONS).analytic()[key].interval for seed in range(300)]
    assert 0.91 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


def test_copies_within_a_group_do_not_narrow_an_interval():
    once = simulated(1500, group_size=1)
    copies = Judged(
        *(np.repeat(a, 4) for a in (once.correct, once.loss, once.groups)),
        {"maxprob": np.repeat(once.confidences["maxprob"], 4)},
    )
    errors = [Measures(rows, OPTIONS).spreads()["maxprob", "auc", 0].se for rows in (once, copies)]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)


def test_a_difference_is_paired_so_that_a_copy_of_maxprob_has_no_noise():
    rows = simulated(300)
    same = Judged(rows.correct, rows.loss, rows.groups, dict.fromkeys(["maxprob", "copy"], rows.confidences["tied"]))
    assert Measures(same, OPTIONS).spreads()["copy", "difference", 0].interval == (0, 0)


def test_intervals_do_not_depend_on_row_order():
    rows, order = simulated(300), np.random.default_rng(1).permutation(300)
    confidences = {name: values[order] for name, values in rows.confidences.items()}
    shuffled = Judged(rows.correct[order], rows.loss[order], rows.groups[order], confidences)
    assert Measures(shuffled, OPTIONS).spreads() == Measures(rows, OPTIONS).spreads()


def test_one_group_has_no_interval():
    assert Measures(simulated(3), OPTIONS).spreads() == {}


def intervals_of(result):
    method = result.methods["confidence"]
    return result.accuracy_interval, method.auc_interval, method.auroc_interval, method.risk_at_coverage[0].interval


def table(correct, **columns):
    return pd.DataFrame({"confidence": np.linspace(1, 0.5, len(correct)), "correct": correct, **columns})


def test_intervals_with_enough_mistakes_and_groups_are_the_first_releases():
    generator = np.random.default_rng(0)
    confidence = generator.random(600)
    correct = generator.random(600) < 0.7 + 0.28 * confidence
    result = spscore.eval(table(correct, confidence=confidence, group=np.arange(600) // 3))
    assert np.ravel(intervals_of(result)) == pytest.approx(
        [0.8233, 0.88, 4.7902, 8.7696, 0.6787, 0.7711, 0.0333, 0.0833], abs=1e-4
    )


@pytest.mark.parametrize("rows", [15, 25_000])
def test_rows_that_are_all_right_or_all_wrong_get_wilsons_interval(rows):
    least = stats.binomtest(rows, rows).proportion_ci(method="wilson").low
    accuracy, auc, _, risk = intervals_of(spscore.eval(table([True] * rows)))
    assert (*accuracy, *auc) == pytest.approx((least, 1, 0, 100 * (1 - least)))
    assert risk == pytest.approx((0, stats.binomtest(0, -(-rows // 2)).proportion_ci(method="wilson").high))
    assert spscore.eval(table([False] * rows)).accuracy_interval == pytest.approx((0, 1 - least))


def test_a_flawless_ranking_of_few_rows_is_not_proved_flawless():
    _, _, auroc, risk = intervals_of(spscore.eval(table([True] * 30 + [False] * 10)))
    assert (auroc[0] < 0.95, risk[1] > 0.1) == (True, True)


def test_three_groups_cannot_show_that_a_method_is_better():
    correct, rising = np.arange(300) % 2 == 0, np.linspace(0, 1, 300)
    rows = pd.DataFrame({"conf_maxprob": rising, "conf_b": correct + rising, "correct": correct})
    verdicts = [spscore.eval(rows.assign(group=np.arange(300) % n)).methods["b"].vs_maxprob.verdict for n in (3, 30)]
    assert verdicts == ["within noise", "better"]


@pytest.mark.parametrize(("groups", "size", "error"), [(15, 1, 0.1), (30, 1, 0.08), (100, 1, 0.02), (5, 20, 0.2)])
def test_small_sets_intervals_hold_the_true_accuracy_nine_times_in_ten(groups, size, error, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 100)
    generator, held = np.random.default_rng(0), 0
    for _ in range(200):
        correct = np.repeat(generator.random(groups) > error, size)
        rows = Judged(correct, 1.0 - correct, np.arange(groups * size) // size, {})
        low, high = Measures(rows, OPTIONS).spreads()["", "accuracy", 0].interval
        held += low <= 1 - error <= high
    assert held >= 180
