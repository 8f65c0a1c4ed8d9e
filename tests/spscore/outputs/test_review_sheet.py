"""The review queue: `score --keep all --sort confidence --top K --out review.xlsx`."""

import datetime
import logging
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from scipy import special

import spscore
from spscore.outputs import arrangement, review_sheet
from spscore.store import dump_stream
from tests import tiny
from tests.spscore.tasks.test_extractive_qa import questions

pytestmark = pytest.mark.usefixtures("own_bundle")

OWN = {
    "Ticket": [101, 102, 103],
    "amount": [12.5, "n/a", 7],
    "opened": [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2, 9, 30), None],
    "urgent": [True, False, True],
    "postcode": ["01234", "98765", "007"],
    "note": ["=1+1", "#N/A", "@home\nsecond line"],
    "confidence": ["high", "low", None],
}


def columns_of(path):
    sheet = openpyxl.load_workbook(path).active
    return sheet, {column[0].value: column[1:] for column in sheet.columns}


def values(cells):
    return [cell.value for cell in cells]


def with_texts(columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame(columns).join(pd.DataFrame(tiny.pairs(rows)))


def test_a_workbooks_own_columns_come_first_with_their_types_and_formats():
    book, texts = openpyxl.Workbook(), tiny.pairs(3)
    book.active.append([*OWN, "share", "code", *texts[0]])
    for *cells, pair in zip(*OWN.values(), texts, strict=True):
        book.active.append([*cells, 0.125, 7, *pair.values()])
    for row in list(book.active.rows)[1:]:
        row[1].number_format, row[5].data_type, row[7].number_format, row[8].number_format = (
            "#,##0.00",
            "s",
            "0.0%",
            "000",
        )
    book.save("tickets.xlsx")

    spscore.score("tickets.xlsx", keep="all", out="review.xlsx")
    sheet, columns = columns_of("review.xlsx")
    assert list(columns)[: len(OWN) + 6] == [*OWN, "share", "code", *texts[0], "prediction", "spscore_confidence"]
    assert {name: values(columns[name]) for name in OWN} == OWN
    assert {cell.data_type for cell in columns["note"]} == {"s"}
    shown = [(columns[name][0].value, columns[name][0].number_format) for name in ("amount", "share", "code")]
    assert shown == [(12.5, "#,##0.00"), (0.125, "0.0%"), (7, "000")]
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", sheet.dimensions)
    assert spscore.score("tickets.xlsx", keep="all").table["Ticket"].to_pylist() == ["101", "102", "103"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", "-20", ""], [1, -20, None]),
        (["12.50", "3.00", "0.99"], [12.5, 3, 0.99]),
        (["2024-03-01", "", "2024-12-31"], [datetime.datetime(2024, 3, 1), None, datetime.datetime(2024, 12, 31)]),
        (["1900-01-01", "1900-03-01"], [datetime.datetime(1900, 1, 1), datetime.datetime(1900, 3, 1)]),
        (["1.1", "1.10", "2"], None),
        (["01234", "98765", "1"], None),
        (["12345678901234567890", "1", "2"], None),
        (["1e+10", "2", "3"], None),
        (["12", "12a", "3"], None),
    ],
)
def test_a_csv_column_becomes_values_only_if_nothing_is_lost(texts, expected):
    with_texts({"own": texts}).to_csv("tickets.csv", index=False)
    spscore.score("tickets.csv", out="review.xlsx")
    assert values(columns_of("review.xlsx")[1]["own"]) == (expected or texts)


