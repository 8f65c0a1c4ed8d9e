"""Running out of memory. The errors' texts are those of ONNX Runtime 1.32."""

import threading
import time

import numpy as np
import onnxruntime as ort
import pytest

import spscore
from spscore.engine import sessions
from spscore.engine.engine import Engine, LoadedGraphs
from spscore.engine.streams import Job, Streams
from spscore.store.bundle import open_bundle
from tests.token_inputs import assert_near, random_sequences

SIGNATURE = "/onnxruntime_src/core/framework/bfc_arena.cc:358 void* onnxruntime::BFCArena::AllocateRawInternal(size_t) "
ARENA_IS_FULL = f"{SIGNATURE}Failed to allocate memory for requested buffer of size 4096"


@pytest.fixture
def loading_fails(monkeypatch):
    def fail_with(error):
        def load(*_):
            raise error

        monkeypatch.setattr(LoadedGraphs, "_load", load)

    return fail_with


@pytest.fixture
def memory_for(monkeypatch):
    def limit(tokens):
        def run(session, outputs, inputs):
            if inputs["input_ids"].size > tokens:
                raise RuntimeError(ARENA_IS_FULL)
            return real(session, outputs, inputs)

        monkeypatch.setattr(ort.InferenceSession, "run", run)

    real = ort.InferenceSession.run
    return limit


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError(ARENA_IS_FULL),
        RuntimeError(f"{SIGNATURE * 5}CUDA failure 2: out of memory ; GPU=0"),
        RuntimeError("CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("Exception during initialization: std::bad_alloc"),
        MemoryError(),
    ],
)
@pytest.mark.parametrize(
    ("device", "precision", "cures"),
    [
        ("cuda", "tf32", {"nvidia-smi", "--precision fp16", "--device cpu"}),
        ("cuda", "fp16", {"nvidia-smi", "--device cpu"}),
        ("cpu", "fp32", set()),
    ],
)
def test_a_model_that_does_not_fit_gets_the_cures_that_apply(bundle, loading_fails, error, device, precision, cures):
    loading_fails(error)
    with pytest.raises(spscore.InputError, match=f"memory ran out on {device} while the model was loading") as raised:
        Engine(open_bundle(bundle), device, precision).load(dropout=False)
    assert {cure for cure in ("nvidia-smi", "--precision fp16", "--device cpu") if cure in str(raised.value)} == cures
    assert "onnxruntime" not in str(raised.value)


def test_another_error_from_the_allocators_code_is_not_blamed_on_memory(bundle, loading_fails):
    loading_fails(RuntimeError(f"{SIGNATURE}CUDA failure 700: an illegal memory access was encountered"))
    with pytest.raises(spscore.InputError, match=r"does not load on cuda.*illegal memory access"):
        Engine(open_bundle(bundle), "cuda").load(dropout=False)


def test_batches_are_halved_until_they_fit_with_one_warning(bundle, memory_for, caplog):
    opened = open_bundle(bundle)
    sequences = random_sequences(opened, [20] * 200, np.random.default_rng(0))
    expected = Engine(opened).score(sequences)
    memory_for(tokens=50)
    assert_near(Engine(opened, threads=2, batch_tokens=1000).score(sequences), expected, 1e-5)
    assert caplog.text.count("ran out of memory") == 1


def test_the_hint_for_a_single_input_that_does_not_fit_is_one_that_works(cli, bundle, data, memory_for):
    memory_for(tokens=16)
    run = cli("score", data, "--model", bundle, "--device", "cpu")
    assert run.refused("single input", "--max-length")
    assert "--batch-tokens" not in run.err
    assert "onnxruntime" not in run.err
    assert cli("score", data, "--model", bundle, "--device", "cpu", "--max-length", 16).status == 0


class Card:
    """Memory for a number of tokens, which the batches that run at once share."""

    def __init__(self, tokens):
        self.free, self.releases, self._lock = tokens, 0, threading.Lock()

    def run(self, items):
        with self._lock:
            if len(items) > self.free:
                raise RuntimeError(ARENA_IS_FULL)
            self.free -= len(items)
        time.sleep(0.01)
        with self._lock:
            self.free += len(items)
        return len(items)

    def release(self):
        self.releases += 1


@pytest.mark.parametrize("threads", [2, 8])
@pytest.mark.parametrize(("room", "size"), [(150, 100), (99, 50), (30, 25)])
def test_a_batch_is_halved_only_as_far_as_it_needs_when_it_runs_alone(threads, room, size):
    card, batches = Card(room), np.arange(1200).reshape(-1, 100)
    job = Job(card.run, np.ones(1200, int), lambda error, _: spscore.InputError(str(error)))
    parts, sizes = zip(*Streams(threads, card.release).run(job, batches), strict=True)
    assert set(sizes) == {size}
    assert np.concatenate(parts).tolist() == list(range(1200))
    assert card.releases > 0


def test_one_passing_failure_of_a_batch_that_ran_alone_changes_nothing(caplog):
    failures, together = [MemoryError()], threading.Barrier(4, timeout=30)

    def fail_once(items):
        if failures:
            raise failures.pop()

    streams, batches, lengths = Streams(4, lambda: None), np.arange(8).reshape(4, 2), np.ones(8, int)
    assert [len(items) for items, _ in streams.run(Job(fail_once, lengths, None), batches[:1])] == [2]
    assert len(list(streams.run(Job(lambda items: together.wait(), lengths, None), batches))) == 4
    assert caplog.text == ""


@pytest.mark.parametrize(("free", "limit"), [(24 * 2**30, 23 * 2**30), (2**30, 2**29)])
def test_the_arena_leaves_room_for_cudas_libraries(monkeypatch, free, limit):
    limits = []
    monkeypatch.setattr(sessions, "gpu_memory", lambda gpu: sessions.GpuMemory(free, 80 * 2**30))
    monkeypatch.setattr(ort, "create_and_register_allocator_v2", lambda *given: limits.append(given[-1].max_mem))
    sessions._register_arena.__wrapped__(0)
    assert limits == [limit]
