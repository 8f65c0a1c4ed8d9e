import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import spscore
from spscore.gate import baselines
from tests import tiny
from tests.simulation import auc, two_models

TICKETS = [f"T-{7919 * n}" for n in range(3000)]


@pytest.fixture
def scores():
    (confidence, loss), _, _ = two_models(np.random.default_rng(0), 3000)
    return pd.DataFrame({"id": [f"row-{n}" for n in range(3000)], "confidence": confidence, "correct": loss == 0})


def saved(frame, name="dev.csv"):
    frame.to_csv(name, index=False)
    return name


def scrambled(frame):
    return frame.assign(confidence=np.random.default_rng(1).permutation(frame.confidence))


@pytest.fixture
def gate(cli, scores):
    assert cli("check", saved(scores), "--baseline", "base.json", "--update").status == 0
    return lambda frame, *flags: cli("check", saved(frame), "--baseline", "base.json", *flags)


def test_the_same_or_better_scores_pass_in_any_row_order(gate, scores):
    assert gate(scores[::-1], "--tolerance", 0).status == 0
    assert gate(scores.assign(confidence=scores.confidence + scores.correct), "--tolerance", 0).status == 0


def test_a_worse_ranking_fails_and_is_told_from_worse_accuracy(gate, scores):
    worse = scrambled(scores)
    run = gate(worse, "--json")
    (check,) = json.loads(run.out)["comparisons"]
    assert (run.status, check["moved"], check["from_accuracy"]) == (1, ["ranking"], pytest.approx(0))
    assert check["baseline_auc"] == pytest.approx(auc(scores.confidence.to_numpy(), 1.0 - scores.correct.to_numpy()))
    assert check["auc"] == pytest.approx(auc(worse.confidence.to_numpy(), 1.0 - worse.correct.to_numpy()))
    assert "ranking got worse" in gate(worse).out
    assert gate(worse, "--tolerance", 50).status == 0


def test_worse_accuracy_at_the_same_ranking_is_blamed_on_accuracy(gate, scores):
    (_, loss), (_, worse), _ = two_models(np.random.default_rng(0), 3000, handicap=0.6)
    run = gate(scores.assign(correct=worse == 0))
    assert run.status == 1
    assert f"accuracy got worse: {1 - loss.mean():.2%} → {1 - worse.mean():.2%}" in run.out


def test_a_change_within_the_tolerances_on_a_small_set_passes_and_says_that_it_is_too_small(cli, scores):
    (_, _), (confidence, _), _ = two_models(np.random.default_rng(0), 3000)
    spscore.check(saved(scores[:200]), baseline="base.json", update=True)
    run = cli(
        "check", saved(scores.assign(confidence=confidence + scores.correct / 9)[:200]), "--baseline", "base.json"
    )
    assert run.status == 0
    assert "too small to see a rise of 0.25" in run.out


def test_rows_left_over_are_reported_and_too_few_shared_are_refused(gate, scores):
    added = pd.concat([scores[10:], scores[:4].assign(id=list("abcd"))])
    (check,) = json.loads(gate(added, "--json").out)["comparisons"]
    assert (check["rows"], check["new_rows"], check["lost_rows"]) == (2990, 4, 10)
    assert "2,990" in gate(added).out
    assert gate(scores[:1499]).refused("cannot be compared", "1,499")
    assert gate(scores.assign(id="same")).refused('"same"', "3000")


def test_the_correction_is_over_every_set_and_method_of_one_call(scores):
    slightly_worse = scores.assign(correct=scores.correct & (scores.index % 150 != 0))
    spscore.check([saved(scores, "a.csv"), saved(scores, "b.csv")], baseline="base.json", update=True)
    alone = spscore.check(saved(slightly_worse, "a.csv"), baseline="base.json")
    both = spscore.check(["a.csv", "b.csv"], baseline="base.json")
    smallest = [min(one.p_value for one in (*verdict.comparisons, *verdict.accuracy)) for verdict in (alone, both)]
    assert smallest[1] == pytest.approx(2 * smallest[0], abs=0)


def test_a_baseline_is_small_repeatable_and_holds_no_text_or_id(bundle, rows):
    named = [row | {"id": f"secret{n}"} for n, row in enumerate(rows)]
    dump = spscore.score(named, model=bundle, keep="premise", out="test.parquet")
    spscore.check(dump.out, baseline="base.json", update=True)
    content = Path("base.json").read_text()
    assert len(content) < 20 * 300
    assert not [text for text in ("secret", "neutral", rows[0]["premise"], str(bundle)) if text in content]
    spscore.score(named[::-1], model=bundle, out="test.parquet")
    spscore.check(dump.out, baseline="base.json", update=True)
    assert Path("base.json").read_text() == content


