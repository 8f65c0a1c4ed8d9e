"""What the report says of a threshold."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.reporting import page

pytestmark = pytest.mark.usefixtures("plots")

RISK, COVERAGE, COST = {"target_risk": 0.05}, {"target_coverage": 0.8}, {"cost_wrong": 10, "cost_review": 1}
TIERS = [
    {"value": value, "status": "met" if threshold else "not met", "rows": 100, "threshold": threshold}
    for value, threshold in {"a": 0.5, "b": 0.5, "c": None}.items()
]
PER_TIER = RISK | {"threshold": None, "per": "tier", "per_group": TIERS}


def table(right, wrong, reviewed_right=0, reviewed_wrong=0, **columns):
    """The first two counts are of the rows that a threshold of 0.5 answers."""
    counts = [right, wrong, reviewed_right, reviewed_wrong]
    confidence, correct = np.repeat([0.9, 0.8, 0.3, 0.2], counts), np.repeat([True, False, True, False], counts)
    return pd.DataFrame({"confidence": confidence, "correct": correct, **columns})


def joined(*frames):
    return pd.concat(frames, ignore_index=True)


def rule_file(rule):
    """Write what `calibrate --json` prints. The threshold is 0.5 unless `rule` says otherwise."""
    chosen = {"met": True, "method": "confidence", "threshold": 0.5}
    point = chosen | {"guaranteed": True, "rows": 300, "groups": 300, "design_effect": 1, "coverage": 0.8, "risk": 0}
    printed = chosen | {"labelled": 300, "mistakes": 30, "target_risk": None, "target_coverage": None, "delta": 0.05}
    Path("rule.json").write_text(json.dumps(printed | {"thresholds": [point]} | rule))
    return "rule.json"


def reported(rule, by=None, **sets):
    for name, frame in sets.items():
        frame.to_csv(f"{name}.csv", index=False)
    return spscore.report([f"{name}.csv" for name in sets], threshold=rule_file(rule), by=by)


def verdict(written):
    """Return what the opening table says of the first set."""
    return page.table(written, "set", "rows")[0]["verdict"]


@pytest.mark.parametrize(
    ("rule", "counts", "outcome", "reason"),
    [
        # The 95% Wilson intervals of these risks end at 3.1%, 5.4%, 7.6%, 10.2% and 27.8%. The fourth starts at 6.7%.
        (RISK, (980, 20), "holds", "below 5% beyond noise"),
        (RISK, (960, 40), "holds", "its interval reaches above"),
        (RISK, (940, 60), "in doubt", "above 5%, but within noise"),
        (RISK, (917, 83), "broken", "above 5% beyond noise"),
        (RISK, (10, 0), "in doubt", "too few"),
        (RISK, (0, 0, 5, 5), "not tested", "No labelled row is answered"),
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
    written = reported(rule, test=table(*counts))
    assert f"{outcome} on test" in written.verdict[0]
    assert reason in verdict(written)


def test_the_headline_leads_with_the_set_that_breaks_the_target():
    written = reported(RISK, test=table(297, 3), week=table(9, 1).drop(columns="correct"), news=table(82, 18, 50, 50))
    assert written.verdict[0] == (
        "The 5% risk target is broken on news. It holds on test. It cannot be checked on week without labels."
    )
    *_, target, rule, _, _, news = written.decision
    assert all(part in target for part in ("Target", "at most 5%"))
    assert "confidence is at least 0.5" in rule
    assert all(part in news for part in ("news", "50.0% of 200 rows", "18.00%"))


def test_without_a_target_the_headline_gives_the_highest_risk_and_each_sets_own_threshold_is_named():
    spscore.eval(table(9, 1, 10), threshold=0.5, out="a.parquet")
    spscore.eval(table(3, 1, 1), threshold=0.25, out="b.parquet")
    written = spscore.report(["a.parquet", "b.parquet"])
    assert all(part in written.verdict[0] for part in ("100.0% of b", "20.00%", "highest"))
    rules = [line for line in written.decision if line.startswith("Threshold")]
    assert [("0.5," in line, line[-8:]) for line in rules] == [(True, "(for a)."), (False, "(for b).")]


def test_one_group_breaks_a_target_that_holds_overall_and_each_groups_threshold_is_marked(plots):
    frame = joined(table(495, 5, 125, tier="a"), table(40, 10, 25, 25, tier="b"), table(5, 5, tier="c"))
    written = reported(PER_TIER, test=frame)
    assert page.table(written, "set", "rows")[0]["risk"].startswith(f"{15 / 550:.2%}")
    assert "broken on test" in written.verdict[0]
    assert "where tier is b." in verdict(written)
    a, b, c = page.table(written, "tier")
    assert (a[""], b[""], c["threshold"]) == ("", "above the target", "review")
    lines = plots["Thresholds for each tier: test"].axes[0].lines
    assert [line.get_xydata().tolist() for line in lines if line.get_marker() == "o"] == [[[0.8, 0.01]], [[0.5, 0.2]]]


def test_a_slice_above_a_target_that_holds_overall_is_named_in_the_opening():
    written = reported(RISK, "tier", test=joined(table(945, 5, tier="a"), table(40, 10, tier="b")))
    assert "holds on test" in written.verdict[0]
    assert all("where tier is b (20.0%)" in text for text in (written.decision[-1], verdict(written)))


@pytest.mark.parametrize(("mistakes", "is_broken"), [(1, False), (2, False), (3, True)])
def test_among_many_slices_a_mistake_or_two_do_not_break_the_target(mistakes, is_broken):
    """At 5% risk, three mistakes in three rows are the first to be rarer than 2.5% split over 41 slices."""
    frame = joined(table(0, mistakes, queue="rare"), *(table(30, 0, queue=f"q{n}") for n in range(40)))
    slices = spscore.eval(frame, threshold=rule_file(RISK), by="queue").slices
    assert [one.value for one in slices if one.target_broken] == ["rare"] * is_broken


def test_a_small_slice_that_breaks_the_target_is_shown_among_more_values_than_eval_takes():
    large = table(30 * 20, 0, shop=[f"large {n % 30}" for n in range(600)])
    frame = joined(large, table(0, 10, shop="small"), table(1000, 0, shop=[f"tiny {n}" for n in range(1000)]))
    written = reported(RISK, "shop", test=frame)
    shops = page.table(written, "shop")
    assert (len(shops), shops[-1]["shop"]) == (26, "small")
    assert "1,005 smaller values" in page.text(written)


def test_answered_mistakes_come_before_more_confident_ones_that_went_to_review():
    frame = table(1, 3, 2, 1, tier=list("aaacaaa"), label=list("xxxxxxx"), prediction=list("xyyyxxz"))
    frame.loc[3, "confidence"] = 0.99
    written = reported(PER_TIER, test=frame)
    assert all(part in page.text(written) for part in ("4 mistakes", "2 of them (50.0%)", "2 to review", "2 right"))
    assert [tuple(row.values())[:3] for row in page.table(written, "confidence", "decision", "id")] == [
        *(("0.8", "answered", "1"), ("0.8", "answered", "2"), ("0.99", "review", "3"), ("0.2", "review", "6"))
    ]
    assert page.table(written, "label", "prediction") == [{"label": "x", "prediction": "y", "answered mistakes": "2"}]


def test_an_unlabelled_table_is_shown_beside_the_heldout_one():
    spread = np.linspace(0.01, 0.99, 200)
    dev = pd.DataFrame({"confidence": spread, "prediction": ["x", "y"] * 100, "correct": spread > 0.2})
    dev.to_csv("dev.csv", index=False)
    pd.DataFrame({"confidence": spread / 2, "prediction": ["x", "x", "x", "z"] * 50}).to_csv("week.csv", index=False)
    written = spscore.report("week.csv", heldout="dev.csv", figures="plots", figure_format="svg")
    assert written.verdict == ("Confidences have drifted on week.",)
    assert written.figures == ("plots/week-confidences.svg", "plots/week-predicted-labels.svg")
    assert [list(row.values()) for row in page.table(written, "prediction")] == [
        *(["y", "50.0%", "0.0%", "-50.0"], ["x", "50.0%", "75.0%", "+25.0"], ["z", "0.0%", "25.0%", "+25.0"])
    ]
    medians = [float(row["50th"]) for row in page.table(written, "percentile of confidence")]
    assert medians == pytest.approx([0.5, 0.25], abs=1e-5)

    dev.drop(columns="correct").to_csv("same.csv", index=False)
    assert "no drift from those of dev" in spscore.report(["dev.csv", "same.csv"]).decision[-1]
    assert "--heldout" in page.text(spscore.report("week.csv"))


def test_a_bundles_dumps_name_the_model_and_carry_the_heldout_profile(own_bundle, heldout_rows, rows):
    unlabelled = [{name: value for name, value in row.items() if name != "label"} for row in rows]
    dev = spscore.score([*heldout_rows[:300], *unlabelled[:20]])
    spscore.calibrate(dev, target_coverage=0.5)
    spscore.score(unlabelled, model=own_bundle.absolute(), store="minimal", out="week.parquet")
    written = spscore.report([dev, "week.parquet"], model=own_bundle)
    assert written.decision[0].startswith("Model: artifacts/model (fp32, ")
    assert written.decision[1].startswith("Target: ")
    assert "calibrated on these very rows" in written.decision[-2]
    assert "Confidences show no drift. The largest change in predictions" in written.decision[-1]
    text = page.text(written)
    assert "p_correct (from maxprob, and fitted on these rows)" in text
    for share in json.loads((own_bundle / "threshold.json").read_text())["profile"]["predictions"].values():
        assert f"{share:.1%}" in text.partition("change, in points")[2]
