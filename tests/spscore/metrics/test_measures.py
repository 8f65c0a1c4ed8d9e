import numpy as np
import pytest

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