def test_any_text_reads_back_as_it_was_and_a_long_one_is_cut_with_a_warning(caplog):
    lookalikes = ["123", "true", "+31 20 123", "{=1+1}", "https://example.com/a", "<r>a & b</r>"]
    texts = [*lookalikes, "bell\x07 and\r\nreturn", "_x0041_", "_x0041_x0042_", " spaced ", "x" * 40_000]
    spscore.score(with_texts({"own": texts}), out="review.xlsx")
    cells = columns_of("review.xlsx")[1]["own"]
    assert [unescape(cell.value) for cell in cells] == [text[:32_767] for text in texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert [cell.value for cell in cells if cell.quotePrefix] == ["+31 20 123"]
    assert all(part in caplog.text for part in ("review.xlsx", "1 text", "32,767"))


def test_each_text_that_is_too_long_is_counted_and_no_emoji_is_cut_in_half(caplog):
    spscore.eval({"confidence": [0.1, 0.2, 0.3], "own": ["😀" * 20_000, "short", "😀" * 20_000]}, out="review.xlsx")
    assert values(columns_of("review.xlsx")[1]["own"]) == ["😀" * 16_383, "short", "😀" * 16_383]
    assert "2 texts" in caplog.text


def test_a_long_sheet_states_its_size_and_keeps_times_and_headings_that_look_like_markup():
    times = [datetime.time(n % 24, 30) for n in range(2500)]
    spscore.eval({"confidence": np.linspace(0, 1, 2500), "<r>at</r>": times}, out="review.xlsx")
    # In this mode, openpyxl reads only as many rows as the sheet says that it has.
    header, *rows = openpyxl.load_workbook("review.xlsx", read_only=True).active.values
    assert (header[0], [row[0] for row in rows]) == ("<r>at</r>", times)


def test_the_least_confident_rows_come_first_with_their_decisions_and_runners_up(cli, heldout_rows, caplog):
    done = spscore.calibrate(heldout_rows, target_coverage=0.6)
    new = pd.DataFrame(tiny.pairs(60, seed=5)).assign(customer=range(60))
    new.to_excel("new.xlsx", index=False)
    run = cli("score", "new.xlsx", "--keep", "all", "--sort", "confidence", "--top", 3, "--out", "review.xlsx")
    assert (run.status, "warning" in run.err, "--columns label=" in run.err) == (0, False, True)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    queue = pd.read_excel("review.xlsx")
    probabilities = special.softmax(np.stack(spscore.score(new).table["logits"].to_pylist()), axis=1)[queue.customer]
    assert queue.confidence.is_monotonic_increasing
    assert queue.premise.tolist() == new.premise[queue.customer].tolist()
    assert queue.decision.tolist() == np.where(queue.confidence < done.threshold, "review", "answered").tolist()
    ranked = queue[["prediction", "runner_up_1", "runner_up_2"]].to_numpy()
    assert (ranked == np.array(tiny.NLI)[np.argsort(-probabilities)]).all()
    shares = queue[["confidence", "runner_up_1_probability", "runner_up_2_probability"]]
    np.testing.assert_allclose(shares, -np.sort(-probabilities), atol=1e-5)


@pytest.mark.parametrize("out", ["sorted.parquet", "sorted.csv", "sorted.jsonl"])
def test_other_outputs_are_sorted_too_and_measure_the_same(data, out):
    plain, result = spscore.score(data), spscore.score(data, sort="confidence", top=9, keep="all", out=out)
    frame = result.table.to_pandas()
    assert frame.conf_maxprob.is_monotonic_increasing
    assert [name for name in frame if name.startswith("runner_up")][::2] == ["runner_up_1", "runner_up_2"]
    assert result.methods == plain.methods
    assert spscore.eval(out).methods["maxprob"].auc == pytest.approx(plain.methods["maxprob"].auc)


def test_the_runners_up_of_a_question_are_answers_or_options(qa_bundle, choice_bundle):
    frame = spscore.score(questions(3), model=qa_bundle, top=2).table.to_pandas()
    assert frame.runner_up_1.tolist() == [answers[1] for answers in frame.best_answers]
    rows = [{"question": "the cat", "choices": {"label": ["A", "B"], "text": ["a dog", "the bird"]}}]
    (row,) = spscore.score(rows, model=choice_bundle, top=3).table.to_pylist()
    assert ({row["prediction"], row["runner_up_1"]}, "runner_up_2" in row) == ({"A", "B"}, False)


def test_a_column_that_is_named_all_is_kept_alone():
    assert "own" not in spscore.score(with_texts({"All": [1], "own": [2]}), keep="all").table.column_names


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 12))
def test_sorting_in_parts_is_a_stable_sort(keys, block_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrangement, "BLOCK_BYTES", 256)
        patch.setattr(dump_stream, "BLOCK_ROWS", block_rows)
        spscore.eval({"confidence": np.array(keys, float)}, sort="confidence", out="sorted.parquet")
    written = pq.ParquetFile("sorted.parquet")
    assert list(map(int, written.read()["id"].to_pylist())) == sorted(range(len(keys)), key=keys.__getitem__)
    # A row has at least a confidence, two hashes and an id.
    sizes = [written.metadata.row_group(number).num_rows for number in range(written.num_row_groups)]
    assert max(sizes) <= 256 // (3 * 8 + 4)


def test_bad_requests_are_refused_before_the_model_runs(cli, data, monkeypatch):
    assert cli("score", data, "--sort", "label").refused("--sort", "confidence")
    assert cli("score", data, "--top", 0).refused("--top")
    monkeypatch.setattr(review_sheet, "MOST_ROWS", 299)
    run = cli("score", data, "--out", "review.xlsx")
    assert run.refused("299 rows", ".csv")
    assert ("rows/s" in run.err, Path("review.xlsx").exists()) == (False, False)


@pytest.mark.parametrize("step", ["zipfile.ZipFile.write", "shutil.copyfileobj"])
def test_a_disk_that_fills_while_a_sheet_is_packed_is_one_error_and_keeps_the_old_file(cli, data, monkeypatch, step):
    Path("review.xlsx").write_text("earlier")
    monkeypatch.setattr(step, Mock(side_effect=OSError(28, "No space left on device")))
    assert cli("score", data, "--out", "review.xlsx", "--limit", 3, "--force").refused("review.xlsx", "No space left")
    assert Path("review.xlsx").read_text() == "earlier"
