"""A folder of trained and exported models, each named by a hash of all that decides it, and made only once."""

from pathlib import Path

from spscore.errors import InputError
from spscore.extras import extra
from spscore.models.training_set import TrainingSet
from spscore.scoring.options import RunOptions
from spscore.store.bundle import MANIFEST, Bundle, open_bundle, read_manifest
from spscore.store.hashes import record_hash, source_hash
from spscore.store.training import Training
from spscore.workflows.export import export
from spscore.workflows.finetune import train_into


class Shelf:
    def __init__(self, folder: Path, running: RunOptions) -> None:
        self._folder, self._running = folder, running

    def trained(self, training: Training, data: TrainingSet, dropout: float | None = None) -> Bundle:
        name = _name_of(training)
        checkpoint, bundle = (
            self._folder / "checkpoints" / name,
            self._folder / "bundles" / (name + f"-{dropout}" * (dropout is not None)),
        )
        if not _is_bundle(bundle):
            train_into(checkpoint, training, data, self._running.device, self._running.threads)
            export(checkpoint, out=bundle, dropout=dropout)
        return open_bundle(bundle)

    def exported(self, source: str, labels: tuple[str, ...], dropout: float | None) -> Bundle:
        """`source` may be a bundle already."""
        bundle = self._place_of(source, labels, dropout)
        if not _is_bundle(bundle):
            export(source, out=bundle, labels=labels, dropout=dropout)
        return open_bundle(bundle)

    def task_and_labels(
        self, source: str, labels: tuple[str, ...], dropout: float | None
    ) -> tuple[str, tuple[str, ...]]:
        """Without loading any weights."""
        if _is_bundle(bundle := self._place_of(source, labels, dropout)):
            manifest = read_manifest(bundle)
            return manifest.task, manifest.labels
        with extra("export", "exporting"):
            from spscore_export.checkpoint import open_checkpoint
        checkpoint = open_checkpoint(source, None, labels, dropout)
        return checkpoint.task, checkpoint.labels

    def _place_of(self, source: str, labels: tuple[str, ...], dropout: float | None) -> Path:
        if not _is_bundle(Path(source)):
            return self._folder / "bundles" / record_hash([source_hash(source) or source, labels, dropout])
        if labels or dropout is not None:
            raise InputError(f"{source}: is a bundle, whose labels and dropout were set when it was exported.")
        return Path(source)


def _name_of(training: Training) -> str:
    base = training.base_hash or training.base
    return record_hash(
        [base, training.task, training.classes, training.recipe, training.data_hash, training.heldout_rows]
    )


def _is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()