def test_dumps_pair_by_content_whatever_their_ids_and_a_corrected_label_drops_out(bundle, rows):
    spscore.check(spscore.score([*rows, rows[5]], model=bundle), baseline="base.json", update=True)
    corrected = rows[0] | {"label": next(label for label in tiny.NLI if label != rows[0]["label"])}
    edited = [rows[5], *rows[:0:-1], corrected, rows[1] | {"premise": "a new one"}]
    (check,) = spscore.check(spscore.score(edited, model=bundle), baseline="base.json", tolerance=0).comparisons
    assert (check.passed, check.rows, check.new_rows, check.lost_rows) == (True, 300, 2, 1)
    assert check.auc == pytest.approx(check.baseline_auc)


def test_another_model_fails_the_gate(bundle, rows):
    spscore.check(spscore.score(rows, model=bundle), baseline="base.json", update=True)
    other = spscore.export(tiny.checkpoint(Path("other"), seed=1))
    assert not spscore.check(spscore.score(rows, model=other), baseline="base.json").passed


def test_a_method_that_the_baseline_has_cannot_silently_go_unchecked(gate, scores, cli):
    cli("check", saved(scores.assign(conf_other=scores.confidence)), "--baseline", "base.json", "--update")
    assert gate(scores).refused("other", "baseline", "--method")
    assert gate(scores, "--method", "confidence").status == 0


def test_updating_loses_no_other_set_and_says_what_it_replaces(scores, cli):
    for name in ("a.csv", "b.csv"):
        spscore.check(saved(scores.assign(conf_other=1), name), baseline="base.json", update=True)
    run = cli("check", saved(scores[5:], "b.csv"), "--baseline", "base.json", "--update")
    assert all(fact in run.out for fact in ("b, baseline", "3,000 → 2,995", "5 rows", "other"))
    assert not spscore.check("a.csv", baseline="base.json")
    verdict = spscore.check("a.csv", baseline="base.json", junit="junit.xml", strict=False)
    assert [check.method for check in verdict.comparisons] == ["confidence", "other"]
    assert [unchecked.set for unchecked in verdict.unchecked] == ["b"]
    assert len(ElementTree.parse("junit.xml").findall(".//skipped")) == 1


def test_a_dump_of_a_new_name_is_compared_with_the_newest_set_of_its_rows(bundle, rows):
    for name, length in (("v1.parquet", 6), ("v2.parquet", None)):
        spscore.check(
            spscore.score(rows, model=bundle, max_length=length, out=name).out, baseline="b.json", update=True
        )
    same, worse = (
        spscore.check(shutil.copy(name, "v3.parquet"), baseline="b.json") for name in ("v2.parquet", "v1.parquet")
    )
    assert (same.passed, same.comparisons[0].baseline_set, same.unchecked, worse.passed) == (True, "v2", (), False)


def test_corrected_labels_in_a_table_are_missing_rows_and_not_a_regression(scores):
    labelled = scores.assign(prediction="a", label=np.where(scores.correct, "a", "b")).drop(columns="correct")
    spscore.check(labelled, baseline="base.json", update=True)
    verdict = spscore.check(
        labelled.assign(label=labelled.label.where(labelled.index % 10 > 0, "c")), baseline="base.json"
    )
    (check,), (missing,) = verdict.comparisons, verdict.missing
    assert (check.passed, check.new_rows, missing.passed, missing.lost_rows) == (True, 300, False, 300)


def test_a_group_column_of_a_few_values_cannot_turn_the_gate_off(gate, scores):
    arms = scrambled(scores).assign(group=scores.index % 2)
    assert gate(arms).refused("2 groups", "--columns group=")
    assert gate(arms, "--columns", "group=").status == 1


def test_a_risk_bound_fails_where_nothing_was_answered(scores):
    assert not spscore.check(scores.assign(abstain=True), max_risk=0.5)


