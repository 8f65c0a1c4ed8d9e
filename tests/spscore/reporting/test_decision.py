"""What the report says of a threshold. Most tests stop before the plots, which take nearly all of a report's time."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from spscore.calibration.from_dumps import with_threshold
from spscore.data.options import ReadOptions
from spscore.metrics.decisions import Decisions
from spscore.metrics.measures import MeasureOptions
from spscore.reporting import decision_plots, verdict
from spscore.reporting.decision import standing_of
from spscore.reporting.mistakes import mistakes_of
from spscore.reporting.sets import reported_set
from spscore.scoring.dumps import open_dump
from spscore.store.threshold import Rule

RISK = Rule(method="confidence", threshold=0.5, target_risk=0.05)
PER_TIER = Rule(
    method="confidence", threshold=None, per="tier", group_thresholds={"a": 0.5, "b": 0.5, "c": None}, target_risk=0.05
)
COVERAGE = Rule(method="confidence", threshold=0.5, target_coverage=0.8)
COST = Rule(method="confidence", threshold=0.5, cost_wrong=10, cost_review=1)


def table(right, wrong, reviewed_right=0, reviewed_wrong=0, **columns):
    """The first two counts are of the rows that a threshold of 0.5 answers."""
    counts = [right, wrong, reviewed_right, reviewed_wrong]
    confidence, correct = np.repeat([0.9, 0.8, 0.3, 0.2], counts), np.repeat([True, False, True, False], counts)
    return pd.DataFrame({"confidence": confidence, "correct": correct, **columns})


def joined(*frames):
    return pd.concat(frames, ignore_index=True)


def decided(frame, rule):
    return with_threshold(open_dump(frame, ReadOptions()), rule, ())


def reported(name, dump, by=(), references=()):
    return reported_set(name, "", dump, MeasureOptions("mean", "error", (), ()), by, references)


@pytest.mark.parametrize(
    ("rule", "counts", "outcome", "reason"),
    [
        # The 95% Wilson intervals of these risks end at 3.1%, 5.4%, 7.6%, 10.2% and 27.8%. The fourth starts at 6.7%.
        (RISK, (980, 20), "holds", "below 5% beyond noise"),
        (RISK, (960, 40), "holds", "its interval reaches above"),
        (RISK, (940, 60), "in doubt", "above 5%, but within noise"),
        (RISK, (917, 83), "broken", "above 5% beyond noise"),
        (RISK, (10, 0), "in doubt", "too few"),
        (RISK, (0, 0, 5, 5), "unused", "No labelled row is answered"),
        (COVERAGE, (70, 10, 10, 10), "holds", "at least 80%"),
        (COVERAGE, (70, 5, 15, 10), "in doubt", "within noise"),
        (COVERAGE, (50, 5, 35, 10), "broken", "below 80% beyond noise"),
        (COST, (78, 2, 10, 10), "holds", "costs 0.4, against 1.2 for answering all and 1 for reviewing all"),
        (COST, (71, 9, 10, 10), "in doubt", "costs 1.1,"),
        (COST, (50, 30, 10, 10), "broken", "costs 3.2,"),
        (COST, (50, 0, 50, 0), "broken", "costs 0.5, against 0 for"),
    ],
)
def test_a_set_is_judged_against_its_target_with_the_noise_in_mind(rule, counts, outcome, reason):
    standing = standing_of(decided(table(*counts), rule), None)
    assert standing.outcome == outcome
    assert reason in standing.reason


def test_the_headline_leads_with_the_set_that_breaks_the_target():
    frames = {"test": table(297, 3), "week": table(9, 1).drop(columns="correct"), "news": table(82, 18, 50, 50)}
    sets = [reported(name, decided(frame, RISK)) for name, frame in frames.items()]
    assert verdict.headline(sets) == (
        "The 5% risk target is broken on news. It holds on test. It cannot be checked on week without labels."
    )
    *_, target, rule, _, _, news = verdict.decisions(sets)
    assert target == "Target: at most 5% of the answered rows are wrong."
    assert "confidence is at least 0.5" in rule
    assert news.startswith("news: 50.0% of 200 rows are answered, at a risk of 18.00%")


def test_without_a_target_the_headline_gives_the_highest_risk_and_each_sets_own_threshold_is_named():
    sets = [reported("a", decided(table(9, 1, 10), 0.5)), reported("b", decided(table(3, 1, 1), 0.25))]
    assert verdict.headline(sets) == "The threshold answers 100.0% of b, at a risk of 20.00%, the highest of any set."
    rules = [text for subject, text in verdict.setup(sets) if subject == "Threshold"]
    assert [("0.5," in text, text[-7:]) for text in rules] == [(True, "(for a)"), (False, "(for b)")]


def test_one_group_breaks_a_target_that_holds_overall_and_each_groups_threshold_is_marked():
    frame = joined(table(495, 5, 125, tier="a"), table(40, 10, 25, 25, tier="b"), table(5, 5, tier="c"))
    one = reported("test", decided(frame, PER_TIER))
    assert one.result.answered.risk < 0.05
    assert (one.standing.outcome, one.standing.reason[-16:]) == ("broken", "where tier is b.")
    _, a, b, c = one.slices[0].table(one.result)
    assert (a[-1], b[-1], c[3]) == ("", "above the target", "review")
    lines = decision_plots.group_curves(one).figure.axes[0].lines
    assert [line.get_xydata().tolist() for line in lines if line.get_marker() == "o"] == [[[0.8, 0.01]], [[0.5, 0.2]]]


def test_a_slice_above_a_target_that_holds_overall_is_named_in_the_opening():
    one = reported("test", decided(joined(table(945, 5, tier="a"), table(40, 10, tier="b")), RISK), by=["tier"])
    assert one.standing.outcome == "holds"
    assert verdict.decisions([one])[-1].endswith("above the target beyond noise where tier is b (20.0%).")


@pytest.mark.parametrize(("mistakes", "is_broken"), [(1, False), (2, False), (3, True)])
def test_among_many_slices_a_mistake_or_two_do_not_break_the_target(mistakes, is_broken):
    """At 5% risk, three mistakes in three rows are the first to be rarer than 2.5% split over 41 slices."""
    frame = joined(table(0, mistakes, queue="rare"), *(table(30, 0, queue=f"q{n}") for n in range(40)))
    slices = Decisions(decided(frame, RISK), "error").slices("queue")
    assert [one.value for one in slices if one.target_broken] == ["rare"] * is_broken


def test_a_small_slice_that_breaks_the_target_is_shown_among_more_values_than_eval_takes():
    large = table(30 * 20, 0, shop=[f"large {n % 30}" for n in range(600)])
    frame = joined(large, table(0, 10, shop="small"), table(1000, 0, shop=[f"tiny {n}" for n in range(1000)]))
    (slices,) = reported("test", decided(frame, RISK), by=["shop"]).slices
    assert (len(slices.shown), slices.shown[-1].value, slices.left_out) == (26, "small", 1005)


def test_answered_mistakes_come_before_more_confident_ones_that_went_to_review():
    frame = table(1, 3, 2, 1, tier=list("aaacaaa"), label=list("xxxxxxx"), prediction=list("xyyyxxz"))
    frame.loc[3, "confidence"] = 0.99
    mistakes = mistakes_of(decided(frame, PER_TIER), "confidence")
    assert "4 mistakes. It answered 2 of them (50.0%), and sent 2 to review, along with 2 right" in mistakes.text
    assert [row[:3] for row in mistakes.worst[1:]] == [
        *(("0.8", "answered", "1"), ("0.8", "answered", "2"), ("0.99", "review", "3"), ("0.2", "review", "6"))
    ]
    assert mistakes.confusions[1:] == [["x", "y", "2"]]


def test_an_unlabelled_table_is_shown_beside_the_heldout_one():
    spread = np.linspace(0.01, 0.99, 200)
    dev = pd.DataFrame({"confidence": spread, "prediction": ["x", "y"] * 100, "correct": spread > 0.2})
    dev.to_csv("dev.csv", index=False)
    pd.DataFrame({"confidence": spread / 2, "prediction": ["x", "x", "x", "z"] * 50}).to_csv("week.csv", index=False)
    written = spscore.report("week.csv", heldout="dev.csv", figures="plots", figure_format="svg")
    assert written.verdict == ("Confidences have drifted on week.",)
    assert written.figures == ("plots/week-confidences.svg", "plots/week-predicted-labels.svg")
    assert "-50.0" in Path(written.out).read_text(encoding="utf-8")

    week, references = open_dump("week.csv", ReadOptions()), [("dev", open_dump(dev, ReadOptions()))]
    shift = reported("week", week, references=references).shift
    assert shift.label_table()[1:] == [
        *(["y", "50.0%", "0.0%", "-50.0"], ["x", "50.0%", "75.0%", "+25.0"], ["z", "0.0%", "25.0%", "+25.0"])
    ]
    assert [float(row[3]) for row in shift.confidence_table()[1:]] == pytest.approx([0.5, 0.25], abs=1e-5)
    assert (
        reported("same", open_dump(dev.drop(columns="correct"), ReadOptions()), (), references).shift.drifted is False
    )
    assert reported("week", week).shift.text == "There are no held-out rows to compare it with."


def test_a_bundles_dumps_name_the_model_and_carry_the_heldout_profile(own_bundle, heldout_rows, rows):
    unlabelled = [{name: value for name, value in row.items() if name != "label"} for row in rows]
    dev = spscore.score([*heldout_rows[:300], *unlabelled[:20]])
    spscore.calibrate(dev, target_coverage=0.5)
    spscore.score(unlabelled, model=own_bundle.absolute(), store="minimal", out="week.parquet")
    written = spscore.report([dev, "week.parquet"], model=own_bundle)
    assert written.decision[0].startswith("Model: artifacts/model (fp32, ")
    assert written.decision[1].startswith("Target: ")
    assert written.decision[-2].endswith("calibrated on these very rows, which flatters it.")
    assert "Confidences show no drift. The largest change in predictions" in written.decision[-1]
    page = Path(written.out).read_text(encoding="utf-8")
    assert "p_correct (from maxprob, and fitted on these rows)" in page
    for share in json.loads((own_bundle / "threshold.json").read_text())["profile"]["predictions"].values():
        assert f"{share:.1%}" in page.partition("change, in points")[2]
