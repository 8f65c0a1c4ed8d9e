"""Exporting a checkpoint into a bundle's folder, which may hold an earlier bundle."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.extras import extra
from spscore.store.atomic import locked, replacing_folder
from spscore.store.bundle import (
    MANIFEST,
    NO_PROMPTING,
    TOKENIZER,
    WEIGHTS,
    Bundle,
    Prompting,
    carry_over,
    read_manifest,
)
from spscore.store.calibrators import MAP_FOLDER, calibrated_methods, read_calibrator, read_probability_map
from spscore.store.conditions import OWN_TASK, Conditions, stored_variants
from spscore.store.journal import holds_a_running_journal
from spscore.store.threshold import read_threshold
from spscore.store.training import TRAINED_ROWS, read_trained_rows, read_training, write_trained_rows


def export_bundle(
    source: str,
    folder: Path,
    task: str | None = None,
    labels: tuple[str, ...] = (),
    dropout: float | None = None,
    max_length: int | None = None,
    empty_answer: bool | None = None,
    prompt: str | None = None,
    prompting: Prompting = NO_PROMPTING,
    sample: tuple[Path, ReadOptions] | None = None,
    revision: str | None = None,
    force: bool = False,
    precisions: tuple[str, ...] = (),
) -> None:
    """Without `precisions`, each one that can be made is built."""
    _refuse_other_folders(folder)
    _refuse_during_calibration(folder)
    if training := read_training(Path(source)):
        if not training.finished:
            raise InputError(f"{source}: its training has not finished.\nRun the same `finetune` to resume.")
        empty_answer = training.empty_answer if empty_answer is None else empty_answer
        max_length = max_length or training.recipe.max_length
    with extra("export", "exporting"):
        from spscore_export.bundling import build_bundle

    with locked(folder), replacing_folder(folder) as draft:
        calibrated = None if force else _calibrated_bundle(folder)
        build_bundle(
            source,
            draft,
            task,
            labels,
            dropout,
            max_length,
            empty_answer,
            prompt,
            prompting,
            sample,
            revision,
            calibrated,
            precisions,
        )
        # Other runs may have begun to use the folder in the meantime.
        _refuse_other_folders(folder)
        _refuse_during_calibration(folder)
        if folder.exists():
            carry_over(folder, draft)
        (draft / TRAINED_ROWS).unlink(missing_ok=True)
        if len(trained_rows := read_trained_rows(Path(source))):
            write_trained_rows(draft, trained_rows)


def _calibrated_bundle(folder: Path) -> Bundle | None:
    """Return the bundle in `folder` if anything that `calibrate` stored in it still holds for it."""
    try:
        bundle = Bundle(folder, read_manifest(folder))
    except InputError:
        return None
    return bundle if any(conditions.holds_for(bundle) for conditions in _fitted_conditions(folder)) else None


def _fitted_conditions(folder: Path) -> Iterator[Conditions]:
    """A damaged file is of no use with any model, and is passed over."""
    for variant in (OWN_TASK, *stored_variants(folder)):
        with suppress(InputError):
            if threshold := read_threshold(folder, variant):
                yield threshold.conditions
        for method in calibrated_methods(folder, variant):
            with suppress(InputError):
                if calibrator := read_calibrator(folder, method, variant):
                    yield calibrator.conditions
        for path in (variant.folder(folder) / MAP_FOLDER).glob("*.json"):
            with suppress(InputError):
                if probability_map := read_probability_map(folder, path.stem, variant):
                    yield probability_map.conditions


def _refuse_other_folders(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    # A damaged bundle may have lost any one of its files, and must still be replaceable.
    has_graph = any((folder / f"{prefix}model.onnx").is_file() for prefix in ("", "int8-", "fp16-"))
    if has_graph + sum((folder / name).is_file() for name in (MANIFEST, TOKENIZER, WEIGHTS)) < 3:
        raise InputError(f"{folder}: exists and is not a bundle.\nName a new or empty folder with --out.")


def _refuse_during_calibration(folder: Path) -> None:
    if holds_a_running_journal(folder):
        raise InputError(f"{folder}: another run, such as `calibrate`, is writing in it.\nWait for that run to finish.")
