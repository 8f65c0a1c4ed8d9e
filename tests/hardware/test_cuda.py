"""What needs a real GPU. The expected values come from the CPU, which the other tests hold to PyTorch."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import spscore
from spscore.engine.engine import Engine
from spscore.engine.gpu_memory import upload
from spscore.engine.sequences import Sequences, Tokens
from spscore.store.bundle import open_bundle
from tests import tiny
from tests.hardware.gpu import NEEDS_CUDA, TOLERANCES
from tests.token_inputs import any_gradient, assert_near, random_sequences

pytestmark = NEEDS_CUDA

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"
# Wide enough for the weights to be shared, and long enough for every attention kernel and several chunks of a mask.
WIDE = {
    "hidden_size": 192,
    "num_attention_heads": 3,
    "num_hidden_layers": 3,
    "max_position_embeddings": 320,
    "initializer_range": 0.08,
}
DEBERTA = WIDE | {"pooler_hidden_size": 192}
MODELS = {
    "bert": ("bert", "SequenceClassification", WIDE | {"intermediate_size": 256}),
    "roberta": ("xlm-roberta", "SequenceClassification", WIDE),
    "electra": ("electra", "SequenceClassification", WIDE),
    "odd heads": ("bert", "SequenceClassification", {"hidden_size": 26}),
    "reader": ("distilbert", "QuestionAnswering", {"dim": 192, "n_heads": 3, "initializer_range": 0.08}),
    "choice": ("bert", "MultipleChoice", WIDE),
    "tagger": ("bert", "TokenClassification", WIDE),
    "deberta": ("deberta-v2", "SequenceClassification", DEBERTA),
    "traced": ("deberta-v2", "SequenceClassification", DEBERTA | {"share_att_key": False, "num_hidden_layers": 1}),
    "modernbert": ("modernbert", "SequenceClassification", WIDE | {"num_hidden_layers": 2, "mlp_dropout": 0.1}),
    "modernbert tagger": ("modernbert", "TokenClassification", WIDE | {"attention_dropout": 0.1}),
    "bart": ("bart", "SequenceClassification", {"d_model": 192, "init_std": 0.08}),
}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in MODELS])
def exported(request, tmp_path_factory):
    family, head, settings = MODELS[request.param]
    source = tiny.checkpoint(tmp_path_factory.mktemp("source"), family, head=head, **settings)
    return open_bundle(spscore.export(source, out=tmp_path_factory.mktemp("bundle")))


def inputs(bundle, count=60):
    generator, longest = np.random.default_rng(0), bundle.manifest.max_length
    lengths = [longest, 1, *generator.integers(2, longest, count // 3), *generator.integers(2, 20, count)]
    return random_sequences(bundle, lengths, generator)


def column(result, name):
    return np.array(result.table[name].to_pylist())


@pytest.mark.parametrize("precision", list(TOLERANCES))
def test_logits_samples_and_hidden_states_are_the_cpus_in_any_batch(exported, precision):
    sequences = inputs(exported)
    expected = Engine(exported).score(sequences, 3, states=True)
    for batch_tokens in (1, 700, None):
        engine = Engine(exported, "cuda", precision, batch_tokens=batch_tokens)
        assert_near(engine.score(sequences, 3, states=True), expected, TOLERANCES[precision])


@pytest.mark.parametrize("precision", list(TOLERANCES))
def test_the_backward_pass_is_the_cpus_in_any_batch(exported, precision):
    if exported.manifest.route != "tuned":
        pytest.skip("a traced graph has no backward pass")
    sequences = inputs(exported)
    expected = Engine(exported).score(sequences, gradient=any_gradient)
    for batch_tokens in (1, 700, None):
        engine = Engine(exported, "cuda", precision, batch_tokens=batch_tokens)
        assert_near(engine.score(sequences, gradient=any_gradient), expected, 3 * TOLERANCES[precision])


def test_weights_are_rounded_to_fp16_as_numpy_rounds_them():
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (exact[:-1] + exact[1:]) / 2
    weights = np.stack([exact[1:], ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]).T
    rounded = upload(0, weights, np.dtype(np.float16)).numpy()
    assert rounded.flags.c_contiguous
    np.testing.assert_array_equal(rounded, weights.astype(np.float16), strict=True)


def test_the_same_run_gives_the_same_bits(exported):
    sequences = inputs(exported, 300)
    runs = [Engine(exported, "cuda", "fp16", batch_tokens=2000).score(sequences, 2) for _ in range(2)]
    assert_near(*runs, tolerance=0)


def test_a_token_beyond_the_embeddings_is_refused(exported):
    beyond = Sequences.of([Tokens(np.array([5, len(tiny.VOCABULARY)]), np.zeros(2, np.int64))])
    with pytest.raises(spscore.InputError, match="added to the tokenizer"):
        Engine(exported, "cuda").score(beyond)


@pytest.mark.parametrize(
    ("folder", "precision", "passes"), [("bundle", "fp32", 3), ("bundle", "tf32", 3), ("additions/bundle", "fp16", 0)]
)
def test_the_first_releases_graphs_run(folder, precision, passes):
    stored = open_bundle(FIXTURES / folder)
    expected = Engine(stored).score(inputs(stored), passes, states=True)
    assert_near(
        Engine(stored, "cuda", precision).score(inputs(stored), passes, states=True), expected, TOLERANCES[precision]
    )


def test_auto_takes_cuda_and_gives_the_cpus_confidences(bundle, rows):
    cpu, cuda = (spscore.score(rows, model=bundle, method="mcd", device=device) for device in ("cpu", "auto"))
    assert (cuda.device, spscore.doctor().device) == ("cuda", "cuda")
    for name in ("conf_maxprob", "conf_mcd"):
        np.testing.assert_allclose(column(cuda, name), column(cpu, name), atol=1e-4)


@pytest.mark.parametrize("precision", list(TOLERANCES))
def test_answers_are_found_across_windows(qa_bundle, precision):
    generator = random.Random(0)
    asked = [{"question": "who", "context": tiny.haystack(generator, words, True)} for words in range(5, 400, 17)]
    cpu, cuda = (
        spscore.score(asked, model=qa_bundle, method="mcd", samples=3, **options)
        for options in ({"device": "cpu"}, {"device": "cuda", "precision": precision})
    )
    assert set(column(cuda, "prediction")) == {"Bird"}
    np.testing.assert_allclose(column(cuda, "conf_mcd"), column(cpu, "conf_mcd"), atol=TOLERANCES[precision])


def test_a_threshold_for_fast_records_fp16_and_serves_a_predictor(own_bundle, heldout, rows):
    assert spscore.calibrate(heldout, method="auto", target_coverage=0.5, precision="fast", device="cuda:0").met
    scored, predictor = spscore.score(rows[:40], precision="fast"), spscore.Predictor(device="cuda")
    assert "precision:fp16" in scored.signature
    decisions = [predictor.predict(row) for row in rows[:40]]
    np.testing.assert_allclose([one.confidence for one in decisions], column(scored, "conf_auto"), atol=0.02)


def test_a_gpu_that_is_not_there_is_refused(cli, own_bundle, data):
    assert cli("score", data, "--device", "cuda:99").refused("no GPU number 99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no CUDA")
def test_calib_t_is_trained_and_run_on_the_gpu(bundle, encoder, heldout, rows):
    model = shutil.copytree(bundle, "copy")
    spscore.calibrate(heldout, model=model, method="calib_t", calib_t_base=encoder, precision="fp16", device="cuda:0")
    cpu, cuda = (
        spscore.score(rows, model=model, method="calib_t", precision="fp16", device=d) for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(column(cuda, "conf_calib_t"), column(cpu, "conf_calib_t"), atol=0.01)
