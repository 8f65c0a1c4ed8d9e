"""The review sheet that comes back, and the figures that need no labels."""

import json
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import binomtest

import spscore
from tests.spscore.labelling.people import fill, is_wrong, labelled, pool, read, save

DEV, DEV_TRUTH = pool(seed=9)
DEV = DEV.assign(label=DEV.id.map(DEV_TRUTH))
GOOD, BAD = pool(600, seed=1), pool(600, seed=2, mistakes=40)


@pytest.fixture(scope="module")
def rule():
    return spscore.calibrate(DEV, target_risk=0.04)


def week(rule, table, name="week", **options):
    spscore.eval(table, threshold=rule, heldout=DEV, out=f"{name}.parquet")
    spscore.eval(f"{name}.parquet", sort="confidence", out=f"{name}.xlsx", **options)
    return f"{name}.parquet"


def with_copies(rows):
    return [row | {"label": row["label"] or row["prediction"]} for row in rows]


@pytest.mark.parametrize(("pool", "status", "held"), [(GOOD, 0, None), (BAD, 1, False)])
def test_only_the_audited_rows_measure_the_risk(cli, rule, pool, status, held):
    table, truth = pool
    dump = week(rule, table, audit=80)
    rows = labelled("week.xlsx", truth)
    audited = [row for row in rows if row["decision"] == "audit"]
    assert len(audited) == 80
    assert all(row["confidence"] >= rule.threshold for row in audited)
    mistakes = sum(row["label"] != row["prediction"] for row in audited)
    filtered = [row for row in rows if row["decision"] != "answered"]
    for sheet in (with_copies(rows), filtered, audited):
        run = cli("check", dump, "--gold", save("back.xlsx", sheet), "--json")
        (target,) = json.loads(run.out)["targets"]
        assert (run.status, target["held"], target["audited"], target["risk"]) == (status, held, 80, mistakes / 80)
        assert target["interval"] == pytest.approx(binomtest(mistakes, 80).proportion_ci())


def test_an_audit_gives_the_accuracy_of_the_whole_week_also_for_a_table_and_in_a_later_dump(rule):
    table, truth = BAD
    spscore.eval(table, threshold=rule, audit=100, out="week.xlsx")
    fill("week.xlsx", truth)
    result = spscore.eval(table, gold="week.xlsx", out="labelled.parquet")
    assert result.accuracy_interval[0] < 1 - is_wrong(table, truth).mean() < result.accuracy_interval[1]
    assert result.labelled == (table.confidence < rule.threshold).sum() + 100
    assert spscore.eval("labelled.parquet").accuracy == result.accuracy
    assert not spscore.check(table, threshold=rule, gold="week.xlsx")


def test_blank_audited_rows_widen_the_interval_and_cannot_give_a_pass(rule):
    table, truth = BAD
    dump = week(rule, table, audit=80)
    rows = labelled("week.xlsx", truth)
    skipping = [row | {"label": None} if row["label"] != row["prediction"] else row for row in rows]
    verdict = spscore.check(dump, gold=save("back.xlsx", skipping))
    (target,) = verdict.targets
    assert (verdict.outcome, target.risk, target.audited + target.left_blank) == ("inconclusive", 0, 80)
    assert target.interval[1] > target.left_blank / 80


def test_without_an_audit_no_labels_of_a_review_sheet_pass_for_the_whole(cli, rule):
    table, truth = GOOD
    dump = week(rule, table)
    rows = labelled("week.xlsx", truth)
    plain = [{name: cell for name, cell in row.items() if name != "spscore_draw"} for row in rows]
    for sheet in (rows, with_copies(rows), plain):
        result = spscore.eval(dump, gold=save("back.xlsx", sheet))
        assert (result.accuracy, result.answered.risk, result.methods["confidence"].auc) == (None, None, None)
        assert spscore.check(dump, gold="back.xlsx").outcome == "inconclusive"
        with pytest.raises(spscore.InputError, match="--audit"):
            spscore.calibrate(table, gold="back.xlsx", target_risk=0.04)
    assert cli("calibrate", save("back.xlsx", with_copies(rows)), "--target-risk", 0.04).refused("--gold back.xlsx")
    save("back.xlsx", with_copies(plain))
    assert cli("calibrate", "back.xlsx", "--target-risk", 0.04).refused("copied", "--audit")
    assert cli("eval", dump, "--gold", "back.xlsx").refused("copied", "--audit")


