"""The gate on what a threshold does: lost coverage and drift. Also a dump in place of a stored baseline."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.released.replay import FIXTURES
from tests.simulation import two_models


@pytest.fixture
def scores():
    (confidence, loss), _, _ = two_models(np.random.default_rng(0), 1000)
    return pd.DataFrame({"id": [f"row-{n}" for n in range(1000)], "confidence": confidence, "correct": loss == 0})


def answering(frame, coverage):
    return frame.assign(abstain=frame.confidence.rank(ascending=False) > coverage * len(frame))


def saved(frame, name):
    frame.to_csv(name, index=False)
    return name


@pytest.mark.parametrize("baseline", ["old.csv", "base.json"])
def test_lost_coverage_is_reported_in_every_output_and_fails_even_without_strict(cli, scores, baseline):
    saved(answering(scores, 0.64), "old.csv")
    cli("check", shutil.copy("old.csv", "new.csv"), "--baseline", "base.json", "--update")
    command = ["check", saved(answering(scores, 0.49)[::-1], "new.csv"), "--baseline", baseline]
    run = cli(*command, "--junit", "j.xml", "--markdown", "m.md")
    assert (run.status, "64.0% → 49.0% (-15.0 [" in run.out) == (1, True)
    assert all("lost coverage" in text for text in (run.out, Path("j.xml").read_text(), Path("m.md").read_text()))
    lenient = cli(*command, "--no-strict", "--json", "--junit", "j.xml")
    (check,) = json.loads(lenient.out)["coverage"]
    assert (lenient.status, check["lost"], check["outcome"]) == (1, True, "failed")
    assert check["risk"] == pytest.approx(1 - scores.nlargest(490, "confidence").correct.mean())
    assert ElementTree.parse("j.xml").getroot().get("failures") == "1"
    assert cli(*command, "--strict", "--coverage-tolerance", 0.15).status == 0
    assert spscore.check(saved(answering(scores, 0.7), "new.csv"), baseline=baseline).coverage[0].passed


def test_a_fall_in_coverage_that_few_rows_cannot_confirm_is_inconclusive(scores):
    verdict = spscore.check(answering(scores[:50], 0.6), baseline=answering(scores[:50], 0.64))
    assert (verdict.passed, verdict.outcome, verdict.coverage[0].lost) == (False, "inconclusive", False)


def test_decisions_on_one_side_only_are_not_passed_over_in_silence(scores, caplog):
    assert [one.method for one in spscore.check(scores, baseline=answering(scores, 0.5)).unchecked] == ["coverage"]
    verdict = spscore.check(FIXTURES / "dump.parquet", baseline=FIXTURES / "baseline.json", method="maxprob")
    assert (verdict.comparisons[0].passed, verdict.coverage) == (True, ())
    assert "the baseline has no decisions" in caplog.text


def test_a_baseline_with_decisions_only_adds_them_and_their_share(scores):
    for name, frame in (("with.json", answering(scores, 0.64)), ("without.json", scores)):
        spscore.check(frame, baseline=name, update=True)
    decided, plain = (json.loads(Path(name).read_text()) for name in ("with.json", "without.json"))
    assert decided["sets"][0].pop("coverage") == 0.64
    assert decided["sets"][0].pop("answered")
    assert decided == plain


def test_a_dump_as_the_baseline_gives_what_its_stored_baseline_gives(bundle, rows):
    partly = [row | {"label": None} if n % 7 == 0 else row for n, row in enumerate(rows)]
    old = spscore.score(partly, model=bundle, out="test.parquet")
    spscore.check(old.out, baseline="base.json", update=True)
    new = spscore.score(partly[:9:-1], model=bundle, max_length=12)
    stored, *others = (spscore.check(new, baseline=one).comparisons[0] for one in ("base.json", old.out, old))
    assert (stored.lost_rows, stored.auc != stored.baseline_auc) == (8, True)
    for check in others:
        assert (check.rows, check.lost_rows, check.outcome) == (stored.rows, 8, stored.outcome)
        assert (check.auc, check.baseline_auc, check.se) == pytest.approx((stored.auc, stored.baseline_auc, stored.se))


def test_a_threshold_gives_tables_their_decisions_but_leaves_an_earlier_tables_own(cli, scores):
    threshold = scores.confidence.median()
    old, new = (
        saved(scores, "old.csv"),
        saved(scores.assign(confidence=scores.confidence - scores.confidence.std()), "new.csv"),
    )
    (check,) = spscore.check(new, baseline=old, threshold=threshold).coverage
    assert (check.lost, check.baseline_coverage) == (True, 0.5)
    assert check.coverage == (pd.read_csv(new).confidence >= threshold).mean()
    assert spscore.check(old, baseline=answering(scores, 0.3), threshold=threshold).coverage[0].baseline_coverage == 0.3
    Path("rule.json").write_text(cli("calibrate", old, "--target-coverage", 0.6, "--json").out)
    bounded = ["check", old, "--threshold", "rule.json", "--min-coverage"]
    assert [cli(*bounded, least).status for least in (0.6, 0.61)] == [0, 1]
    assert cli(*bounded, 0.5, "--markdown", "rule.json").refused("overwritten")


def test_a_table_in_json_is_told_from_a_baseline_and_is_never_updated(cli, scores):
    scores.to_json("rows.json", orient="records")
    scores.to_json("lines.json", orient="records", lines=True)
    shutil.copy(FIXTURES / "dump.parquet", "dump.parquet")
    new = saved(scores, "new.csv")
    assert [cli("check", new, "--baseline", name).status for name in ("rows.json", "lines.json")] == [0, 0]
    for name in ("rows.json", "dump.parquet"):
        content = Path(name).read_bytes()
        assert cli("check", new, "--baseline", name, "--update").refused("--update", "new file")
        assert Path(name).read_bytes() == content
    assert cli("check", new, "--baseline", "base.txt", "--update").status == 0
    assert cli("check", new, "--baseline", "base.txt").status == 0


@pytest.mark.parametrize("store", [None, "minimal"])
def test_drift_fails_on_unlabelled_dumps_and_few_rows_are_inconclusive(cli, own_bundle, heldout_rows, rows, store):
    spscore.calibrate(heldout_rows[:400], target_coverage=0.5)
    unlabelled = [{key: row[key] for key in ("premise", "hypothesis")} for row in rows]
    usual = spscore.score(unlabelled, out="usual.parquet", store=store)
    doubtful = [row for row, abstain in zip(unlabelled, usual.table["abstain"].to_pylist(), strict=True) if abstain]
    spscore.score(doubtful, out="week.parquet", store=store)
    spscore.score(unlabelled[:8], out="few.parquet", store=store)
    assert cli("check", "usual.parquet", "--fail-on-drift", "--strict").status == 0
    run = cli("check", "week.parquet", "--fail-on-drift")
    assert (run.status, "have drifted" in run.out, "0.0% of the rows are answered here" in run.out) == (1, True, True)
    few = cli("check", "few.parquet", "--fail-on-drift")
    assert (few.status, "inconclusive" in few.out, "too few rows" in few.out) == (1, True, True)
    assert cli("check", "few.parquet", "--fail-on-drift", "--no-strict").status == 0


def test_a_table_is_tested_for_drift_against_the_heldout_rows_that_are_named(cli):
    grid = (np.arange(1000) + 0.5) / 1000
    dev = saved(pd.DataFrame({"confidence": grid}), "dev.csv")
    week = saved(pd.DataFrame({"confidence": 0.8 * grid}), "week.csv")
    run = cli("check", week, dev, "--fail-on-drift", "--heldout", dev, "--json")
    drifted, same = json.loads(run.out)["drift"]
    assert (run.status, drifted["drifted"], same["drifted"]) == (1, True, False)
    assert drifted["distance"] == pytest.approx(0.2, abs=0.005)
    assert cli("check", week, "--fail-on-drift").refused("no held-out rows", "--heldout")
    assert cli("check", week, "--heldout", dev, "--min-coverage", 0.5).refused("needs --fail-on-drift")


def test_drift_without_a_threshold_is_an_error_that_says_how_to_get_one(cli, bundle, rows):
    dump = spscore.score(rows[:30], model=bundle, out="week.parquet").out
    assert cli("check", dump, "--fail-on-drift").refused("--heldout", "spscore calibrate")


def test_a_dump_of_the_first_release_is_judged_by_the_result_that_it_recorded():
    (check,) = spscore.check(FIXTURES / "dump.parquet", fail_on_drift=True, strict=False).drift
    assert (check.passed, check.distance, check.method) == (True, None, "calib_c")
