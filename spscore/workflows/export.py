"""`export`: a checkpoint to a bundle."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from spscore.arguments import Names, PathLike, names
from spscore.errors import InputError, listed, require_at_least
from spscore.extras import extra
from spscore.store.atomic import replacing_folder
from spscore.store.bundle import DEFAULT_FOLDER, MANIFEST, TOKENIZER, Bundle, carry_over
from spscore.store.calibrators import Calibrator, calibrated_methods, read_calibrator
from spscore.store.threshold import StoredThreshold, read_threshold
from spscore.store.training import read_training

log = logging.getLogger(__name__)


_Reader = Callable[[Path], Calibrator | StoredThreshold | None]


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

    Calibrators and a threshold already in `out` are kept. A failed export leaves `out` as it was.
    """
    folder = Path(out)
    if dropout is not None and not 0 <= dropout < 1:
        raise InputError(f"--dropout is a rate from 0 to below 1, not {dropout}.")
    require_at_least("--max-length", max_length, 8)
    _refuse_other_folders(folder)
    if training := read_training(Path(model)):
        if not training.finished:
            raise InputError(f"{os.fspath(model)}: its training has not finished.\nRun the same `finetune` to resume.")
        empty_answer = training.empty_answer if empty_answer is None else empty_answer
        max_length = max_length or training.recipe.max_length
    with extra("export", "exporting"):
        from spscore_export.bundling import build_bundle

    with replacing_folder(folder) as draft:
        manifest = build_bundle(os.fspath(model), draft, task, names(labels), dropout, max_length, empty_answer)
        if folder.exists():
            carry_over(folder, draft)
    _warn_of_stale_fits(Bundle(folder, manifest))
    return folder


def _refuse_other_folders(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    # A damaged bundle may have lost any one of its files, and must still be replaceable.
    if sum((folder / name).is_file() for name in (MANIFEST, TOKENIZER, "model.onnx", "weights.bin")) < 3:
        raise InputError(f"{folder}: exists and is not a bundle.\nName a new or empty folder with --out.")


def _warn_of_stale_fits(bundle: Bundle) -> None:
    readers: dict[str, _Reader] = {
        f"the {name} calibrator": partial(read_calibrator, method=name) for name in calibrated_methods(bundle.path)
    }
    readers["the threshold"] = read_threshold
    stale = [name for name, read in readers.items() if _is_stale(bundle, read)]
    if stale:
        log.warning(
            "these were kept, but belong to the earlier model and will be refused: %s.\n"
            "Fit them again with `spscore calibrate`.",
            listed(stale),
        )


def _is_stale(bundle: Bundle, read: _Reader) -> bool:
    try:
        stored = read(bundle.path)
    except InputError:
        return True
    return stored is not None and not stored.conditions.holds_for(bundle)
