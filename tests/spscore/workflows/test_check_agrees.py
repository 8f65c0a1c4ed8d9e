"""The same rows give the same figures against a stored baseline, against the earlier scores, and in `compare`."""

import json
import random
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests import tiny
from tests.released.replay import FIXTURES, differences, plain
from tests.simulation import auc, two_models

WORKFLOWS, BASELINES = FIXTURES.parent / "v3" / "workflows", FIXTURES.parent / "baselines"
LABELS = np.array(["a", "b", "c"])


def outcome(call, *arguments, **keywords):
    """Return the call's result, or None if it is refused."""
    try:
        return call(*arguments, **keywords)
    except spscore.InputError:
        return None


def agreed_verdict(old, new, **options):
    """Check and compare `new` with `old` in all three ways. Return the one verdict, or None if all refuse."""
    Path("base.json").unlink(missing_ok=True)
    spscore.check(old, baseline="base.json", update=True, **options)
    stored, direct = (outcome(spscore.check, new, baseline=baseline, **options) for baseline in ("base.json", old))
    comparison = outcome(spscore.compare, old, new, **options)
    assert (stored is None) == (direct is None) == (comparison is None)
    if stored is None:
        return None
    assert list(differences(plain(asdict(stored)), plain(asdict(direct)), 1e-7)) == []
    assert stored.comparisons
    for check in stored.comparisons:
        change, accuracy = comparison.methods[check.method], comparison.accuracy
        assert (check.baseline_auc, check.auc, check.se) == pytest.approx((change.a, change.b, change.se))
        assert (check.baseline_accuracy, check.accuracy) == pytest.approx((accuracy.a, accuracy.b))
        assert (check.groups, "accuracy" in check.moved) == (comparison.groups, accuracy.better is not None)
    (check,) = stored.accuracy
    assert (check.baseline, check.value, *check.interval) == pytest.approx((accuracy.a, accuracy.b, *accuracy.interval))
    assert len(stored.coverage) == (comparison.coverage is not None)
    for check in stored.coverage:
        risk = comparison.risk
        assert (check.baseline_risk, check.risk, *check.risk_interval) == pytest.approx(
            (risk.a, risk.b, *risk.interval)
        )
        # Only `compare` counts the unlabelled rows in the coverage, because a baseline does not hold them.
        if comparison.labelled == comparison.rows:
            coverage = comparison.coverage
            found = check.baseline_coverage, check.coverage, *check.interval
            assert found == pytest.approx((coverage.a, coverage.b, *coverage.interval))
    assert len(stored.recall) == (comparison.recall is not None)
    for check in stored.recall:
        recall = comparison.recall
        found = check.baseline_recall, check.recall, *check.interval
        assert found == pytest.approx((recall.a, recall.b, *recall.interval))
    return stored


def tables(generator, rows=400, handicap=0.3):
    *models, groups = two_models(generator, rows, group_size=4, handicap=handicap)
    gold = generator.integers(3, size=rows)
    shared = {"id": range(rows), "label": LABELS[gold], "group": groups}
    return [
        pd.DataFrame(shared | {"prediction": LABELS[(gold + loss.astype(int)) % 3], "confidence": confidence})
        for confidence, loss in models
    ]


def relabelled(table, count):
    shifted = table.label.map({"a": "b", "b": "c", "c": "a"})
    return table.assign(label=table.label.where(np.arange(len(table)) >= count, shifted))


def only_verdicts(table):
    return table.assign(correct=table.label == table.prediction).drop(columns=["label", "prediction"])


