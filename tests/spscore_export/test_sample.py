"""`export --sample`: int8 from the user's own texts."""

import random
from pathlib import Path

import pytest

import spscore
from spscore.data.options import ReadOptions
from spscore.store.bundle import read_manifest
from spscore_export.checkpoint import open_checkpoint
from spscore_export.sample import read_sample
from tests import tiny


def test_int8_is_made_from_the_sample_and_measured_on_it_and_fp32_stays_as_it_is(cli, checkpoint, bundle):
    rows = [{"a": row["premise"], "b": row["hypothesis"], "label": "?"} for row in tiny.pairs(150)]
    command = ["export", checkpoint, "--sample", tiny.write_jsonl(Path("mine.jsonl"), rows)]
    assert "measured on rows of mine.jsonl" in cli(*command, "--columns", "text=a,text2=b").out
    sampled, usual = read_manifest(Path("artifacts/model")), read_manifest(bundle)
    assert sampled.files == usual.files
    assert sampled.precisions["int8"].files != usual.precisions["int8"].files
    assert sampled.precisions["int8"].agreement.rows == len({row["a"] for row in rows}) // 2
    assert 0 < sampled.precisions["int8"].agreement.mean_change < 0.01


def test_the_two_halves_share_no_premise_and_do_not_depend_on_the_order_of_the_rows(checkpoint):
    rows, model = tiny.pairs(3000), open_checkpoint(str(checkpoint), None, None, None)
    sample = read_sample(tiny.write_jsonl(Path("rows.jsonl"), rows), ReadOptions(), model)
    random.Random(0).shuffle(rows)
    assert read_sample(tiny.write_jsonl(Path("rows.jsonl"), rows), ReadOptions(), model) == sample
    observed, compared = ({row[0][0] for row in half} for half in (sample.to_observe, sample.to_compare))
    assert (len(observed), len(compared), observed & compared) == (200, 200, set())


def test_a_question_is_compared_over_its_own_options():
    generator = random.Random(0)
    rows = [
        {"question": f"who {tiny.sentence(generator)}", "choices": generator.sample(tiny.WORDS, 2 + n % 2)}
        for n in range(30)
    ]
    source = tiny.checkpoint(Path("source"), head="MultipleChoice")
    agreement = read_manifest(spscore.export(source, sample=tiny.write_jsonl(Path("q.jsonl"), rows))).precisions
    assert agreement["int8"].agreement.rows == 15
    assert agreement["int8"].agreement.mean_change > 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sample", "few.jsonl"], "has 4 different first texts, and --sample needs 20"),
        (["--sample", "single.jsonl"], "add a column hypothesis"),
        (["--sample", "absent.jsonl"], "absent.jsonl"),
        (["--sheet", "first"], "only to --sample"),
    ],
)
def test_a_sample_that_cannot_serve_is_refused(cli, checkpoint, flags, words):
    tiny.write_jsonl(Path("few.jsonl"), tiny.pairs(12))
    tiny.write_jsonl(Path("single.jsonl"), [{"text": row["premise"]} for row in tiny.pairs(90)])
    assert cli("export", checkpoint, *flags).refused(words)
    assert not Path("artifacts/model").exists()


def test_long_texts_are_cut_so_that_twenty_rows_are_compared():
    generator = random.Random(0)
    source = tiny.checkpoint(Path("source"), "modernbert", max_position_embeddings=1200, num_hidden_layers=1)
    rows = [{"premise": " ".join(generator.choices(tiny.WORDS, k=1200)), "hypothesis": "a cat"} for _ in range(60)]
    bundle = spscore.export(source, max_length=1200, sample=tiny.write_jsonl(Path("long.jsonl"), rows))
    assert read_manifest(bundle).precisions["int8"].agreement.rows >= 20
