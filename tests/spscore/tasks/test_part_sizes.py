"""With --unit, a long kept cell is held once for its example, and not once for each part."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import spscore
from spscore.render.result import dump_of
from spscore.scoring.dumps import join_dumps
from spscore.store.dictionaries import BATCH_BYTES, coalesced, decoded_batches

BUNDLES = Path(__file__).parents[2] / "fixtures" / "v3" / "workflows"
NOTE = 50_000


def tagged(words, length=NOTE):
    lists = {"tokens": ["Ada"] * words, "tags": ["B-PER"] * words, "predictions": ["B-PER"] * words}
    return [lists | {"id": f"{words} {ord(c)}", "scores": [0.9] * words, "note": c * length} for c in "aé"]


def test_a_tables_entities_share_their_rows_cells_in_memory_and_on_disk():
    result = spscore.eval(tagged(500), unit="entity", out="parts.parquet", sort="confidence")
    for table in (result.table, pq.read_table("parts.parquet")):
        assert (len(table), table["note"][0].as_py(), table["note"][-1].as_py()) == (1000, "a" * NOTE, "é" * NOTE)
        assert table["note"].nbytes < 10 * NOTE
    assert pq.read_metadata("parts.parquet").row_group(0).total_byte_size < 100 * NOTE
    assert max(batch.nbytes for batch in decoded_batches(result.table, 4096)) < 2 * BATCH_BYTES


@pytest.mark.parametrize(("task", "unit"), [("tagging", "entity"), ("multi-label", "label")])
def test_a_runs_parts_share_their_examples_cells(task, unit):
    rows = [json.loads(line) for line in (BUNDLES / task / "test.jsonl").read_text().splitlines()][:40]
    rows = [row | {"note": "a" * 4 * NOTE} for row in rows]
    table = spscore.score(rows, model=BUNDLES / task / "bundle", unit=unit, keep="note", method="maxprob").table
    assert table["note"].nbytes < len(table) * NOTE
    assert table["note"][-1].as_py() == rows[-1]["note"]


def test_short_cells_stay_plain_and_can_be_joined_with_shared_ones():
    short, long = (dump_of(spscore.eval(rows, unit="entity")) for rows in (tagged(2, 1), tagged(100)))
    assert short.table["note"].type == "string"
    assert join_dumps([short, long]).texts("note").to_pylist()[3:5] == ["é", "a" * NOTE]
    gaps = long.table["note"].take([None, 0, None, 0])
    assert coalesced(gaps, short.table["note"]).to_pylist() == ["a", "a" * NOTE, "é", "a" * NOTE]


def test_shared_cells_are_sliced_by_and_written_out_in_full():
    spscore.eval(tagged(50), unit="entity", by="note", out="parts.csv")
    text = Path("parts.csv").read_bytes().decode()
    assert (text[0], text.count("é")) == ("\ufeff", 50 * NOTE)