def test_labels_on_random_rows_count_and_those_on_doubtful_rows_do_not():
    random, doubtful = DEV.index % 5 == 0, DEV.confidence < 0.5
    accuracy = (DEV.label == DEV.prediction)[random].mean()
    assert spscore.eval(DEV.assign(label=DEV.label.where(random))).accuracy == pytest.approx(accuracy)
    assert spscore.eval(DEV.assign(label=DEV.label.where(doubtful))).accuracy is None


def test_an_audit_needs_a_sheet_and_a_threshold(cli):
    GOOD[0].to_csv("week.csv", index=False)
    assert cli("eval", "week.csv", "--audit", 5, "--threshold", 0.5, "--out", "x.csv").refused("--audit", ".xlsx")
    assert cli("eval", "week.csv", "--audit", 5, "--out", "x.xlsx").refused("--audit", "threshold")


def test_a_users_own_label_column_keeps_its_name_and_is_not_taken_for_the_reviewers(rule):
    table, truth = GOOD
    table = table.assign(label="urgent")
    spscore.eval(table, columns={"label": ""}, threshold=rule, audit=50, out="week.xlsx")
    assert read("week.xlsx")[0]["label"] == "urgent"
    save("week.xlsx", labelled("week.xlsx", truth, "spscore_label"))
    assert spscore.eval(table, columns={"label": ""}, gold="week.xlsx").accuracy > 0.8


def test_a_report_gives_each_weeks_expected_and_audited_risk_in_order(rule):
    weeks = [
        week(rule, BAD[0], "b", audit=80),
        week(rule, pool(300, seed=3)[0], "c"),
        week(rule, GOOD[0], "a", audit=80),
    ]
    gold = [fill("a.xlsx", GOOD[1]), fill("b.xlsx", BAD[1])]
    report = spscore.report(weeks, gold=gold, figures="plots", figure_format="svg")
    assert [(one.set, one.audited) for one in report.sets] == [("b", 80), ("c", None), ("a", 80)]
    assert report.sets[0].risk > 0.2 > report.sets[2].risk
    for path, figures in zip(weeks, report.sets, strict=True):
        rows, result = pd.read_parquet(path), spscore.eval(path)
        expected = [1 - rows.p_correct[~rows.abstain].mean(), rows.p_correct.mean()]
        assert [figures.expected_risk, figures.expected_accuracy] == pytest.approx(expected)
        assert [result.answered.expected_risk, result.expected_accuracy] == pytest.approx(expected)
    plot = Path("plots/set-by-set.svg").read_text(encoding="utf-8")
    assert all(words in plot for words in ("coverage", "expected risk", "audited risk"))


def test_copied_labels_are_refused_in_every_form_and_a_persons_own_count(cli, rule):
    table, truth = BAD
    dump = week(rule, table, audit=80)
    rows = [row | {"label": row["prediction"]} for row in read("week.xlsx")]
    assert cli("eval", dump, "--gold", save("all.xlsx", rows)).refused("copied")
    plain = [{name: cell for name, cell in row.items() if name != "spscore_draw"} for row in rows]
    corrected = [row | {"label": truth[row["id"]]} if number % 9 == 0 else row for number, row in enumerate(plain)]
    assert cli("calibrate", save("some.xlsx", corrected), "--target-risk", 0.2).refused("copied", "decision")
    own = [
        {name: cell for name, cell in row.items() if name != "decision"} | {"label": truth[row["id"]]} for row in plain
    ]
    assert spscore.eval(save("own.xlsx", own)).accuracy == pytest.approx(1 - is_wrong(table, truth).mean())


def test_skipped_audited_rows_cannot_give_a_pass_under_max_risk():
    table, truth = BAD
    spscore.eval(table, threshold=0.5, audit=80, out="week.xlsx")
    rows = [row | {"label": None} if row["label"] != row["prediction"] else row for row in labelled("week.xlsx", truth)]
    audited = [row for row in rows if row["decision"] == "audit"]
    assert spscore.check(table, threshold=0.5, gold=save("back.xlsx", audited), max_risk=0.05).outcome == "inconclusive"


def test_an_audit_of_a_pool_draws_other_rows_than_its_sample(rule):
    sampled = set(spscore.sample(DEV.drop(columns="label"), budget=200, out="sample.xlsx").ids)
    spscore.eval(DEV.drop(columns="label"), threshold=rule, audit=100, out="audit.xlsx")
    assert sum(row["id"] in sampled for row in read("audit.xlsx") if row["decision"] == "audit") < 25