def test_a_missing_or_damaged_baseline_is_status_2_and_update_overwrites_nothing_else(gate, scores, cli):
    assert cli("check", "dev.csv", "--baseline", "none.json").refused("no such baseline", "--update")
    assert cli("check", "dev.csv").refused("--baseline")
    assert cli("check", "dev.csv", "--baseline", "dev.csv", "--update").refused("overwritten")
    assert gate(scores, "--junit", "base.json").refused("overwritten")
    stored = json.loads(Path("base.json").read_text())
    stored["sets"][0]["rows"] -= 1
    Path("base.json").write_text(json.dumps(stored))
    assert gate(scores).refused("damaged")
    Path("base.json").write_text('{"mine": 1}')
    assert gate(scores, "--update").status == 2
    assert Path("base.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    ("flag", "passing", "failing"),
    [("--max-auc", 14.6, 14.5), ("--max-risk", 0.34, 0.33), ("--min-coverage", 0.75, 0.76)],
)
def test_bounds_need_no_baseline_and_judge_the_abstain_column(cli, flag, passing, failing):
    table = saved(pd.DataFrame({"confidence": [4, 3, 2, 1], "correct": [1, 1, 0, 1], "abstain": [0, 0, 0, 1]}))
    assert [cli("check", table, flag, limit).status for limit in (passing, failing)] == [0, 1]


def test_a_risk_bound_without_a_threshold_says_how_to_get_one(gate, scores):
    assert gate(scores, "--max-risk", 0.1).refused("abstain", "--threshold")


def test_junit_and_markdown_hold_each_check_and_names_stay_text(scores):
    name = "<img src=x>|*b* [c](d) @e &amp;"
    spscore.check(saved(scores, f"{name}.csv"), baseline="base.json", update=True)
    saved(scrambled(scores), f"{name}.csv")
    spscore.check(f"{name}.csv", baseline="base.json", max_auc=50, junit="out/junit.xml", markdown="out/check.md")
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.get("classname") for case in suite] == [name] * 3
    assert [case.find("failure") is None for case in suite] == [False, True, True]
    html = MarkdownIt().enable("table").render(Path("out/check.md").read_text(encoding="utf-8"))
    cells = ElementTree.fromstring(f"<page>{html.replace('<br>', ' ')}</page>").findall(".//td")
    assert [(cell.text, len(cell)) for cell in cells[1::4]] == [(name, 0)] * 3


def test_a_renamed_table_is_never_paired_with_another_set_in_silence(cli, scores):
    scores = scores.assign(id=TICKETS)
    easy, hard = saved(scores, "easy.csv"), saved(scrambled(scores), "hard.csv")
    assert cli("check", easy, hard, "--baseline", "base.json", "--update").status == 0
    renamed = saved(scrambled(scores), "easy_v2.csv")
    run = cli("check", renamed, hard, "--baseline", "base.json", "--json")
    assert (run.status, json.loads(run.out)["comparisons"][0]["baseline_set"], '"easy"' in run.err) == (1, "easy", True)
    assert cli("check", hard, "--baseline", "base.json", "--update").status == 0
    assert cli("check", renamed, "--baseline", "base.json").refused('"easy"', '"hard"', "the name of its set")
    assert cli("check", renamed, easy, hard, "--baseline", "base.json").refused("easy_v2", "--update")
    # It is refused even where it would pass as either set.
    assert cli("check", saved(scores, "best.csv"), "--baseline", "base.json").refused('"easy"', '"hard"', "--update")


@pytest.mark.parametrize("ids", [None, range(3000), [f"q{n + 1:04}" for n in range(3000)]], ids=["none", "n", "qn"])
def test_a_table_of_a_new_name_whose_ids_only_number_its_rows_is_refused(cli, scores, ids):
    table = scores.drop(columns="id") if ids is None else scores.assign(id=ids)
    spscore.check(saved(table), baseline="base.json", update=True)
    run = cli("check", saved(table, "other.csv"), "--baseline", "base.json")
    assert run.refused('"other"', '"dev"', "name of its set", "--update")
    assert spscore.check("dev.csv", baseline="base.json", strict=True)
    assert spscore.check("other.csv", baseline="dev.csv", strict=True)


def test_a_renamed_table_passes_if_its_ids_show_that_it_has_the_same_rows(scores):
    tickets = scores.assign(id=TICKETS)
    spscore.check(saved(tickets), baseline="base.json", update=True)
    assert spscore.check(saved(tickets.assign(correct=True), "v3.csv"), baseline="base.json", strict=True)


