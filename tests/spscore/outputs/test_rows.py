import csv
import json
from pathlib import Path

import pytest

import spscore

NOTES = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "007", 'café; "x"\ny']

pytestmark = pytest.mark.usefixtures("small_forests")


@pytest.fixture
def noted(rows):
    return [row | {"id": note, "=Note": note} for row, note in zip(rows, NOTES, strict=False)]


def test_text_in_csv_cannot_become_a_formula(bundle, noted):
    spscore.score(noted, model=bundle, keep="note", out="out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    expected = ["'" + note for note in NOTES[:6]] + NOTES[6:]
    assert [row["'=Note"] for row in written] == [row["id"] for row in written] == expected


def test_json_lines_hold_the_dumps_values_and_the_kept_columns_unchanged(bundle, noted):
    result = spscore.score(noted, model=bundle, keep=["=Note", "label"], out="out.jsonl")
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["=Note"] for row in written] == NOTES
    assert [row["input_label"] for row in written] == [row["label"] for row in noted]
    assert [row["conf_maxprob"] for row in written] == result.table["conf_maxprob"].to_pylist()


@pytest.mark.parametrize(("note", "start"), [("plain", b'"id"'), ("café", b'\xef\xbb\xbf"id"')])
def test_csv_is_marked_as_utf_8_where_excel_needs_it_and_says_how_methods_were_fitted(bundle, rows, note, start):
    spscore.score([row | {"id": note} for row in rows[:9]], model=bundle, method="calib_c", out="out.csv")
    assert Path("out.csv").read_bytes().startswith(start)
    assert Path("out.csv").read_bytes().count(b"cross-fitted") == 9
