"""Batches as large as a real run makes them, and inputs long enough to meet the limits of CUDA's kernels.

A row's outputs do not depend on its batch. So the GPU gets many copies of a few rows, and the CPU runs each row once.
"""

import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import spscore
from benchmarks.generated import without_int8
from spscore.engine.engine import CUDA_BATCH_TOKENS, CUDA_DROPOUT_BATCH_TOKENS, CUDA_STREAMS, Engine, Outputs
from spscore.engine.language.decoding import Ending
from spscore.engine.language.engine import LanguageEngine
from spscore.engine.language.inputs import Prompts
from spscore.store.bundle import open_bundle
from tests import tiny, tiny_language
from tests.hardware.gpu import NEEDS_CUDA, TOLERANCES
from tests.token_inputs import assert_near, random_sequences

pytestmark = NEEDS_CUDA

PASSES = 2
BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "initializer_range": 0.04}
MANY_HEADS = {"hidden_size": 128, "num_attention_heads": 16, "initializer_range": 0.1}
MODERN = {"hidden_size": 128, "num_attention_heads": 2, "initializer_range": 0.1, "local_attention": 128}
# Each model has its family, its settings, and the lengths that fill a batch. The last is its --max-length.
MODELS = {
    "bert-base": ("bert", BASE, [23, 128, 203, 512]),
    "deberta": ("deberta-v2", MANY_HEADS | {"pooler_hidden_size": 128}, [128, 510]),
    "long": ("xlm-roberta", MANY_HEADS, [1030, 4096]),
    "modernbert": ("modernbert", MODERN | {"attention_dropout": 0.1, "num_hidden_layers": 4}, [23, 203, 1024]),
    "long modernbert": ("modernbert", MODERN | {"attention_dropout": 0.1, "num_hidden_layers": 4}, [3000, 8192]),
}


def export(name, folder):
    family, settings, lengths = MODELS[name]
    settings = {"num_hidden_layers": 3, "max_position_embeddings": lengths[-1] + 2} | settings
    source = tiny.checkpoint(folder / "source", family, **settings)
    with without_int8():
        return open_bundle(spscore.export(source, out=folder / "bundle", max_length=lengths[-1]))


def assert_copies_get_the_cpus_outputs(bundle, lengths, count, **options):
    distinct, copies = random_sequences(bundle, lengths, np.random.default_rng(0)), np.arange(count) % len(lengths)
    expected = Engine(bundle).score(distinct, PASSES)
    expected = Outputs(expected.logits[copies], expected.samples[copies])
    for precision in ("fp32", "fp16"):
        got = Engine(bundle, "cuda", precision, **options).score(distinct.take(copies), PASSES)
        assert_near(got, expected, TOLERANCES[precision])


@pytest.mark.parametrize("name", MODELS)
def test_default_batches_on_both_streams_give_the_cpus_outputs(name, tmp_path, caplog):
    bundle, tokens = export(name, tmp_path), CUDA_STREAMS * max(CUDA_BATCH_TOKENS, CUDA_DROPOUT_BATCH_TOKENS // PASSES)
    for length in MODELS[name][2]:
        assert_copies_get_the_cpus_outputs(bundle, [length, length - 3], tokens // length + 1)
    assert "now smaller" not in caplog.text


def test_more_rows_than_a_grid_holds_are_scored_under_any_batch_size(bundle):
    """The graphs for CUDA pad each row to 8 tokens, so only the others can have so many rows in a batch."""
    assert_copies_get_the_cpus_outputs(open_bundle(bundle), [1] * 5, 70_000, batch_tokens=10**6, cuda_graphs=False)


ON_A_SMALL_CARD = """
import sys
from spscore.cli.main import main
from spscore.engine import sessions
sessions.gpu_memory = lambda gpu: sessions.GpuMemory(free=2**31, total=2**31)
sys.exit(main(sys.argv[1:]))
"""


def test_a_run_that_outgrows_the_card_halves_its_batches_and_gives_the_same_confidences(tmp_path):
    bundle = export("bert-base", tmp_path).path
    rows = [{"premise": "the cat runs " * 200, "hypothesis": word} for word in tiny.WORDS[:8]]
    data = tiny.write_jsonl(tmp_path / "long.jsonl", rows)
    arguments = ["score", data, "--model", bundle, "--method", "mcd", "--device", "cuda", "--out", "small.parquet"]
    run = subprocess.run([sys.executable, "-c", ON_A_SMALL_CARD, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "now smaller" in run.stderr
    expected = spscore.score(data, model=bundle, method="mcd", device="cuda").table["conf_mcd"]
    np.testing.assert_allclose(pq.read_table("small.parquet")["conf_mcd"], expected, atol=1e-4)


@pytest.mark.parametrize(("shared", "length", "count"), [(0, 40, 5000), (0, 4000, 20), (3000, 30, 3000)])
def test_a_language_models_full_batches_give_the_cpus_outputs(tmp_path, shared, length, count):
    settings = {"hidden_size": 256, "num_attention_heads": 32, "max_position_embeddings": 4096}
    source = tiny_language.checkpoint(tmp_path / "source", initializer_range=0.1, **settings)
    bundle, generator = open_bundle(spscore.export(source, max_length=4096)), np.random.default_rng(0)
    prefix, copies = generator.integers(5, 150, shared), np.arange(count) % 2
    distinct = [np.append(prefix, generator.integers(5, 150, size)) for size in (length, length - 3)]

    def outputs(device, rows):
        engine, prompts = LanguageEngine(bundle, device), Prompts([distinct[row] for row in rows], shared)
        answers = [((5, 6), (7, 8))] * len(rows)
        chosen = engine.likelihoods(prompts, answers).log_probabilities.reshape(len(rows), -1)
        generated = [one.log_probabilities[0] for one in engine.generate(prompts, Ending(3))]
        return np.hstack([chosen, generated])

    np.testing.assert_allclose(outputs("cuda", copies), outputs("cpu", [0, 1])[copies], atol=1e-3)
