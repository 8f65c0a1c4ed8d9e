import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import spscore
from spscore.engine.engine import Engine
from spscore.engine.rewrites.loading import rewritten
from spscore.engine.sequences import Sequences, Tokens
from spscore.store.bundle import open_bundle, read_manifest
from spscore.tasks.encoder import Encoder
from spscore_export.checkpoint import open_checkpoint
from spscore_export.fp16 import Peaks
from spscore_export.int8.choice import _kept_in_fp32
from spscore_export.int8.quantised import Quantiser, rounded
from spscore_export.precisions import _agreement, _check_dropout
from tests import tiny

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


def logits(rows, bundle, column="logits", **options):
    return np.array(spscore.score(rows, model=bundle, **options).table[column].to_pylist())


@pytest.fixture(scope="module")
def unlabelled():
    return tiny.pairs(90)


@pytest.mark.parametrize(("precision", "error"), [("int8", 0.03), ("fp16", 0.003)])
def test_a_lower_precision_is_near_fp32_with_and_without_dropout(bundle, unlabelled, precision, error):
    for column, options in (
        ("logits", {}),
        ("hidden", {"store": "hidden"}),
        ("samples", {"method": "mcd", "samples": 3}),
    ):
        exact, lower = (logits(unlabelled, bundle, column, precision=p, **options) for p in ("fp32", precision))
        assert 0 < np.abs(lower - exact).mean() < error * np.abs(exact).mean()


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_lower_precision_finds_the_same_answers(qa_bundle, precision):
    rows = [{"question": "who", "context": "the cat sees " * n + "a bird in the park"} for n in range(0, 60, 7)]
    result = spscore.score(rows, model=qa_bundle, precision=precision, method="mcd", samples=2)
    assert set(result.table["prediction"].to_pylist()) == {"bird"}


def test_int8_scores_do_not_depend_on_the_batch(bundle, unlabelled):
    options = {"column": "samples", "precision": "int8", "method": "mcd", "samples": 2}
    together = logits(unlabelled, bundle, **options)
    np.testing.assert_allclose(logits(unlabelled, bundle, batch_tokens=1, **options), together, atol=1e-5)
    np.testing.assert_allclose(logits(unlabelled[::-3], bundle, threads=1, **options), together[::-3], atol=1e-5)


@given(st.integers(0, 99), st.integers(1, 140), st.booleans())
def test_no_two_neighbouring_codes_can_saturate_16_bits(seed, width, after_activation):
    generator = np.random.default_rng(seed)
    weight, inputs = (generator.standard_t(3, shape).astype("f") for shape in ((width, 5), (9, width)))
    codes = Quantiser(weight, np.zeros(5, "f"), inputs, after_activation).quantised().codes.astype(int)
    pairs = np.pad(codes, [(0, width % 2), (0, 0)]).reshape(-1, 2, 5)
    worst = [np.abs(np.einsum("i,pio->po", a, pairs)).max() for a in ([255, 255], [255, 0], [0, 255])]
    assert 255 * 126 <= max(worst) <= 2**15 - 1


def test_outlying_channels_do_not_cost_the_others_their_bits():
    generator = np.random.default_rng(0)
    weight, inputs = generator.normal(size=(64, 32)).astype("f"), generator.normal(size=(400, 64)).astype("f")
    inputs[:, 5] += 80
    inputs[:, 9] *= 25
    weight[9] /= 25
    seen, new = inputs[:200], inputs[200:]
    error = (Quantiser(weight, np.zeros(32, "f"), seen, after_activation=False).quantised()(new) - new @ weight).std()
    step = np.abs(new).max(axis=1, keepdims=True) / 127
    assert error < ((np.rint(new / step) * step - new) @ weight).std() / 8


def test_channels_that_stay_in_fp32_leave_the_rest_their_bits_after_an_activation():
    generator = np.random.default_rng(0)
    weight, inputs = generator.normal(size=(400, 8)).astype("f"), generator.random((200, 400)).astype("f")
    inputs[:, [7, 300]] *= 60
    seen, new, bias = inputs[:100], inputs[100:], np.ones(8, "f")
    quantiser = Quantiser(weight, bias, seen, after_activation=True)
    outliers = quantiser.outlying_channels()
    assert outliers.tolist() == [7, 300]
    without, kept = (quantiser.quantised(chosen)(new) - new @ weight - 1 for chosen in (None, outliers))
    assert np.abs(kept).mean() < np.abs(without).mean() / 5