EDITS = {
    "the same rows": (lambda old, new: (old, new), 400),
    "reordered": (lambda old, new: (old[::-1], new.sample(frac=1, random_state=0)), 400),
    "missing on both sides": (lambda old, new: (old[70:], new[:-90]), 240),
    "most missing": (lambda old, new: (old, new[:199]), None),
    "a tenth relabelled": (lambda old, new: (old, relabelled(new, 40)), 360),
    "a fifth relabelled": (lambda old, new: (old, relabelled(new, 80)), None),
    "a fifth unlabelled": (lambda old, new: (old, new.assign(label=new.label.mask(new.id < 80))), 320),
    "unlabelled on both sides": (lambda *both: [one.assign(label=one.label.mask(one.id < 300)) for one in both], 100),
    "a repeated id": (lambda old, new: (old, pd.concat([new, new[:1]])), None),
    "labels only before": (lambda old, new: (old, only_verdicts(new)), 400),
    "labels only after": (lambda old, new: (only_verdicts(old), new), 400),
    "groups only before": (lambda old, new: (old, new.drop(columns="group")), 400),
    "groups only after": (lambda old, new: (old.drop(columns="group"), new), 400),
    "no ids": (lambda *both: [one.drop(columns="id") for one in both], 400),
    "ids only after": (lambda old, new: (old.drop(columns="id"), new.assign(id=new.id + 1000)), 400),
    "no ids and a row less": (lambda old, new: (old.drop(columns="id"), new.drop(columns="id")[:-1]), None),
    "a few rows": (lambda old, new: (old[:44], new[:44]), 44),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("edit", EDITS)
def test_tables_get_one_verdict_and_one_set_of_figures(edit, seed):
    edited, paired_rows = EDITS[edit]
    verdict = agreed_verdict(*edited(*tables(np.random.default_rng(seed))), threshold=0.3 if seed else None)
    assert (None if verdict is None else verdict.comparisons[0].rows) == paired_rows


def test_the_agreed_figures_are_those_of_the_rows_that_both_tables_have():
    old, new = tables(np.random.default_rng(0))
    verdict = agreed_verdict(old[70:], relabelled(new, 80)[:-90][::-1], threshold=0.3)
    (check,), (coverage,), shared = verdict.comparisons, verdict.coverage, new[80:-90]
    wrong, answered = (shared.label != shared.prediction).to_numpy(float), shared.confidence.to_numpy() >= 0.3
    assert (check.rows, check.lost_rows, check.new_rows, check.groups) == (230, 100, 80, 58)
    assert (check.auc, check.accuracy) == pytest.approx((auc(shared.confidence.to_numpy(), wrong), 1 - wrong.mean()))
    assert (coverage.coverage, coverage.risk) == pytest.approx((answered.mean(), wrong[answered].mean()))


@pytest.mark.parametrize("seed", range(3))
def test_dumps_with_missing_reordered_repeated_and_relabelled_rows_get_one_verdict(bundle, rows, seed):
    generator = np.random.default_rng(seed)
    before, after = ([rows[n] for n in generator.permutation(300)[:280]] + rows[:count] for count in (5, 8))
    after[:60] = [row | {"label": next(one for one in tiny.NLI if one != row["label"])} for row in after[:60]]
    old, new = spscore.score(before, model=bundle), spscore.score(after, model=bundle, max_length=12)
    threshold = float(np.median(old.table["conf_maxprob"]))
    (check,) = agreed_verdict(old, new, threshold=threshold).comparisons
    assert (check.rows + check.lost_rows, check.rows + check.new_rows, check.new_rows >= 60) == (285, 288, True)


def test_a_dump_is_paired_by_id_with_the_baseline_of_a_table():
    dump = spscore.eval(WORKFLOWS / "classes" / "test.parquet", method="maxprob")
    table = dump.table.to_pandas()[["id", "label", "prediction", "conf_maxprob"]]
    table[::-1].to_csv("test.csv", index=False)
    (check,) = agreed_verdict("test.csv", dump, method="maxprob").comparisons
    assert (check.rows, check.auc) == (200, pytest.approx(check.baseline_auc))


def test_a_dumps_baseline_holds_no_ids_so_a_table_is_refused_with_what_to_do(cli):
    shutil.copy(WORKFLOWS / "tables" / "test.csv", "test.csv")
    assert cli("check", "test.csv", "--baseline", WORKFLOWS / "classes" / "baseline.json").refused("id", "--baseline")


def test_under_the_f1_loss_the_accuracy_is_still_exact_match(qa_bundle):
    generator = random.Random(0)
    asked = [
        {"question": "who", "context": tiny.haystack(generator, n, True), "answer": "red bird"} for n in range(9, 19)
    ]
    result = spscore.score(asked, model=qa_bundle, loss="f1")
    (check,) = agreed_verdict(result, result).comparisons
    assert (check.auc, check.accuracy) == pytest.approx((100 / 3, 0))


@pytest.mark.parametrize("seed", range(3))
def test_entities_get_one_verdict_and_one_set_of_figures(seed):
    generator = np.random.default_rng(seed)

    def tagged(sentences):
        rows = []
        for number in generator.permutation(sentences).tolist():
            scores = dict(zip((0, 2, 4), generator.random(3), strict=True))
            found = [
                {"start": start, "end": start + 1, "label": "PER", "score": score}
                for start, score in scores.items()
                if score > 0.2
            ]
            rows += [{"id": number, "text": "a b c", "entities": found, "label": [[0, 1, "PER"], [2, 3, "PER"]]}]
        return rows

    (recall,) = agreed_verdict(tagged(80), tagged(80), unit="entity", threshold=0.5).recall
    assert recall.recall != recall.baseline_recall
    assert agreed_verdict(tagged(80), tagged(79), unit="entity") is None


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_baseline_of_each_version_pairs_whole(cli, version):
    stored = BASELINES / f"version-{version}.json"
    assert json.loads(stored.read_text())["format_version"] == version
    for source, name, rows, flags in [
        ("tagging/test.parquet", "entities.parquet", 717, ["--unit", "entity"]),
        ("tables/test.csv", "table.csv", 300, []),
    ]:
        command = ["check", shutil.copy(WORKFLOWS / source, name), "--baseline", stored]
        verdict = json.loads(cli(*command, *flags, "--threshold", 0.6, "--no-strict", "--json").out)
        (check,), (coverage,) = verdict["comparisons"], verdict["coverage"]
        assert verdict["passed"]
        assert (check["outcome"], check["rows"], check["lost_rows"], len(verdict["recall"])) == (
            "passed",
            rows,
            0,
            bool(flags),
        )
        assert (check["auc"], coverage["coverage"]) == pytest.approx(
            (check["baseline_auc"], coverage["baseline_coverage"])
        )
    assert cli("check", "entities.parquet", "--baseline", stored).refused("--unit entity")


def test_a_first_version_baseline_fails_a_relabelled_table_and_survives_an_update_of_another_set():
    stored = shutil.copy(BASELINES / "version-1.json", "base.json")
    table = pd.read_csv(WORKFLOWS / "tables" / "test.csv")
    assert spscore.check(table, baseline=stored, update=True)
    table.to_csv("table.csv", index=False)
    assert spscore.check("table.csv", baseline=stored).comparisons[0].rows == 300
    others = table.label.map(dict(zip(names := table.label.unique(), np.roll(names, 1), strict=True)))
    table.assign(label=table.label.where(table.index % 5 > 0, others)).to_csv("table.csv", index=False)
    verdict = spscore.check("table.csv", baseline=stored, strict=False)
    assert (verdict.passed, verdict.comparisons[0].lost_rows) == (False, 60)


@pytest.mark.parametrize(
    ("version", "damage"),
    [(1, {"signature": 3}), (1, {"examples": "x"}), (2, {"paired_by": "name"}), (2, {"groups": None})],
)
def test_a_baseline_with_a_damaged_setting_is_refused(cli, version, damage):
    stored = json.loads((BASELINES / f"version-{version}.json").read_text())
    stored["sets"] = [one | damage for one in stored["sets"]]
    Path("base.json").write_text(json.dumps(stored))
    assert cli("check", WORKFLOWS / "tables" / "test.csv", "--baseline", "base.json").refused("base.json", "damaged")


def test_single_labels_are_paired_by_id_and_label_name_and_numbered_ids_do_not_name_their_set(cli):
    table = pd.read_json(WORKFLOWS / "tables" / "label-sets.jsonl", lines=True).rename_axis("id").reset_index()
    (check,) = agreed_verdict(table, table[:9:-1], unit="label").comparisons
    assert (check.rows, check.lost_rows, check.auc) == (440, 40, pytest.approx(check.baseline_auc))
    table.to_json("other.jsonl", orient="records", lines=True)
    assert cli("check", "other.jsonl", "--unit", "label", "--baseline", "base.json").refused("name of its set")
