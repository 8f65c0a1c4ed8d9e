"""`--unit entity`, through every command."""

import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest

import spscore
from spscore.errors import InputError
from spscore.scoring import runner
from tests import tiny
from tests.spscore.scoring.test_resume import interrupted

pytestmark = pytest.mark.usefixtures("small_forests")
METHODS = "entropy,margin,pnorm,temperature,calib_c,calib_r,calib_mcd,mahalanobis,auto,mcd,mcd_lite,mcd_variance,bald"


def test_each_predicted_entity_is_a_row_and_the_missed_ones_are_counted(by_row, by_entity):
    expected, missed = [], 0
    for row in by_row.table.to_pylist():
        gold = {(e["start"], e["end"], e["type"]) for e in row["gold_entities"]}
        found = {(e["start"], e["end"], e["type"]): e for e in row["entities"]}
        expected += [(row["id"], e["text"], e["type"], key in gold, row["group_hash"]) for key, e in found.items()]
        missed += len(gold - found.keys())
    table = by_entity.table
    columns = table.select(["id", "entity", "prediction", "correct", "group_hash"]).to_pydict().values()
    assert list(zip(*columns, strict=True)) == expected
    confidences = [entity["confidence"] for row in by_row.table["entities"].to_pylist() for entity in row]
    assert table["conf_maxprob"].to_pylist() == pytest.approx(confidences)
    assert (by_entity.unit, by_entity.examples, by_entity.missed, by_entity.f1) == ("entity", 200, missed, by_row.f1)
    assert by_entity.groups == len({row[-1] for row in expected}) < by_entity.rows
    assert f"{missed} of " in by_entity.to_text()


def test_a_dump_of_rows_is_split_without_the_model(by_row, by_entity):
    assert spscore.eval(by_row, unit="entity").methods == by_entity.methods
    with pytest.raises(InputError, match="has a row for each entity"):
        spscore.eval(by_entity, unit="row")
    spscore.report(by_row, unit="entity", out="report.html")
    assert f"{by_entity.missed} of " in Path("report.html").read_text()


@pytest.mark.parametrize("unit", ["row", "entity"])
def test_every_estimator_ranks_mistakes_last(tagger, tagged, tagged_heldout, unit):
    result = spscore.score(tagged, model=tagger, unit=unit, method=METHODS, heldout=tagged_heldout, samples=3)
    aurocs = {name: method.auroc for name, method in result.methods.items()}
    # The gold tags are drawn from the model's probabilities, so distances and variances need say nothing about them.
    assert {name for name, auroc in aurocs.items() if auroc < 0.6} <= {"mahalanobis", "mcd_variance"}, aurocs
    assert all(len(result.table[f"conf_{name}"].unique()) > 20 for name in ("mahalanobis", "mcd_variance"))


def test_an_entitys_states_are_those_of_its_own_words(tagger, tagger_source):
    import torch
    import transformers

    words = ["the", "old", "dog", "sees", "a", "red", "bird", "in", "the", "park"]
    table = spscore.score([{"tokens": words}], model=tagger, unit="entity", store="hidden").table
    network = transformers.AutoModelForTokenClassification.from_pretrained(tagger_source)
    with torch.no_grad():
        last = network.base_model(**tiny.tokenizer()(" ".join(words), return_tensors="pt")).last_hidden_state[0]
    assert len(table) > 1
    for row in table.to_pylist():
        np.testing.assert_allclose(
            row["hidden"][-1], last[row["first_word"] + 1 : row["last_word"] + 2].mean(0), atol=1e-4
        )


def test_each_unit_keeps_its_own_threshold_and_predictor_agrees_with_score(tagger, tagged, tagged_heldout):
    shutil.copytree(tagger, "artifacts/model")
    for_rows = spscore.calibrate(tagged_heldout, target_coverage=0.5)
    for_entities = spscore.calibrate(
        tagged_heldout, target_coverage=0.7, unit="entity", method="auto", per="prediction"
    )
    rows, entities = spscore.score(tagged), spscore.score(tagged, unit="entity")
    assert (rows.answered.threshold, entities.answered.method) == (for_rows.threshold, "auto")
    assert {group.value for group in for_entities.per_group} == {"LOC", "PER"}
    assert (rows.answered.coverage, entities.answered.coverage) == pytest.approx((0.5, 0.7), abs=0.12)

    decisions = spscore.Predictor().predict_many(tagged)
    assert [one.abstain for one in decisions] == rows.table["abstain"].to_pylist()
    assert [[(e.text, e.confidence) for e in one.entities] for one in decisions] == [
        [(e["text"], pytest.approx(e["confidence"], rel=1e-4)) for e in row]
        for row in rows.table["entities"].to_pylist()
    ]
    assert spscore.Predictor().predict("").abstain
    found = [entity for one in spscore.Predictor(unit="entity").predict_many(tagged) for entity in one.entities]
    assert [(one.text, one.abstain) for one in found] == [
        (e["entity"], e["abstain"]) for e in entities.table.to_pylist()
    ]

    nothing = spscore.score([{"text": ""}], unit="entity", out="none.csv", sort="confidence")
    assert (nothing.rows, nothing.examples, nothing.answered) == (0, 1, None)
    for use in (spscore.report, partial(spscore.eval, by="prediction"), spscore.Result.curve):
        with pytest.raises(InputError, match="has no rows"):
            use(nothing)
    assert spscore.Predictor(unit="entity").predict("").entities == ()


