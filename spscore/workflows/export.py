"""`export`: a checkpoint to a bundle."""

import logging
import os
from pathlib import Path

from spscore.errors import InputError, listed, require_at_least
from spscore.store.atomic import replacing_folder
from spscore.store.bundle import DEFAULT_FOLDER, MANIFEST, Bundle, carry_over
from spscore.store.calibrators import calibrated_methods, read_calibrator
from spscore.workflows.arguments import Names, PathLike, names

log = logging.getLogger(__name__)


def export(
    model: PathLike,
    *,
    out: PathLike = DEFAULT_FOLDER,
    task: str | None = None,
    labels: Names | None = None,
    dropout: float | None = None,
    max_length: int | None = None,
    empty_answer: bool | None = None,
) -> Path:
    """Exports a hub id or a folder to a bundle in `out`, proves it against PyTorch, and returns `out`.

    Calibrators already in `out` are kept. A failed export leaves `out` as it was.
    """
    folder = Path(out)
    if dropout is not None and not 0 <= dropout < 1:
        raise InputError(f"--dropout is a rate from 0 to below 1, not {dropout}.")
    require_at_least("--max-length", max_length, 8)
    _refuse_other_folders(folder)
    try:
        from spscore_export.bundling import build_bundle
    except ModuleNotFoundError as error:
        raise InputError(
            f"exporting needs the [export] extra, and {error.name} is not installed.\n"
            'In a checkout of spscore, run: pip install ".[export]"'
        ) from error

    with replacing_folder(folder) as draft:
        manifest = build_bundle(os.fspath(model), draft, task, names(labels), dropout, max_length, empty_answer)
        if folder.exists():
            carry_over(folder, draft)
    _warn_of_stale_calibrators(Bundle(folder, manifest))
    return folder


def _refuse_other_folders(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    # A damaged bundle may have lost its manifest or its weights, and must still be replaceable.
    manifest = folder / MANIFEST
    if not (folder / "weights.bin").is_file() and not (manifest.is_file() and b"spscore" in manifest.read_bytes()):
        raise InputError(f"{folder}: exists and is not a bundle.\nName a new or empty folder with --out.")


def _warn_of_stale_calibrators(bundle: Bundle) -> None:
    stale = [method for method in calibrated_methods(bundle.path) if not _fits(bundle, method)]
    if stale:
        log.warning(
            "the calibrators for %s were kept, but belong to the earlier model and will be refused.\n"
            "Fit them again with `spscore calibrate`.",
            listed(stale),
        )


def _fits(bundle: Bundle, method: str) -> bool:
    try:
        calibrator = read_calibrator(bundle.path, method)
    except InputError:
        return False
    return calibrator is not None and calibrator.conditions.holds_for(bundle)