@given(st.integers(0, 99))
def test_rounding_in_turn_errs_less_than_rounding_alone_on_new_inputs_like_the_observed_ones(seed):
    generator = np.random.default_rng(seed)
    exact, factors = generator.uniform(-50, 50, (70, 30)).astype("f"), generator.normal(size=(3, 70))
    seen, new = (generator.normal(size=(2, 200, 3)) @ factors + 0.1 * generator.normal(size=(2, 200, 70))).astype("f")
    assert (new @ (rounded(exact, seen.T @ seen) - exact)).std() < 0.7 * (new @ (np.rint(exact) - exact)).std()


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("albert", tiny.CONFIGS["bert"] | {"embedding_size": 16}),
        ("gpt2", {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 96, "initializer_range": 0.2}),
    ],
)
def test_a_traced_model_gets_both_lower_precisions(family, settings, unlabelled, monkeypatch):
    monkeypatch.setitem(tiny.CONFIGS, family, settings)
    bundle = spscore.export(tiny.checkpoint(Path("source"), family), dropout=0.1)
    options = {"column": "samples", "method": "mcd", "samples": 2}
    exact = logits(unlabelled, bundle, **options)
    for precision, error in (("int8", 0.05), ("fp16", 0.005)):
        lower = logits(unlabelled, bundle, precision=precision, **options)
        assert 0 < np.abs(lower - exact).mean() < error * np.abs(exact).mean()
    assert (bundle / "fp16-weights.bin").stat().st_size == 0


def test_a_traced_model_gets_no_int8_graph_that_is_not_faithful(cli, monkeypatch):
    monkeypatch.setattr("spscore.store.bundle.POOR_CHANGE", 1e-6)
    source = tiny.checkpoint(Path("source"), hidden_act="silu", num_hidden_layers=1)
    assert "int8     none. It was not faithful" in cli("export", source).out
    assert not list(Path("artifacts/model").glob("int8*"))


def test_a_dropout_graph_whose_passes_do_not_follow_fp32s_is_refused(bundle):
    exact, lower = (Engine(open_bundle(bundle), precision=precision) for precision in ("fp32", "int8"))
    inputs = Sequences.of([Encoder.of(exact.bundle).encode_one(["a", "cat"])])
    _check_dropout(lower, exact, inputs)
    lower.samples = lambda *given, seed: exact.samples(*given, seed + 1)
    with pytest.raises(spscore.InputError, match="do not follow"):
        _check_dropout(lower, exact, inputs)


def test_an_overflow_is_found_whichever_text_shows_it(checkpoint):
    model, texts = open_checkpoint(str(checkpoint), None, None, None), [["a cat"]] * 30 + [["a bird"]]
    encoded = [Tokens(ids := np.array(model.tokenizer(*text)["input_ids"]), np.zeros_like(ids)) for text in texts]
    bird = tiny.VOCABULARY.index("bird")
    model.network.model.bert.embeddings.register_forward_hook(
        lambda _, __, given, output: output + 1e4 * (given["input_ids"] == bird)[..., None], with_kwargs=True
    )
    peaks = Peaks(model)
    peaks.run(encoded[:-1])
    peaks.refuse_overflow()
    peaks.run(encoded)
    with pytest.raises(spscore.InputError, match="too near"):
        peaks.refuse_overflow()


def test_the_layers_kept_in_fp32_are_the_worst_for_their_size_and_no_more_than_needed():
    sizes = np.array([1, 4, 1, 4, 4, 4, 4])
    assert _kept_in_fp32(np.full(7, 1e-4), sizes) == set()
    assert _kept_in_fp32(np.array([1e-4, 1, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4]), sizes) == {1}
    assert _kept_in_fp32(np.array([0.5, 1, 0.1, 0.9, 0.9, 0.9, 0.9]), sizes) == {0, 1}


