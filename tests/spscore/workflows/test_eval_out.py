"""`eval --out`: a review queue, or the rows with their decisions, from a dump or a table of scores."""

import datetime
import logging
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import spscore

TICKETS = pd.DataFrame(
    {
        "id": [11, 12, 13],
        "confidence": [0.9, 0.5, 0.7],
        "postcode": ["01234", "98765", "007"],
        "opened": [datetime.datetime(2024, 3, day, 9, 30) for day in (1, 2, 3)],
        "prediction": ["billing", "=1+1", "tech"],
        "group": ["a", "b", "c"],
    }
)


def sheet_rows(path="review.xlsx"):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "memory"])
def test_a_tables_own_columns_come_first_with_their_types_and_no_labels_are_no_warning(form, caplog):
    source = TICKETS if form == "memory" else f"week.{form}"
    if form != "memory":
        getattr(TICKETS, {"xlsx": "to_excel"}.get(form, f"to_{form}"))(source, index=False)
    if form == "xlsx":
        book = openpyxl.load_workbook(source)
        book.active["E3"].data_type = "s"
        book.save(source)
    assert spscore.eval(source, threshold=0.6, sort="confidence", out="review.xlsx").out == "review.xlsx"
    assert [row[7] for row in sheet_rows()] == ["label", None, None, None]
    assert [row[:7] for row in sheet_rows()] == [
        ("id", "postcode", "opened", "group", "prediction", "confidence", "decision"),
        (12, "98765", datetime.datetime(2024, 3, 2, 9, 30), "b", "=1+1", 0.5, "review"),
        (13, "007", datetime.datetime(2024, 3, 3, 9, 30), "c", "tech", 0.7, "answered"),
        (11, "01234", datetime.datetime(2024, 3, 1, 9, 30), "a", "billing", 0.9, "answered"),
    ]
    assert openpyxl.load_workbook("review.xlsx").active["E2"].data_type == "s"
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_skipped_row_moves_no_cell_to_another_row_and_a_score_past_one_is_no_percentage():
    Path("week.csv").write_text("note,confidence,correct\na,90,1\nb,NaN,1\n\nc,70,0\n")
    spscore.eval("week.csv", skip_bad_rows=True, sort="confidence", out="review.xlsx")
    assert [row[:3] for row in sheet_rows()] == [("note", "correct", "confidence"), ("c", 0, 70), ("a", 1, 90)]
    assert "%" not in openpyxl.load_workbook("review.xlsx").active["C2"].number_format


def test_a_tables_probabilities_give_runners_up():
    table = {"p_cat": [0.1, 0.7], "p_dog": [0.6, 0.1], "p_bird": [0.3, 0.2]}
    spscore.eval(table, top=2, out="review.xlsx")
    written = pd.read_excel("review.xlsx")
    assert written[["prediction", "runner_up_1"]].to_numpy().tolist() == [["dog", "bird"], ["cat", "bird"]]
    assert written.runner_up_1_probability.tolist() == pytest.approx([0.3, 0.2])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_written_table_has_its_decisions_and_measures_as_before(suffix):
    generator = np.random.default_rng(0)
    confidence = generator.uniform(size=400)
    table = pd.DataFrame({"confidence": confidence, "correct": generator.uniform(size=400) < confidence})
    first = spscore.eval(table[:200], heldout=table[200:], threshold=0.5, out=f"decided.{suffix}")
    again = spscore.eval(first.out)
    assert again.answered.rows == (confidence[:200] >= 0.5).sum()
    assert again.methods["confidence"].auc == first.methods["confidence"].auc
    assert "p_correct" in again.table.column_names


def test_a_dumps_queue_is_the_one_that_score_writes(own_bundle, rows):
    tickets = [row | {"id": f"T{n}", "amount": n / 4} for n, row in enumerate(rows)]
    spscore.score(tickets, keep="all", top=2, out="test.parquet")
    spscore.calibrate("test.parquet", target_coverage=0.5)
    spscore.score(tickets, sort="confidence", top=3, out="scored.xlsx")
    spscore.eval("test.parquet", model=own_bundle, sort="confidence", top=3, out="review.xlsx")
    assert sheet_rows() == sheet_rows("scored.xlsx")


def test_what_cannot_be_written_is_refused(cli):
    for name in ("a.csv", "b.csv"):
        TICKETS.to_csv(name, index=False)
    assert cli("eval", "a.csv", "--sort", "confidence").refused("--out")
    assert cli("eval", "a.csv", "--out", "a.csv").refused("a.csv", "input")
    assert cli("eval", "a.csv", "--heldout", "b.csv", "--out", "b.csv").refused("b.csv", "input")
    assert cli("eval", "a.csv", "b.csv", "--out", "c.csv").refused("--out", "`eval`")
    assert cli("eval", "a.csv", "--out", "c.txt").refused(".xlsx")
    assert cli("eval", "a.csv", "--top", 2, "--out", "c.csv").refused("--top", "probabilities")


@pytest.mark.parametrize(("method", "expected"), [(None, [0.5, 0.7, 0.9]), ("judge", [0.1, 0.2, 0.3])])
def test_a_tables_further_confidence_takes_the_place_of_its_main_one_only_if_it_is_named(method, expected):
    spscore.eval(TICKETS.assign(conf_judge=[0.1, 0.3, 0.2]), method=method, sort="confidence", out="review.xlsx")
    assert pd.read_excel("review.xlsx").confidence.tolist() == expected


def test_columns_that_share_a_name_are_not_left_out_silently(warned):
    Path("week.csv").write_text("note,note,confidence\na,b,0.9\n")
    spscore.eval("week.csv", out="review.xlsx")
    assert warned("week.csv", '"note"')


def test_an_unlabelled_log_is_led_by_maxprob_and_gets_no_warning(caplog):
    log = [{"id": "a", "prediction": "Paris", "logprobs": [-0.1, -0.2]}]
    spscore.eval(log, out="review.xlsx")
    assert pd.read_excel("review.xlsx").confidence.tolist() == pytest.approx([np.exp(-0.3)])
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
