"""`check` and `compare` on dumps of entities, where each model has rows of its own."""

import json
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore import InputError
from spscore.gate.comparison_text import comparison_text
from spscore.gate.rendering import markdown_text
from spscore.metrics import paired
from spscore.metrics.intervals import Groups
from tests.spscore.tasks.token_classification import tagging


def table(seed=0, sentences=300, invented=0.0, dropped=0.0):
    """Each sentence has two gold entities, and a score is the chance of being right, except for invented entities."""
    generator, changes, rows = np.random.default_rng(seed), np.random.default_rng(seed + 1), []
    for number in range(sentences):
        found = []
        for start, score in zip((0, 2), generator.uniform(0.5, 1, 2), strict=True):
            kind = "PER" if generator.random() < score else "LOC"
            if score > 0.5 + dropped / 2:
                found += [{"start": start, "end": start + 1, "label": kind, "score": score}]
        if changes.random() < invented:
            found += [{"start": 4, "end": 5, "label": "LOC", "score": 0.99}]
        rows += [{"id": number, "text": "a b c", "entities": found, "label": [[0, 1, "PER"], [2, 3, "PER"]]}]
    return spscore.eval(rows, unit="entity")


def test_mistakes_that_only_the_new_model_makes_fail_the_check():
    old, new = table(), table(invented=0.2)
    spscore.check(old, baseline="baseline.json", update=True)
    assert spscore.check(old, baseline="baseline.json").outcome == "passed"
    for baseline in ("baseline.json", old):
        verdict = spscore.check(new, baseline=baseline)
        (auc,), (recall,) = verdict.comparisons, verdict.recall
        assert (auc.passed, recall.passed, auc.lost_rows, auc.new_rows) == (False, True, 0, 0)
        assert [auc.baseline_auc, auc.auc] == pytest.approx([one.methods["confidence"].auc for one in (old, new)])
    with pytest.raises(InputError, match=r"(?s)same examples.*--update"):
        spscore.check(table(sentences=299), baseline="baseline.json")
    with pytest.raises(InputError, match="same examples"):
        spscore.compare(old, table(sentences=299))


def test_a_model_that_predicts_only_the_easy_entities_has_a_lower_auc_and_does_not_pass():
    old, new = table(), table(dropped=0.3)
    verdict = spscore.check(new, baseline=old)
    (auc,), (recall,) = verdict.comparisons, verdict.recall
    assert auc.auc < auc.baseline_auc
    assert [recall.baseline_recall, recall.recall] == pytest.approx([1 - one.missed / 600 for one in (old, new)])
    assert not verdict
    assert "fewer gold entities are found" in markdown_text(verdict)
    comparison = spscore.compare(old, new)
    assert (comparison.ship, comparison.recall.better, comparison.accuracy.better) == (None, "A", "B")
    assert "trade-off" in comparison_text(comparison)
    assert (comparison.flips.broken, comparison.a.unpaired) == (new.missed - old.missed, old.rows - new.rows)


def test_compare_lists_the_entities_that_one_side_lacks():
    old, new = table(), table(invented=0.2)
    comparison = spscore.compare(old, new, threshold=0.8, out="flips.csv")
    assert (comparison.ship, comparison.flips.new_answered_mistakes) == ("A", new.rows - old.rows)
    shown = comparison.flipped.select(["flip", "entity", "prediction_a", "prediction_b", "label"]).to_pylist()
    assert {tuple(row.values()) for row in shown} == {("broken", "c", "O", "LOC", "O")}
    assert len(Path("flips.csv").read_text().splitlines()) == 1 + len(shown)
    same = spscore.compare(old, old).auc
    assert (same.change, same.se) == pytest.approx((0, 0))


def test_rows_that_happen_to_be_the_same_give_the_paired_test():
    generator = np.random.default_rng(0)
    keys = generator.integers(50, size=200)
    before, after = ((generator.random(200), 1.0 * (generator.random(200) < 0.2)) for _ in range(2))
    one, other = (
        (paired.compare(before, after, groups).auc.se, paired.share_change(before[1], after[1], groups).se)
        for groups in (Groups(keys), paired.UnpairedRows(keys, keys))
    )
    assert other == pytest.approx(one)


def test_the_intervals_of_two_equally_good_models_hold_zero_as_often_as_they_say():
    generator, held = np.random.default_rng(0), []
    for _ in range(1000):
        groups = generator.integers(200, size=500)
        skill, sides, keys = generator.normal(size=200)[groups] + generator.normal(size=500), [], []
        for _ in range(2):
            own, seen = generator.random(500) < 0.8, skill + 0.5 * generator.normal(size=500)
            sides += [(seen[own], 1.0 * (seen + generator.normal(size=500) < -1.5)[own])]
            keys += [groups[own]]
        unpaired = paired.UnpairedRows(*keys)
        recall = paired.count_change(sides[0][1] == 0, sides[1][1] == 0, 500, unpaired)
        held += [[not paired.compare(*sides, unpaired).auc.moved, not recall.moved]]
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.02)


def test_real_dumps_are_compared_at_either_unit(by_row, by_entity, tagged, tmp_path, cli):
    other = spscore.export(tagging.tagger(tmp_path / "other", lean=1), out="bundle")
    rows = spscore.score(tagged, model=other, keep="tokens", out="rows.parquet")
    entities = spscore.score(tagged, model=other, unit="entity")
    assert spscore.compare(by_row, rows, unit="entity").auc == spscore.compare(by_entity, entities).auc
    with pytest.raises(InputError, match="--unit entity"):
        spscore.compare(by_entity, rows)
    spscore.check(entities, baseline="baseline.json", update=True)
    assert cli("check", "rows.parquet", "--baseline", "baseline.json").refused("--unit entity")
    assert json.loads(cli("check", "rows.parquet", "--baseline=baseline.json", "--unit=entity", "--json").out)["passed"]

    theirs = dict(zip(*entities.table.select(["content_hash", "conf_maxprob"]).to_pydict().values(), strict=True))
    for row in spscore.eval([by_entity, entities], method="ensemble")[0].table.to_pylist():
        assert row["conf_ensemble"] == pytest.approx((row["conf_maxprob"] + theirs.get(row["content_hash"], 0)) / 2)