def test_a_unit_that_the_task_lacks_is_refused(cli, bundle, data, tagger):
    assert cli("score", data, "--model", bundle, "--unit", "entity").refused("only row", "text-classification")
    assert cli("score", data, "--model", tagger, "--unit", "word").refused("row or entity")
    assert cli("score", data, "--model", tagger, "--unit", "entity", "--loss", "f1").refused("--loss f1")


def test_a_stopped_run_resumes_to_the_same_entities(cli, tagger, tagged, monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 5)
    command = ("score", tiny.write_jsonl(Path("rows.jsonl"), tagged[:40]), "--model", tagger, "--unit", "entity")
    command += ("--precision", "int8", "--method", "mcd", "--samples", "2")
    assert cli(*command, "--out", "whole.parquet").status == 0
    interrupted(cli, *command, "--out", "again.parquet")
    assert "resuming" in cli(*command, "--out", "again.parquet").err
    assert pq.read_table("again.parquet") == pq.read_table("whole.parquet")


def test_a_review_sheet_has_each_entity_beside_its_text(tagger, tagged):
    rows = [{"text": " ".join(row["tokens"])} for row in tagged[:20]]
    result = spscore.score(rows, model=tagger, unit="entity", sort="confidence", out="review.xlsx")
    header, *cells = openpyxl.load_workbook("review.xlsx").active.values
    assert header[:6] == ("text", "entity", "start", "end", "prediction", "confidence")
    assert [text[start:end] for text, _, start, end, *_ in cells] == [row[1] for row in cells]
    assert [row[5] for row in cells] == pytest.approx(sorted(result.table["conf_maxprob"].to_pylist()))


def test_a_minimal_output_still_says_where_each_entity_is(tagger, tagged, by_row, by_entity):
    for whole, unit, column in ((by_row, "row", "entities"), (by_entity, "entity", "start")):
        assert spscore.score(tagged, model=tagger, unit=unit, store="minimal").table[column] == whole.table[column]


def test_slices_are_by_type_for_entities_and_by_the_whole_set_for_rows(by_row, by_entity):
    for result in (by_row, by_entity):
        slices = spscore.eval(result, by="prediction").slices
        expected = Counter(name or "(blank)" for name in result.table["prediction"].to_pylist())
        assert {one.value: one.rows for one in slices} == expected


def test_a_calibrator_that_reads_texts_gets_each_entity_in_its_context(tagger, tagged, encoder):
    run = {"method": "calib_t", "heldout": tagged[20:60], "calib_t_base": encoder}
    table = spscore.score(tagged[:20], model=tagger, unit="entity", **run).table
    assert len(table["conf_calib_t"].unique()) > len(table["id"].unique())


@pytest.mark.parametrize(("calibrated", "scored"), [("entity", "row"), ("row", "entity")])
def test_a_run_says_that_the_threshold_is_for_the_other_unit(tagger, tagged, calibrated, scored):
    shutil.copytree(tagger, "artifacts/model")
    spscore.calibrate(tagged, target_coverage=0.5, unit=calibrated)
    with pytest.raises(spscore.InputError, match=f"--unit {calibrated}"):
        spscore.score(tagged[:5], unit=scored)
    assert "abstain" not in spscore.score(tagged[:5], unit=scored, ignore_threshold=True).table.column_names


def test_the_report_does_not_blame_a_threshold_for_spurious_entities_all_being_wrong(tagger, tagged, tagged_heldout):
    shutil.copytree(tagger, "artifacts/model")
    spscore.calibrate(tagged_heldout, target_risk=0.5, unit="entity")
    spscore.report(spscore.score(tagged, unit="entity"), out="report.html")
    page = Path("report.html").read_text()
    assert "By prediction" in page
    assert "By label" not in page
    assert "where label is" not in page


def test_a_table_that_cannot_be_split_says_what_to_give_instead(tagger, tagged, cli):
    spscore.score(tagged[:20], model=tagger, unit="entity", out="entities.csv")
    assert cli("eval", "entities.csv", "--unit", "entity").refused("entities.csv", "leave --unit out", "Parquet dump")


def test_predictor_never_joins_examples_of_one_word_into_a_sentence(tagger, tagged):
    shutil.copytree(tagger, "artifacts/model")
    spscore.calibrate(tagged, target_coverage=0.5)
    examples = [{"sentence_id": 1, "tokens": word} for word in ("cat", "dog")]
    assert len(spscore.Predictor().predict_many(examples)) == 2
