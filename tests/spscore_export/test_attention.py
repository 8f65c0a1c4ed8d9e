"""Each kind of attention, on inputs that are longer than the proof's."""

from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest
import torch

import spscore
from spscore.engine.batching import pad
from spscore.engine.engine import Engine
from spscore.engine.keys import dropout_keys
from spscore.store.bundle import open_bundle
from spscore_export.architectures.catalog import describe
from spscore_export.backward import autograd_variances
from spscore_export.checkpoint import open_checkpoint
from spscore_export.graphs.attention.rotary import Windows
from spscore_export.graphs.tuned import tuned_graphs
from spscore_export.graphs.writer import Writer
from spscore_export.proof import _replay
from tests import tiny
from tests.token_inputs import assert_near, random_sequences

LONG = {"max_position_embeddings": 400, "initializer_range": 0.2}
MODELS = {
    "narrow window": ("modernbert", {"classifier_pooling": "mean"}),
    "wide window": ("modernbert", {"local_attention": 140, "attention_bias": True, "mlp_bias": True}),
    "no positions": ("bert", {"num_hidden_layers": 4}),
    "distances past the table": ("deberta-v2", {"max_relative_positions": 100}),
}
LENGTHS = [1, 2, 64, 65, 192, 193, 256, 321, 400]


@pytest.mark.parametrize(("family", "settings"), MODELS.values(), ids=MODELS)
def test_logits_samples_and_variances_are_pytorchs_at_every_length_in_both_layouts(family, settings):
    source = str(tiny.checkpoint(Path("source"), family, **LONG | settings))
    bundle, checkpoint = open_bundle(spscore.export(source, dropout=0.1)), open_checkpoint(source, None, None, 0.1)
    sequences, sites = random_sequences(bundle, LENGTHS, np.random.default_rng(0)), _sites(checkpoint)
    got, keys = Engine(bundle).score(sequences, 1, states=True), dropout_keys(sequences, 0, 1)[:, 0]
    for row, key in enumerate(keys):
        plain = checkpoint.network.logits(pad([sequences[row]], checkpoint.pad_id))[0]
        np.testing.assert_allclose(got.logits[row], plain, atol=1e-4)
        np.testing.assert_allclose(got.samples[row, 0], _replay(checkpoint, sequences[row], key, sites), atol=1e-4)
    padded = Engine(bundle, cuda_graphs=True, batch_tokens=4000)
    assert_near(padded.score(sequences, 1, states=True), got, 1e-4)
    runs = [
        autograd_variances(checkpoint, describe(checkpoint.network.model), sequences[row]) for row in range(len(keys))
    ]
    for engine in (Engine(bundle), padded):
        variances = engine.score(
            sequences, gradient=lambda rows, _: np.vstack([runs[row][0] for row in rows])
        ).variances
        np.testing.assert_allclose(variances, [expected for _, expected in runs], rtol=2e-3)
    assert bundle.manifest.precisions.keys() == {"int8", "fp16"}
    assert_near(Engine(bundle, precision="int8").score(sequences, 1, states=True), got, 0.15)


def test_the_layout_for_cuda_gives_the_same_samples_at_each_length_even_past_a_gain_of_zero():
    network = tiny.model(head="TokenClassification", num_hidden_layers=3, max_position_embeddings=203)
    with torch.no_grad():
        network.bert.encoder.layer[0].output.LayerNorm.weight[3] = 0
    network.save_pretrained("source")
    tiny.tokenizer().save_pretrained("source")
    bundle = open_bundle(spscore.export("source"))
    # Run one at a time, these cut a mask's chunks into pieces of 8, 16, 32 and 64 elements, and of 1.
    sequences = random_sequences(bundle, [5, 70, 80, 96, 128, 203], np.random.default_rng(0))
    for_cuda = Engine(bundle, cuda_graphs=True, batch_tokens=1)
    assert bundle.manifest.cuda_graphs
    assert_near(for_cuda.score(sequences, 2), Engine(bundle).score(sequences, 2), 1e-4)


def _sites(checkpoint):
    return tuned_graphs(describe(checkpoint.network.model)).sites


def test_local_attentions_scores_grow_with_the_length_and_not_with_its_square():
    writer = Writer(None, padded=False)
    writer.output("bias", Windows(writer, heads=1, reach=64).score_bias, "queries", "keys")
    session = ort.InferenceSession(ir.to_proto(writer.builder.finish()).SerializeToString())
    for tokens in (100, 1000, 8192):
        (bias,) = session.run(None, dict.fromkeys(("input_ids", "attention_mask"), np.ones((1, tokens), np.int64)))
        assert bias.size <= 192 * (tokens + 63)
        seen = (bias == 0).sum(axis=-1).ravel()[:tokens]
        assert seen.tolist() == [min(i + 64, tokens - 1) - max(i - 64, 0) + 1 for i in range(tokens)]