def test_the_recorded_agreement_foretells_new_rows_and_a_poor_one_is_warned_of(cli, own_bundle, data, unlabelled):
    exact, lower = (torch.tensor(logits(unlabelled, own_bundle, precision=p)).softmax(-1) for p in ("fp32", "int8"))
    recorded = read_manifest(own_bundle).precisions["int8"].agreement.mean_change
    assert recorded / 3 < (exact - lower).abs().sum(-1).mean() / 2 < recorded * 3
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    for change, warned in ((0.009, False), (0.02, True)):
        manifest["precisions"]["int8"]["agreement"]["mean_change"] = change
        (own_bundle / "manifest.json").write_text(json.dumps(manifest))
        assert ("Compare it with fp32" in cli("score", data, "--precision", "int8", "--limit", 3).err) == warned


def test_a_calibrator_belongs_to_one_precision_and_fp32s_outlives_a_change_to_int8(cli, own_bundle, data):
    spscore.calibrate(data, method="calib_c")
    assert cli("score", data, "--method", "calib_c", "--precision", "int8").refused("with precision fp32, not int8.")
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    del manifest["precisions"]
    (own_bundle / "manifest.json").write_text(json.dumps(manifest))
    assert spscore.score(data, method="calib_c").methods["calib_c"].fit == "bundle"


def test_a_damaged_or_missing_precision_is_refused_by_name(cli, own_bundle, data):
    (own_bundle / "int8-weights.bin").write_bytes(b"")
    assert cli("score", data, "--precision", "int8").refused("int8-weights.bin has changed")
    shutil.copytree(FIXTURES / "bundle", "earlier")
    run = cli("score", data, "--model", "earlier", "--method", "maxprob", "--precision", "int8")
    assert run.refused("no int8 graph", "Export the model again")


def test_a_precision_that_cannot_be_made_does_not_cost_the_export(cli):
    source = tiny.checkpoint(
        Path("chunked"), chunk_size_feed_forward=1, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    assert "int8     none. Making it failed" in cli("export", source).out
    assert not list(Path("artifacts/model").glob("int8*"))
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["canal"])
    tokenizer.save_pretrained(tiny.checkpoint(Path("added")))
    assert read_manifest(spscore.export("added")).precisions.keys() == {"int8", "fp16"}


def test_agreement_on_options_does_not_depend_on_a_shift_of_all_their_logits():
    exact = list(np.tile([1, 0, 0, 0], (3, 1)).astype("f"))
    lower = [exact[0], exact[1] + [0, 0, 0, 2], exact[2]]
    for shift in (0, 15):
        agreement = _agreement([row + shift for row in lower], [row + shift for row in exact], sigmoids=False)
        assert (agreement.rows, agreement.same_predictions) == (3, 2)
        assert agreement.largest_change == pytest.approx(np.e**2 / (np.e**2 + np.e + 2) - 1 / (np.e + 3))


@pytest.mark.parametrize("biases", [{"output.dense": 20_000}, {"attention.self.query": 300, "attention.self.key": 300}])
def test_a_model_too_large_for_fp16_gets_no_such_graph(cli, data, biases):
    source, network = tiny.checkpoint(Path("large")), tiny.model()
    for name, value in biases.items():
        network.bert.encoder.layer[0].get_submodule(name).bias.data[0] = value
    network.save_pretrained(source)
    assert "too near fp16's limit" in cli("export", source).out
    assert cli("score", data, "--precision", "fp16").refused("no fp16 graph", "too near")


def test_a_gated_block_too_large_for_fp16_is_shrunk_to_fit(unlabelled):
    source, network = tiny.checkpoint(Path("large"), "modernbert"), tiny.model("modernbert")
    network.model.layers[0].mlp.Wi.weight.data *= 150
    network.save_pretrained(source)
    bundle, peaks = spscore.export(source), []
    network.model.layers[0].mlp.register_forward_hook(lambda *call: peaks.append(call[2].abs().max()))
    exact = tiny.pytorch_logits(source, unlabelled[:9], network)
    np.testing.assert_allclose(logits(unlabelled[:9], bundle, precision="fp16"), exact, atol=0.02)
    graph = onnx.load(bundle / "fp16-model.onnx", load_external_data=False).graph
    scalars = [onnx.numpy_helper.to_array(one) for one in graph.initializer if not one.dims]
    (factor,) = (float(value) for value in scalars if value.dtype == np.float16 and 0 < value < 1)
    assert max(peaks) > 65504 > 4 * factor * max(peaks)


