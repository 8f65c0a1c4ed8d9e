"""Which model a bundle is of, so that a calibrated bundle is not replaced by another model's."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from spscore.engine.sessions import available_cores
from spscore.errors import InputError
from spscore.store.bundle import Bundle, Manifest
from spscore.store.hashes import model_hash
from spscore_export.checkpoint import Checkpoint


def checkpoint_hash(checkpoint: Checkpoint, model: torch.nn.Module) -> str:
    """Hash the weights and the vocabulary as loaded, which no file format and no flag of the export changes."""
    digest = hashlib.sha256(repr(sorted(checkpoint.tokenizer.get_vocab().items())).encode())
    # Their names are left out, since releases of transformers rename and reorder them.
    with ThreadPoolExecutor(available_cores()) as workers:
        digest.update(b"".join(sorted(workers.map(_hash_of, model.parameters()))))
    return digest.hexdigest()


def _hash_of(weight: torch.Tensor) -> bytes:
    return hashlib.sha256(weight.detach().contiguous().numpy().data).digest()


def with_origin(manifest: Manifest, checkpoint: Checkpoint, digest: str | None) -> Manifest:
    """Record what the bundle was made from. `digest` is its `checkpoint_hash`, which a wrapped graph lacks."""
    manifest = replace(manifest, commit=checkpoint.commit, checkpoint_hash=digest)
    if adapter := checkpoint.adapter:
        return replace(manifest, base=adapter.base, base_commit=adapter.base_commit)
    return manifest


def refuse_other_weights(calibrated: Bundle | None, source: str, digest: str) -> None:
    """This check comes before any graph is built."""
    if calibrated and calibrated.manifest.checkpoint_hash not in (None, digest):
        raise _replacing_error(calibrated, f"{source} has other weights or another vocabulary")


def refuse_other_graphs(calibrated: Bundle | None, manifest: Manifest) -> None:
    """Where either side has no hash of its checkpoint, only the graphs can show that the model is the same."""
    if calibrated is None or (calibrated.manifest.checkpoint_hash and manifest.checkpoint_hash):
        return
    if model_hash(manifest.files) != calibrated.model_hash:
        raise _replacing_error(calibrated, f"{manifest.source} gives other graphs")


def _replacing_error(calibrated: Bundle, difference: str) -> InputError:
    return InputError(
        f"{calibrated.path}: is calibrated for the model that it holds ({calibrated.manifest.source}), and "
        f"{difference}.\nExport to another folder with --out. To replace that model, add --force, and then run "
        "`spscore calibrate` again."
    )
