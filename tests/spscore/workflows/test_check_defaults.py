"""With no flags, the gate fails every worse model, and passes an unchanged one."""

import json
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml

import spscore
from tests import tiny

WORKFLOW = Path(__file__).parents[3] / "examples" / "github-actions.yml"
DEPLOYED = ["--threshold", "rule.json", "--baseline", "base.json"]


def scores(seed, rows=3000):
    generator = np.random.default_rng(seed)
    confidence = 1 - generator.random(rows) ** 3 / 2
    ids = [f"r{seed}-{number:05x}" for number in range(rows)]
    return pd.DataFrame({"id": ids, "confidence": confidence, "correct": generator.random(rows) < confidence**1.2})


def with_mistakes(table, share):
    return table.assign(correct=table.correct & (np.random.default_rng(5).random(len(table)) > share))


@pytest.fixture
def gate(cli):
    """Checks a table, after a baseline with a threshold's decisions and a plain one have been written."""

    def check(table, *flags):
        table.to_csv("test.csv", index=False)
        return cli("check", "test.csv", *flags)

    scores(1).to_csv("dev.csv", index=False)
    Path("rule.json").write_text(cli("calibrate", "dev.csv", "--target-risk", 0.05, "--json").out)
    assert check(scores(0), *DEPLOYED, "--update").status == 0
    assert check(scores(0), "--baseline", "plain.json", "--update").status == 0
    return check


def failed(run):
    verdict = json.loads(run.out)
    assert run.status == (not verdict["passed"])
    lists = {key: checks for key, checks in verdict.items() if isinstance(checks, list)}
    return {key for key, checks in lists.items() if not all(check["passed"] for check in checks)}


def test_the_same_ranking_fails_if_it_is_bolder_or_more_timid_at_the_threshold(gate):
    old = scores(0)
    assert failed(gate(old, *DEPLOYED, "--json")) == set()
    run = gate(old.assign(confidence=1 - (1 - old.confidence) / 100), *DEPLOYED, "--json", "--no-strict")
    assert failed(run) == {"risk", "targets"}
    assert json.loads(run.out)["risk"][0]["value"] == pytest.approx(1 - old.correct.mean())
    assert failed(gate(old.assign(confidence=old.confidence / 2), *DEPLOYED, "--json", "--no-strict")) == {"coverage"}


def test_a_rise_in_risk_fails_without_any_target():
    old = scores(0)
    verdict = spscore.check(old.assign(abstain=old.confidence < 0.8), baseline=old.assign(abstain=old.confidence < 0.9))
    assert (verdict.risk[0].outcome, verdict.targets) == ("failed", ())


def test_over_one_in_a_hundred_of_the_baselines_rows_missing_fails(gate):
    by_verdict = scores(0).sort_values("correct", ascending=False)
    assert failed(gate(by_verdict[:1560], *DEPLOYED, "--json", "--no-strict")) == {"missing"}
    assert [gate(by_verdict[:-lost], *DEPLOYED).status for lost in (30, 31)] == [0, 1]


def test_decisions_that_only_the_baseline_has_are_no_pass(gate):
    run = gate(scores(0), "--baseline", "base.json", "--junit", "gate.xml")
    assert (run.status, "--threshold" in run.out, "--no-strict" in run.out) == (1, True, True)
    assert ElementTree.parse("gate.xml").getroot().get("failures") == "1"
    assert gate(scores(0), "--baseline", "base.json", "--no-strict").status == 0


def test_a_fall_in_accuracy_fails_though_the_auc_is_better(gate):
    worse = with_mistakes(scores(0), 0.1)
    worse = worse.assign(confidence=(worse.confidence + worse.correct) / 2)
    assert failed(gate(worse, "--baseline", "plain.json", "--json", "--no-strict")) == {"accuracy"}
    assert gate(worse, "--baseline", "plain.json", "--accuracy-tolerance", 0.1).status == 0


def test_a_broken_target_fails_without_drift_or_a_baseline_and_is_not_written_to_one(gate):
    week = with_mistakes(scores(2), 0.25)
    assert failed(gate(week, "--threshold", "rule.json", "--fail-on-drift", "--json")) == {"targets"}
    assert gate(week, "--threshold", "rule.json", "--baseline", "new.json", "--update").status == 1
    assert not Path("new.json").exists()


