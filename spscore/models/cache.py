"""A folder of trained and exported models, each made only once and named by a hash of its inputs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from spscore.errors import InputError
from spscore.extras import extra
from spscore.models.export import export_bundle
from spscore.models.training import TrainingSet, train_into, training_device
from spscore.store.bundle import MANIFEST, Bundle, open_bundle, read_manifest
from spscore.store.hashes import record_hash, source_hash
from spscore.store.training import Training
from spscore.tasks.protocol import Exported
from spscore.tasks.variants import exported
from spscore.version import __version__


class ModelCache:
    def __init__(self, folder: Path, device: str, threads: int | None, only_fp32: bool = False) -> None:
        self._folder, self._device, self._threads = folder, device, threads
        self._precisions = ("fp32",) if only_fp32 else ()

    def for_runs_in(self, precision: str | None) -> "ModelCache":
        """Return the same cache, whose exports leave out int8 and fp16 unless such runs may take them."""
        return ModelCache(self._folder, self._device, self._threads, precision in (None, "fp32", "tf32"))

    def trained(self, training: Training, data: TrainingSet, dropout: float | None = None) -> Bundle:
        base, rows = training.base_hash or training.base, [training.data_hash, training.heldout_rows]
        device = training_device(self._device)
        name = record_hash([__version__, device, base, training.task, training.classes, training.recipe, rows])
        checkpoint = self._folder / "checkpoints" / name
        bundle = self._bundle_named(name if dropout is None else f"{name}-{dropout}")
        if not _is_bundle(bundle):
            train_into(checkpoint, training, data, self._device, self._threads)
            export_bundle(str(checkpoint), bundle, dropout=dropout, precisions=self._precisions)
        return open_bundle(bundle)

    def exported(self, source: str, labels: tuple[str, ...], dropout: float | None) -> Bundle:
        """Return the bundle for `source`, which may itself be a bundle."""
        bundle = self._folder_for(source, labels, dropout)
        if not _is_bundle(bundle):
            with _outside_export():
                export_bundle(source, bundle, labels=labels, dropout=dropout, precisions=self._precisions)
        return open_bundle(bundle)

    def described(self, source: str, labels: tuple[str, ...], dropout: float | None) -> Exported:
        """Return what the model is or will be exported as, without loading any weights."""
        if _is_bundle(bundle := self._folder_for(source, labels, dropout)):
            return replace(exported(Bundle(bundle, read_manifest(bundle))), name=source)
        with extra("export", "exporting"):
            from spscore_export.checkpoint import open_checkpoint
            from spscore_export.language.checkpoint import open_language_model
        with _outside_export():
            checkpoint = open_language_model(source, None, labels, dropout)
            checkpoint = checkpoint or open_checkpoint(source, None, labels, dropout)
        return Exported(source, checkpoint.task, checkpoint.labels)

    def _bundle_named(self, name: str) -> Path:
        """A bundle with every precision serves any run."""
        full = self._folder / "bundles" / name
        return full if _is_bundle(full) else full.with_name("-".join([name, *self._precisions]))

    def _folder_for(self, source: str, labels: tuple[str, ...], dropout: float | None) -> Path:
        if not _is_bundle(Path(source)):
            return self._bundle_named(record_hash([__version__, _content_key(source), labels, dropout]))
        if labels or dropout is not None:
            raise InputError(
                f"{source}: is a bundle, whose labels and dropout were set when it was exported.\n"
                "Leave those keys out, or name its checkpoint."
            )
        return Path(source)


def _content_key(source: str) -> list[str]:
    """Return the hash of a folder's files, and for an adapter that of its base too. A hub id stands for itself."""
    sources = [source]
    # The export says what is wrong with a file that cannot be read.
    with suppress(OSError, ValueError, KeyError, TypeError):
        sources.append(str(json.loads(Path(source, "adapter_config.json").read_bytes())["base_model_name_or_path"]))
    return [source_hash(name) or name for name in sources]


class ExportError(InputError):
    """The flags in its message are those of `spscore export`, even where a study has keys of the same names."""


@contextmanager
def _outside_export() -> Iterator[None]:
    """A study has none of the flags that the export's refusals advise."""
    try:
        yield
    except InputError as error:
        if " --" not in str(error):
            raise
        advice = "Flags go to `spscore export`: export the model first, and name its bundle in the study."
        raise ExportError(f"{error}\n{advice}") from error


def _is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()