def test_batches_shrink_where_memory_runs_out(bundle, unlabelled, monkeypatch, caplog):
    expected, run, room = logits(unlabelled, bundle), ort.InferenceSession.run, 150

    def cramped(session, names, inputs):
        if inputs["input_ids"].size > room:
            raise RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer")
        return run(session, names, inputs)

    monkeypatch.setattr(ort.InferenceSession, "run", cramped)
    np.testing.assert_allclose(logits(unlabelled, bundle, threads=1), expected, atol=1e-5)
    assert 1 <= caplog.text.count("ran out of memory") <= 4
    room = 5
    with pytest.raises(spscore.InputError, match="single input"):
        logits(unlabelled, bundle)


# From ONNX Runtime's published table (docs/OperatorKernels.md): of the types that a graph here can hold, those
# that each operator's first input may have on CUDA at opset 20.
REAL, WHOLE = {"FLOAT", "FLOAT16"}, {"INT32", "INT64"}
CUDA_KERNELS = {
    **dict.fromkeys(["Cast", "Equal", "Gather", "Reshape", "Shape", "Slice"], REAL | WHOLE | {"BOOL"}),
    **dict.fromkeys(["Concat", "Split", "Squeeze", "Transpose", "Unsqueeze"], REAL | WHOLE | {"BOOL"}),
    **dict.fromkeys(["Add", "CumSum", "Div", "Mod", "Mul", "ReduceSum", "Sub"], REAL | WHOLE),
    **dict.fromkeys(["Gelu", "LayerNormalization", "Log", "MatMul", "Relu", "Softmax", "Tanh"], REAL),
    **dict.fromkeys(["BiasGelu", "FastGelu", "FusedMatMul", "MultiHeadAttention"], REAL),
    "SkipLayerNormalization": REAL,
    "Where": REAL | WHOLE,  # its second input
    "EmbedLayerNormalization": {"INT32"},
    "Not": {"BOOL"},
    "Range": WHOLE | {"FLOAT"},
}


def first_input_types(path):
    """ONNX's own inference stops at ONNX Runtime's operators, and these few rules do not."""
    graph = onnx.load(path, load_external_data=False).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        own = types[node.input[1 if node.op_type == "Where" else 0]]
        yield node.op_type, onnx.TensorProto.DataType.Name(own)
        changed = {"Shape": onnx.TensorProto.INT64, "Equal": onnx.TensorProto.BOOL}.get(node.op_type, own)
        changed = onnx.TensorProto.FLOAT if node.op_type == "EmbedLayerNormalization" else changed
        types |= dict.fromkeys(node.output, node.attribute[0].i if node.op_type == "Cast" else changed)


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "electra", "question answering"])
def test_every_node_of_an_fp32_or_fp16_graph_has_a_cuda_kernel(family, bundle, qa_bundle):
    ready = {"bert": bundle, "question answering": qa_bundle}
    folder = ready.get(family) or spscore.export(tiny.checkpoint(Path(family), family))
    graphs = [graph.file for graph in read_manifest(folder).all_graphs if graph.precision != "int8"]
    nodes = {name: set(first_input_types(folder / name)) for name in graphs}
    assert [node for own in nodes.values() for node in own if node[1] not in CUDA_KERNELS.get(node[0], ())] == []
    tapped = (rewritten(folder / name, True, True, None).model for name in ("model.onnx", "fp16-model.onnx"))
    nodes_for_states = {node for graph in tapped for node in first_input_types(io.BytesIO(graph))}
    assert [node for node in nodes_for_states if node[1] not in CUDA_KERNELS.get(node[0], ())] == []
    assert ("MultiHeadAttention", "FLOAT16") in nodes["fp16-model.onnx"]
    assert ("Softmax", "FLOAT16") in nodes["fp16-dropout.onnx"]
