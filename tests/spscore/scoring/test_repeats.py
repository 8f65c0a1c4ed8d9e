import random
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore.data import table
from spscore.scoring import repeats, runner
from tests import tiny


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 16)
    monkeypatch.setattr(table, "BLOCK_ROWS", 32)


def with_repeats(distinct, count, seed):
    drawn = random.Random(seed).choices(range(len(distinct)), k=count)
    return drawn, [distinct[number] | {"id": f"r{place}", "desk": f"d{place}"} for place, number in enumerate(drawn)]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(3))
def test_a_repeated_row_is_run_once_and_keeps_its_own_id_and_kept_cells(bundle, checkpoint, batches, seed):
    distinct = tiny.pairs(40, seed)
    drawn, rows = with_repeats(distinct, 150, seed)
    dump = spscore.score(tiny.write_jsonl(Path("rows.jsonl"), rows), model=bundle, keep="desk").table
    assert sum(batches.plain) == len({tuple(distinct[number].values()) for number in drawn})
    assert dump["id"].to_pylist() == [row["id"] for row in rows]
    assert dump["desk"].to_pylist() == [row["desk"] for row in rows]
    expected = tiny.pytorch_logits(checkpoint, distinct).numpy()[drawn]
    np.testing.assert_allclose(dump["logits"].to_pylist(), expected, atol=1e-4)


def test_the_same_text_is_judged_by_each_rows_own_label(bundle):
    (pair,) = tiny.pairs(1)
    labels = 2 * [*tiny.NLI, None]
    dump = spscore.score([pair | {"label": label} for label in labels], model=bundle).table
    assert dump["label"].to_pylist() == labels
    assert dump["correct"].to_pylist() == [label and label == dump["prediction"][0].as_py() for label in labels]


def test_past_the_limit_on_waiting_scores_the_most_repeated_rows_are_run_once(bundle, batches, monkeypatch):
    monkeypatch.setattr(repeats, "MOST_ORIGINALS", 1)
    rare, common = tiny.pairs(2)
    spscore.score([rare, common, rare, common, common, common], model=bundle)
    assert sum(batches.plain) == 3


@pytest.mark.usefixtures("small_chunks")
def test_a_stopped_run_with_repeats_resumes_to_the_same_dump(bundle, journal_of, batches):
    data = tiny.write_jsonl(Path("rows.jsonl"), with_repeats(tiny.pairs(40), 150, 0)[1])
    unbroken = spscore.score(data, model=bundle, method="mcd_lite").table
    journal_of(data, model=bundle, method="mcd_lite")
    batches.plain.clear()
    assert spscore.score(data, model=bundle, method="mcd_lite", out="stopped.parquet").table.equals(unbroken)
    assert not batches.plain
