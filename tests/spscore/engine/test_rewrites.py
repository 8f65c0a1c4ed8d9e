"""The rewrites that CUDA gets, run on a CPU. The operators that only CUDA has are replaced by their definitions."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest
from onnx_ir.passes.common import RemoveUnusedNodesPass

import spscore
from benchmarks.cuda_operators import define_cuda_operators
from spscore.engine import batching, sessions
from spscore.engine import engine as engine_module
from spscore.engine.engine import Engine
from spscore.engine.gpu_memory import Session
from spscore.engine.rewrites import shared_weights
from spscore.engine.rewrites.splits import split_without_sequences
from spscore.engine.sequences import Sequences, Tokens
from spscore.store.bundle import open_bundle
from tests import tiny
from tests.token_inputs import any_gradient, assert_near, random_sequences

FIXTURES = Path(__file__).parents[2] / "fixtures" / "v1"


def open_on_cpu(opened, model, device, threads, weights, tf32):
    model = ir.from_proto(onnx.load_from_string(model))
    opened.append(model.graph.clone())
    define_cuda_operators(model.graph)
    return sessions.open_session(ir.to_proto(model).SerializeToString(), weights=weights)


@pytest.fixture
def as_if_cuda(monkeypatch):
    """Returns the graphs that are opened, and the arrays that are copied to the device."""
    opened, copied = [], []

    def upload(gpu, array, dtype):
        copied.append(np.ascontiguousarray(array, dtype))
        return ort.OrtValue.ortvalue_from_numpy(copied[-1])

    def open_session(model, *settings, **named):
        return open_on_cpu(opened, model, *settings) if settings[:1] == ("cuda",) else real(model, *settings, **named)

    real = engine_module.open_session
    monkeypatch.setattr(engine_module, "open_session", open_session)
    monkeypatch.setattr(shared_weights, "SMALLEST_SHARED", 2048)
    monkeypatch.setattr(engine_module, "upload", upload)
    monkeypatch.setattr(engine_module, "Session", lambda session, gpu, weights: Session(session, None, weights))
    return opened, copied


def inputs(bundle):
    generator, longest = np.random.default_rng(0), min(90, bundle.manifest.max_length)
    return random_sequences(bundle, [longest, 1, *generator.integers(2, longest, 12)], generator)


def assert_same_outputs(bundle, precision, tolerance, passes=3):
    gradient = any_gradient if bundle.manifest.backward_graphs else None
    score = partial(Engine.score, sequences=inputs(bundle), passes=passes, states=True, gradient=gradient)
    assert_near(score(Engine(bundle, "cuda", precision, batch_tokens=400)), score(Engine(bundle)), tolerance)


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("bert", "SequenceClassification", {"num_hidden_layers": 3}),
        ("bert", "MultipleChoice", {"hidden_size": 26}),
        ("xlm-roberta", "SequenceClassification", {"attention_probs_dropout_prob": 0}),
        ("electra", "SequenceClassification", {"hidden_size": 128}),
        ("distilbert", "QuestionAnswering", {}),
        ("bert", "TokenClassification", {"num_hidden_layers": 3}),
        ("deberta-v2", "TokenClassification", {}),
        ("modernbert", "TokenClassification", {"mlp_dropout": 0.1}),
        ("modernbert", "QuestionAnswering", {"attention_dropout": 0.1}),
    ],
)
def test_the_graphs_for_cuda_give_the_cpus_logits_samples_states_and_variances(as_if_cuda, family, head, settings):
    source = tiny.checkpoint(Path("source"), family, head=head, initializer_range=0.1, **settings)
    bundle = open_bundle(spscore.export(source))
    assert_same_outputs(bundle, "fp32", 1e-5)
    assert_same_outputs(bundle, "fp16", 1e-2)
    # On CUDA, attention over padded rows takes no fused kernel.
    plain = [graph for graph in as_if_cuda[0] if "dropout_key" not in {value.name for value in graph.inputs}]
    assert all(operators(graph)["MultiHeadAttention"] == 0 for graph in plain)


def operators(graph):
    return Counter(node.op_type for node in graph)


@pytest.mark.parametrize(("longest_banded", "fused", "written_out"), [(96, 4, 0), (95, 2, 2)])
def test_modernberts_global_layers_are_fused_and_in_a_short_bundle_its_local_ones(
    as_if_cuda, monkeypatch, longest_banded, fused, written_out
):
    monkeypatch.setattr("spscore_export.graphs.cuda.LONGEST_BANDED", longest_banded)
    bundle = open_bundle(spscore.export(tiny.checkpoint(Path("source"), "modernbert", num_hidden_layers=4)))
    assert_same_outputs(bundle, "fp32", 1e-4, passes=0)
    counts = operators(as_if_cuda[0][0])
    assert (counts["PackedMultiHeadAttention"], counts["Softmax"]) == (fused, written_out)


@pytest.mark.parametrize(
    ("folder", "precision", "tolerance", "passes"), [("bundle", "tf32", 1e-5, 3), ("additions/bundle", "fp16", 1e-2, 0)]
)
@pytest.mark.usefixtures("as_if_cuda")
def test_the_first_releases_graphs_take_the_same_rewrites(folder, precision, tolerance, passes):
    assert_same_outputs(open_bundle(FIXTURES / folder), precision, tolerance, passes)


@pytest.mark.parametrize("task", ["tagging", "multi-label"])
@pytest.mark.usefixtures("as_if_cuda")
def test_stored_graphs_for_cuda_take_the_same_rewrites_and_show_their_heads(task):
    bundle = open_bundle(FIXTURES.parent / "v3" / "workflows" / task / "bundle")
    assert_same_outputs(bundle, "fp32", 1e-4)
    assert_same_outputs(bundle, "fp16", 2e-2)
    assert engine_module.LoadedGraphs(bundle, "cuda", False, 1, 1).scores_per_token_pair == 2


@pytest.mark.parametrize(
    ("family", "settings"), [("modernbert", {"mlp_dropout": 0.1, "hidden_activation": "silu"}), ("bart", {})]
)
def test_a_traced_graph_loses_the_operators_that_make_the_host_wait(as_if_cuda, family, settings):
    bundle = open_bundle(spscore.export(tiny.checkpoint(Path("source"), family, num_hidden_layers=1, **settings)))
    assert [reason for reason in bundle.manifest.missing_precisions.values() if "failed" in reason] == []
    assert_same_outputs(bundle, "fp32", 1e-5)
    assert_same_outputs(bundle, "fp16", 1e-2)
    assert bundle.manifest.scores_per_token_pair == 2
    waiting = {"CastLike", "NonZero", "SequenceAt", "SplitToSequence"}
    assert waiting & {node.op_type for node in ir.load(bundle.path / "model.onnx").graph} > {"CastLike"}
    assert waiting & {node.op_type for graph in as_if_cuda[0] for node in graph} == set()


@pytest.mark.parametrize(
    ("width", "split", "position", "columns", "is_rewritten"),
    [
        (7, "value_int = 3", 1, [3, 4, 5], True),
        (7, "value_int = 3", -1, [6], True),
        (7, "value_ints = [2, 5]", 0, [0, 1], True),
        ("tokens", "value_ints = [2, 5]", 1, [2, 3, 4, 5, 6], True),
        ("tokens", "value_int = 3", -1, [6], False),
    ],
)
def test_a_split_of_fixed_sizes_needs_no_sequence_and_gives_the_same_part(
    width, split, position, columns, is_rewritten
):
    model = ir.from_onnx_text(f"""<ir_version: 9, opset_import: ["": 20]>
        split (float[1, {width}] x) => (float[1, kept] y) {{
            sizes = Constant<{split}>()
            position = Constant<value_int = {position}>()
            parts = SplitToSequence<axis = -1>(x, sizes)
            part = SequenceAt(parts, position)
            y = Identity(part)
        }}""")
    split_without_sequences(model.graph)
    RemoveUnusedNodesPass()(model)
    assert any(node.op_type == "SplitToSequence" for node in model.graph) != is_rewritten
    session = sessions.open_session(ir.to_proto(model).SerializeToString())
    assert session.run(None, {"x": np.arange(7, dtype=np.float32)[None]})[0].tolist() == [columns]


def test_the_layers_run_on_real_tokens_alone_and_each_row_crosses_once(as_if_cuda, bundle, monkeypatch):
    fed, run, engine = [], ort.InferenceSession.run, Engine(open_bundle(bundle), "cuda", "fp16")
    engine.load(dropout=True)
    monkeypatch.setattr(ort.InferenceSession, "run", lambda *given: fed.append(given[2]) or run(*given))
    sequences = inputs(open_bundle(bundle))
    engine.score(sequences, passes=5)
    dropout, plain = fed
    assert (max(sequences.lengths), dropout["input_ids"].shape[1]) == (90, 96)
    assert len(plain["real_tokens"]) == len(sequences.ids)
    assert (len(dropout["input_ids"]), len(dropout["dropout_key"])) == (len(sequences), 5 * len(sequences))


def test_the_plain_and_dropout_sessions_hold_one_copy_of_the_weights(as_if_cuda, bundle):
    (opened, copied), engine = as_if_cuda, Engine(open_bundle(bundle), "cuda", "fp16")
    engine.load(dropout=False)
    alone = sum(array.nbytes for array in copied)
    engine.load(dropout=True, states=True)
    # All that is added, or left in a session, is the bank of masks.
    assert sum(array.nbytes for array in copied) == alone + 4096 * 64
    left = {
        one.shape.numpy() for graph in opened for one in graph.initializers.values() if one.const_value.nbytes >= 2048
    }
    assert left == {(4096, 64)}


@pytest.mark.parametrize("folder", [None, FIXTURES / "bundle"])
@pytest.mark.parametrize(("ids", "types"), [([5, 10_000], [0, 0]), ([5, 6], [0, 2])])
def test_a_token_beyond_its_table_never_reaches_the_device(as_if_cuda, bundle, monkeypatch, folder, ids, types):
    monkeypatch.setattr(ort.InferenceSession, "run", None)
    with pytest.raises(spscore.InputError, match="added to the tokenizer"):
        Engine(open_bundle(folder or bundle), "cuda").score(Sequences.of([Tokens(np.array(ids), np.array(types))]))


def test_each_mask_is_made_just_before_it_is_used(bundle, monkeypatch):
    def profiling_options():
        options = real()
        options.enable_profiling = True
        return options

    real = ort.SessionOptions
    monkeypatch.setattr(ort, "SessionOptions", profiling_options)
    session = sessions.open_session(bundle / "cuda-dropout.onnx")
    session.run(None, inputs(open_bundle(bundle)).padded(1) | {"dropout_key": np.ones((14, 8), np.int64)})
    ran = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    steps = [
        "make" if one["op_name"] == "Gather" else "use"
        for one in ran
        if one["op_name"] in ("Gather", "Where") and "bool" in one["input_type_shape"][0]
    ]
    assert steps == ["make", "use"] * 5


@pytest.mark.usefixtures("as_if_cuda", "own_bundle")
def test_an_input_too_long_for_cudas_indices_is_refused_with_a_length_that_works(monkeypatch, cli):
    monkeypatch.setattr("spscore.engine.devices.cuda_failure", lambda gpu: None)
    monkeypatch.setattr(batching, "MOST_ELEMENTS", 2 * 70**2)
    data = tiny.write_jsonl(Path("long.jsonl"), [{"premise": "a cat " * 40, "hypothesis": "a dog"}])
    run = cli("score", data, "--device", "cuda")
    assert run.refused("too long for CUDA", "--max-length 64")
    assert cli("score", data, "--device", "cuda", "--max-length", 64).status == 0