def test_a_target_that_only_one_group_breaks_fails_and_names_the_group():
    table = pd.DataFrame({"confidence": 0.9, "correct": True, "tier": ["free"] * 900 + ["gold"] * 100})
    rule = spscore.calibrate(table, target_risk=0.1, per="tier")
    (check,) = spscore.check(table.assign(correct=table.index < 950), threshold=rule, max_risk=0.1).targets
    assert (check.outcome, check.risk, check.broken_groups) == ("failed", 0.05, ("gold",))


def test_a_target_is_tested_with_a_correction_for_the_number_of_sets():
    """At a true risk of 10%, 121 or more mistakes in 1,000 have a chance of 1.7%."""
    table = pd.DataFrame({"confidence": 0.9, "correct": [True] * 1000})
    rule, week = spscore.calibrate(table, target_risk=0.1), table.assign(correct=table.index >= 121)
    names = ["week.csv", "a.csv", "b.csv"]
    for name, rows in zip(names, (week, table, table), strict=True):
        rows.to_csv(name, index=False)
    verdicts = (spscore.check(sets, threshold=rule, max_auc=100) for sets in (names[:1], names))
    assert [verdict.outcome for verdict in verdicts] == ["failed", "inconclusive"]


@pytest.mark.parametrize(("rows", "groups"), [(1, 1), (2, 2), (7, 7), (60, 60), (60, 1), (60, 3)])
def test_an_unchanged_model_passes_on_a_set_of_any_size(rows, groups):
    table = scores(0, rows).assign(abstain=np.arange(rows) % 3 == 1, group=np.arange(rows) % groups)
    spscore.check(table, baseline="base.json", update=True)
    assert [spscore.check(table[::-1], baseline=one).outcome for one in ("base.json", table)] == ["passed"] * 2


def test_the_rows_that_an_inconclusive_check_asks_for_settle_it(cli):
    def check(copies):
        old = pd.DataFrame({"confidence": 0.5, "correct": [True] * 90 + [False] * 10})
        new = old.assign(correct=[False] * 5 + [True] * 87 + [False] * 8)
        for name, table in (("old.csv", old), ("new.csv", new)):
            pd.concat([table] * copies).to_csv(name, index=False)
        return spscore.check("new.csv", baseline="old.csv", tolerance=100).accuracy[0]

    few = check(1)
    assert (few.outcome, few.passed) == ("inconclusive", False)
    said = cli("check", "new.csv", "--baseline", "old.csv").out
    assert f"{few.rows_needed:,}" in said
    assert "--accuracy-tolerance" in said
    assert check(-(-few.rows_needed // 100)).outcome == "failed"


def test_an_update_prints_each_figure_that_it_changes(gate):
    old, new = scores(0), with_mistakes(scores(0), 0.1)
    assert "→" not in gate(old, *DEPLOYED, "--update").out
    said = gate(new, "--baseline", "base.json", "--update").out
    assert f"accuracy {old.correct.mean():.2%} → {new.correct.mean():.2%}" in said
    assert re.search(r"coverage [0-9.]+% → none", said)


@pytest.mark.usefixtures("fp32_only")
def test_the_example_workflow_gates_the_deployed_threshold(cli, checkpoint, bundle, heldout_rows, rows):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"]
    assert steps[0]["with"]["lfs"] is True
    lines = [line for step in steps for line in step.get("run", "").splitlines() if line.startswith("spscore ")]
    export, calibrate, score, check, report = (shlex.split(line)[1:] for line in lines)
    (update,) = re.findall(r"^#\s+spscore (.*)", WORKFLOW.read_text(), re.MULTILINE)

    shutil.copytree(checkpoint, "model")
    Path("data").mkdir()
    for name, examples in (("heldout", heldout_rows), ("test", rows)):
        # The model is right wherever it is in its more confident half, so that a target of 5% can be met.
        table = spscore.score(examples, model=bundle).table.to_pandas()
        labels = table.prediction.where(table.conf_maxprob > table.conf_maxprob.median(), table.label)
        labelled = [row | {"label": label} for row, label in zip(examples, labels, strict=True)]
        tiny.write_jsonl(Path(f"data/{name}.jsonl"), labelled)

    for command in (export, calibrate, score, shlex.split(update), check, report):
        assert cli(*command).status == 0, command
    assert {"coverage", "risk", "target"} <= {case.get("name") for case in ElementTree.parse("gate.xml").iter()}
    assert all(Path(name).is_file() for name in steps[-1]["with"]["path"].split())
    # The model and its AUC stay the same, and the threshold now answers every row.
    assert cli("calibrate", "data/heldout.jsonl", "--target-coverage", 1).status == 0
    assert (cli(*score).status, cli(*check).status) == (0, 1)
