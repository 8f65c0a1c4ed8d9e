"""The proof must be able to fail: each test damages a graph in one way."""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info

import spscore
from spscore.engine import engine
from spscore.models.collector import imported
from spscore.store.bundle import read_manifest
from spscore.tasks import encoder
from spscore_export import bundling, proof
from spscore_export.cores import LEAST_SHARED_BYTES
from spscore_export.graphs import grouped_masks, masks, tuned, writer
from spscore_export.graphs.backward.writer import BackwardWriter
from tests import tiny


def without_first_site(parts):
    return replace(parts, embeddings=replace(parts.embeddings, dropout=0.0))


def with_wrong_rate(parts):
    return replace(parts, layers=tuple(replace(layer, attention_dropout=0.11) for layer in parts.layers))


def with_layers_swapped(parts):
    return replace(parts, layers=parts.layers[::-1])


def assert_not_kept(checkpoint, own_bundle, reason):
    before = {path: path.read_bytes() for path in own_bundle.iterdir()}
    with pytest.raises(spscore.InputError, match=f"failed its proof.*{reason}"):
        spscore.export(checkpoint)
    assert {path: path.read_bytes() for path in own_bundle.iterdir()} == before
    assert list(Path("artifacts").iterdir()) == [own_bundle]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (without_first_site, "dropout sites"),
        (with_wrong_rate, "dropout sites"),
        (with_layers_swapped, "differ from PyT"),
    ],
)
def test_a_graph_of_another_model_is_not_kept(checkpoint, own_bundle, monkeypatch, damage, reason):
    monkeypatch.setattr(bundling, "tuned_graphs", lambda parts: tuned.tuned_graphs(damage(parts)))
    assert_not_kept(checkpoint, own_bundle, reason)


def test_a_layout_for_cuda_that_computes_something_else_is_not_kept(checkpoint, own_bundle, monkeypatch):
    monkeypatch.setattr(grouped_masks, "scattered", lambda kind, number: masks.scattered(kind, number + 1))
    manifest = read_manifest(spscore.export(checkpoint))
    assert "layout for CUDA" in manifest.missing_precisions["fp16"]
    assert (manifest.cuda_graphs, [*own_bundle.glob("cuda-*"), *own_bundle.glob("fp16-*")]) == ((), [])


def test_a_backward_graph_that_lacks_a_site_is_left_out_with_the_reason(cli, checkpoint, data, monkeypatch):
    def without_heads_site(self, effects, rate, count=BackwardWriter.site):
        if vars(self).setdefault("left_out", effects) is not effects:
            count(self, effects, rate)

    monkeypatch.setattr(BackwardWriter, "site", without_heads_site)
    folder = spscore.export(checkpoint, precision="fp32")
    assert not {"model.onnx", "cuda-model.onnx"} & read_manifest(folder).backward_graphs.keys()
    assert not (folder / "backward-model.onnx").exists()
    assert cli("score", data, "--method", "mcd_linear").refused("failed its proof", "autograd")
    assert cli("score", data).status == 0


def test_a_graph_that_attends_to_padding_is_not_kept(checkpoint, own_bundle, monkeypatch):
    monkeypatch.setattr(writer, "MASKED_SCORE", 0.0)
    assert_not_kept(checkpoint, own_bundle, "row by row")


def test_a_graph_whose_masks_do_nothing_is_not_kept(checkpoint, own_bundle, monkeypatch):
    drop = masks.MaskBuilder.drop
    monkeypatch.setattr(
        masks.MaskBuilder, "drop", lambda self, x, *rest, **named: [drop(self, x, *rest, **named), x][1]
    )
    assert_not_kept(checkpoint, own_bundle, "same masks")


def test_samples_that_do_not_differ_are_not_kept(checkpoint, own_bundle, monkeypatch):
    keys = engine.dropout_keys
    monkeypatch.setattr(engine, "dropout_keys", lambda *arguments: keys(*arguments) * 0)
    monkeypatch.setattr(proof, "dropout_keys", engine.dropout_keys)
    assert_not_kept(checkpoint, own_bundle, "all the same|spread")


def test_masks_that_drop_too_little_are_not_kept(checkpoint, own_bundle, monkeypatch):
    monkeypatch.setattr(masks, "_dropped_rows", lambda rate: round(rate * masks.BANK_ROWS / 4))
    monkeypatch.setattr(masks, "_bank", masks._bank.__wrapped__)
    assert_not_kept(checkpoint, own_bundle, "spread")


def test_tokens_other_than_transformers_are_not_kept(checkpoint, own_bundle, monkeypatch):
    monkeypatch.setattr(encoder, "_longest_first", lambda lengths, room: lengths.clip(max=3))
    assert_not_kept(checkpoint, own_bundle, "tokens")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Large enough for the export to use its workers, and the faster kernel."""
    return tiny.checkpoint(tmp_path_factory.mktemp("wide"), intermediate_size=4096, initializer_range=0.1)


def test_exporting_leaves_the_callers_random_state_threads_and_kernels_alone(wide, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    state, linear, threads = torch.get_rng_state(), torch.nn.functional.linear, threadpool_info()
    spscore.export(wide, precision="fp32")
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), torch.nn.functional.linear, threadpool_info()) == (3, linear, threads)


def test_with_workers_a_damaged_graph_is_not_kept_either(wide, own_bundle, monkeypatch):
    monkeypatch.setattr(bundling, "tuned_graphs", lambda parts: tuned.tuned_graphs(with_layers_swapped(parts)))
    assert_not_kept(wide, own_bundle, "differ from PyT")


def test_with_workers_every_graph_is_made_and_passes_its_proof(wide, bundle):
    manifest, rows = read_manifest(spscore.export(wide)), tiny.pairs(9)
    assert (Path("artifacts/model") / "weights.bin").stat().st_size > 2 * LEAST_SHARED_BYTES
    assert list(manifest.files_for(None)) == list(read_manifest(bundle).files_for(None))
    assert (manifest.missing_precisions, manifest.missing_backward_graphs) == ({}, {})
    assert manifest.precisions["int8"].agreement.mean_change < 0.005
    logits = spscore.score(rows).table["logits"].to_pylist()
    torch.testing.assert_close(torch.tensor(logits).double(), tiny.pytorch_logits(wide, rows), atol=1e-4, rtol=0)


def test_the_collector_is_as_it_was_after_an_import_that_fails(monkeypatch):
    calls = []
    monkeypatch.setattr(gc, "get_freeze_count", lambda: 0)
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, partial(calls.append, name))
    with pytest.raises(spscore.InputError, match=r"\[export\]"), imported("no_such_module", "exporting"):
        pass
    assert (gc.isenabled(), calls) == (True, ["unfreeze"])