@pytest.mark.parametrize("keyword", ["tolerance", "coverage_tolerance", "max_auc", "max_risk", "min_coverage"])
def test_a_limit_may_be_a_number_as_text_or_none_and_anything_else_is_refused(scores, keyword):
    table = scores.assign(abstain=False)
    as_text, as_number = (spscore.check(table, baseline=table, **{keyword: value}) for value in ("0.5", 0.5))
    assert as_text == as_number
    assert spscore.check(table, baseline=table, **{keyword: None}) == spscore.check(table, baseline=table)
    for value in ("half", [0.5], float("nan")):
        with pytest.raises(spscore.InputError):
            spscore.check(table, baseline=table, **{keyword: value})


def test_a_table_whose_own_set_has_other_rows_does_not_fall_back_on_another(cli, scores):
    sets = saved(scores[:1000], "easy.csv"), saved(scrambled(scores), "hard.csv")
    assert cli("check", *sets, "--baseline", "base.json", "--update").status == 0
    assert cli("check", saved(scores, "easy.csv"), "--baseline", "base.json").refused("cannot be compared", '"easy"')


def test_a_set_that_was_named_by_its_folder_is_found_when_it_is_checked_alone(scores):
    for folder in "ab":
        Path(folder).mkdir()
    paths = [saved(scrambled(scores), "a/test.csv"), saved(scores, "b/test.csv")]
    spscore.check(paths, baseline="base.json", update=True)
    assert spscore.check(paths[1], baseline="base.json").comparisons[0].baseline_set == "b-test"


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--no-strict"], 0)])
def test_a_rise_that_a_small_set_cannot_confirm_is_inconclusive_in_every_output(cli, scores, flags, status):
    few = scores[:100]
    cli("check", saved(few), "--baseline", "base.json", "--update")
    worse = few.assign(confidence=few.confidence.mask(few.index == few.correct.idxmin(), 1))
    command = ["check", saved(worse), "--baseline", "base.json", "--junit", "j.xml", "--markdown", "m.md", *flags]
    run, verdict = cli(*command), json.loads(cli(*command, "--json").out)
    assert (run.status, verdict["passed"], verdict["comparisons"][0]["passed"]) == (status, not status, not status)
    assert verdict["outcome"] == verdict["comparisons"][0]["outcome"] == "inconclusive"
    assert all("inconclusive" in text for text in (run.out, Path("j.xml").read_text(), Path("m.md").read_text()))
    assert ElementTree.parse("j.xml").getroot().get("failures") == str(status)
    same = cli("check", saved(few), "--baseline", "base.json", *flags)
    assert (same.status, "inconclusive" in same.out) == (0, False)


def test_a_calibrator_that_saw_the_rows_makes_its_checks_inconclusive(cli, own_bundle, data):
    spscore.calibrate(data, method="pnorm")
    dump = spscore.score(data, method="pnorm").out
    update = ["check", dump, "--baseline", "base.json", "--update"]
    assert cli(*update).refused("fitted on these rows", "--no-strict")
    assert cli(*update, "--no-strict").status == 0
    verdict = spscore.check(dump, baseline="base.json", max_auc=100)
    for checks in (verdict.comparisons, verdict.bounds):
        assert [(one.outcome, one.fitted_on) for one in checks] == [("passed", 0), ("inconclusive", 300)]
    run = cli("check", dump, "--max-auc", 100, "--strict")
    assert (run.status, "fitted on 300 of these rows" in run.out) == (1, True)


def test_updates_at_the_same_time_lose_no_set(scores, monkeypatch):
    write = baselines.write_baseline
    monkeypatch.setattr(baselines, "write_baseline", lambda *arguments: (time.sleep(0.2), write(*arguments)))
    files = [saved(scores[:50], f"{name}.csv") for name in "abc"]
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda file: spscore.check(file, baseline="base.json", update=True), files))
    assert sorted(one["name"] for one in json.loads(Path("base.json").read_text())["sets"]) == ["a", "b", "c"]


def test_under_the_f1_loss_a_risk_bound_gives_partial_credit(qa_bundle):
    model = shutil.copytree(qa_bundle, "reader")
    generator = random.Random(0)
    asked = [
        {"question": "who", "context": tiny.haystack(generator, n, True), "answer": "red bird"} for n in range(9, 19)
    ]
    spscore.calibrate(asked, model=model, target_coverage=1)
    exact, partial = (spscore.score(asked, model=model, loss=loss) for loss in ("error", "f1"))
    assert (exact.answered.risk, partial.answered.risk) == (1, pytest.approx(1 / 3))
    assert [spscore.check(result, max_risk=0.5).passed for result in (exact, partial)] == [False, True]
