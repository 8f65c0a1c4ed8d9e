"""The guarantee, by seeded simulation. 67 in 1,000 is the 99th percentile of a 5% chance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import spscore
from spscore.metrics.drift import measure_drift, profile_of
from spscore.metrics.operating_point import Target, operating_point
from spscore.metrics.thresholds import Candidates, risk_bound
from spscore.render.result import dump_of
from tests.simulation import RISK_CURVES, heldout_draw, true_risks


def true_coverages(curve, rows, risk=0.05):
    """Of the threshold chosen on each of 1,000 held-out sets; 0 where there was none."""
    generator = np.random.default_rng(0)
    cuts = (Candidates(*heldout_draw(curve, rows, generator)).guaranteed(risk, 0.05) for _ in range(1000))
    return np.array([1 - cut.threshold if cut else 0 for cut in cuts])


@pytest.mark.parametrize("rows", [500, 3000, 10_000])
@pytest.mark.parametrize("curve", RISK_CURVES)
def test_the_true_risk_passes_the_target_at_most_67_times_in_1000(curve, rows):
    coverages = true_coverages(curve, rows)
    violations = (np.interp(coverages[coverages > 0], *true_risks(curve)) > 0.05).sum()
    print(f"{violations} violations")
    assert violations <= 67


def test_the_empirical_threshold_would_fail_that_test():
    generator = np.random.default_rng(0)
    cuts = [Candidates(*heldout_draw("rising", 3000, generator)).empirical(0.05) for _ in range(200)]
    assert (np.interp([1 - cut.threshold for cut in cuts], *true_risks("rising")) > 0.05).mean() > 0.3


@pytest.mark.parametrize("curve", ["rising", "confident errors"])
def test_on_10000_rows_mean_coverage_is_within_5_points_of_the_best(curve):
    grid, risks = true_risks(curve)
    mean, best = true_coverages(curve, 10_000).mean(), grid[risks <= 0.05].max()
    print(f"coverage {mean:.3f}, best {best:.3f}")
    assert best - 0.05 <= mean <= best


@pytest.mark.parametrize(("rows", "qualifies"), [(148, False), (149, True)])
def test_without_a_mistake_2_percent_takes_149_rows(rows, qualifies):
    assert (0.98**rows <= 0.05) == qualifies
    assert bool(Candidates(np.arange(float(rows)), np.zeros(rows, bool)).guaranteed(0.02, 0.05)) == qualifies


scored = st.lists(
    st.tuples(st.sampled_from([0.5, 1.0, 1 - 2**-53]) | st.floats(-9, 9), st.booleans()), min_size=1, max_size=40
)


@given(scored, st.integers(1, 40), st.floats(0.05, 0.95))
def test_a_threshold_answers_exactly_the_rows_that_it_was_judged_on(rows, wanted, risk):
    confidence, wrong = map(np.array, zip(*rows, strict=True))
    candidates = Candidates(confidence, wrong)
    assert candidates.answering(wanted).answered >= min(wanted, len(rows))
    for cut in filter(
        None, [candidates.answering(wanted), candidates.empirical(risk), candidates.guaranteed(risk, 0.3)]
    ):
        answered = confidence >= cut.threshold
        assert (cut.answered, cut.mistakes) == (answered.sum(), wrong[answered].sum())


def test_the_risk_bound_is_clopper_and_pearsons():
    expected = stats.binomtest(7, 200, alternative="less").proportion_ci(0.95).high
    assert risk_bound(7, 200, 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("digits", [1, 9])
def test_drift_is_seen_where_confidences_shift_and_seldom_where_they_do_not(digits):
    generator = np.random.default_rng(0)

    def drifted(shift):
        before, after = (generator.beta(a, 1, 1000).round(digits) for a in (6, 6 - shift))
        return measure_drift(profile_of(before, 1000), after, np.arange(1000)).drifted

    assert sum(drifted(0) for _ in range(300)) <= 2
    assert sum(drifted(2.5) for _ in range(100)) >= 95


def test_copies_of_rows_add_no_evidence():
    frame = pd.DataFrame({"id": range(100), "confidence": np.arange(100.0), "correct": True})
    done = spscore.calibrate(pd.concat([frame] * 8), target_risk=0.02)
    assert (done.met, done.thresholds[0].design_effect) == (False, 8)


def test_rows_that_err_together_pass_the_target_at_most_67_times_in_1000():
    generator, groups = np.random.default_rng(0), np.arange(3000) // 10
    template = dump_of(spscore.eval(pd.DataFrame({"confidence": 1, "correct": True, "group": groups})))

    def passes():
        luck = 0.7 * generator.normal(size=300)[groups] + 0.51**0.5 * generator.normal(size=3000)
        dump = template.with_column("correct", luck > stats.norm.ppf(0.0505))
        dump = dump.with_column("conf_confidence", generator.random(300)[groups] + generator.random(3000) / 10)
        return operating_point(dump, "confidence", Target(0.05, None, 0.05)).met

    violations = sum(passes() for _ in range(1000))
    print(f"{violations} violations")
    assert violations <= 67


@pytest.mark.parametrize(("groups", "alone"), [(5, 0), (60, 0), (100, 0.02)])
def test_few_groups_that_go_wrong_as_a_whole_pass_the_target_at_most_20_times_in_300(groups, alone):
    """Rows are also wrong `alone`, and the true risk is 5.5% at every coverage."""
    generator, group = np.random.default_rng(0), np.arange(20 * groups) // 20
    template = dump_of(spscore.eval(pd.DataFrame({"confidence": 1, "correct": True, "group": group})))
    passes = bounds_broken = 0
    for _ in range(300):
        wrong = (generator.random(groups) < (0.055 - alone) / (1 - alone))[group] | (
            generator.random(len(group)) < alone
        )
        dump = template.with_column("correct", ~wrong).with_column("conf_confidence", generator.random(len(group)))
        passes += operating_point(dump, "confidence", Target(0.05, None, 0.05)).met
        bounds_broken += operating_point(dump, "confidence", Target(None, 0.8, 0.05)).risk_bound < 0.05
    print(f"{passes} false guarantees, {bounds_broken} false bounds")
    assert max(passes, bounds_broken) <= 20


def test_two_groups_give_no_guarantee_and_the_advice_is_more_groups(cli):
    rows = pd.DataFrame({"group": np.arange(400) % 2, "confidence": np.linspace(0.5, 1, 400), "correct": 1})
    rows.to_csv("two.csv", index=False)
    run = cli("calibrate", "two.csv", "--target-risk", 0.02)
    assert (run.status, "these make 2 groups" in run.out) == (1, True)
    needed = spscore.calibrate(rows, target_risk=0.02).thresholds[0].rows_needed
    more = pd.DataFrame({"group": np.arange(needed) % (needed // 200), "confidence": np.arange(needed), "correct": 1})
    assert spscore.calibrate(more, target_risk=0.02).met


def test_one_large_group_does_not_count_as_many():
    group = np.maximum(np.arange(2000), 1700)
    rows = pd.DataFrame({"group": group, "confidence": np.random.default_rng(0).random(2000), "correct": 1})
    assert not spscore.calibrate(rows, target_risk=0.05).met


def test_too_few_rows_leave_drift_unknown_unless_it_is_plain():
    before = np.linspace(0.5, 1, 1000)
    assert measure_drift(profile_of(before, 1000), before[::100], np.arange(10)).drifted is None
    assert measure_drift(profile_of(before[::100], 10), before, np.arange(1000)).drifted is None
    assert measure_drift(profile_of(before, 1000), before[::100] - 1, np.arange(10)).drifted is True
    assert measure_drift(profile_of(before, 1000), before[::10], np.arange(100)).drifted is False


@pytest.mark.parametrize("curve", RISK_CURVES)
def test_the_quick_answer_on_whether_a_target_can_be_met_is_the_full_searchs(curve):
    generator, answers = np.random.default_rng(0), set()
    for rows in generator.integers(1, 2000, 40):
        candidates = Candidates(*heldout_draw(curve, rows, generator))
        for risk in (0.001, 0.02, 0.05, 0.3):
            answers.add(answer := candidates.can_guarantee(risk, 0.05))
            assert answer == (candidates.guaranteed(risk, 0.05) is not None)
    assert answers == {True, False}
