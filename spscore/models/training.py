"""Fine-tuning into a folder, which records the run so that the same call resumes it."""

import json
import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from spscore.errors import InputError, counted, listed
from spscore.extras import extra
from spscore.models.training_set import TrainingSet
from spscore.store.atomic import flush_folder, remove, write_bytes
from spscore.store.hashes import source_hash
from spscore.store.lock import locked
from spscore.store.training import HELDOUT, RECORD, Recipe, Training, read_training, write_training
from spscore.tasks.catalog import task_named

log = logging.getLogger(__name__)

PROGRESS = "progress"


def plan_training(base: str, data: TrainingSet, recipe: Recipe) -> Training:
    task = task_named(data.task)
    if recipe.label_smoothing and not data.classes:
        raise InputError(f"--label-smoothing is for classifiers, and {data.name} is a {data.task} file.\nLeave it out.")
    return Training(
        base=base,
        base_hash=source_hash(base),
        task=data.task,
        classes=data.classes,
        recipe=recipe,
        rows=len(data.train),
        heldout_rows=len(data.heldout),
        data_hash=data.data_hash,
        out_of_scope=data.out_of_scope,
        empty_answer=any(map(task.is_unanswerable, data.train)),
    )


def check_base(base: str, task: str, classes: tuple[str, ...], recipe: Recipe) -> set[str]:
    """Load the base's configuration and tokenizer, but no weights. Return what its bundle will be able to do."""
    with extra("export", "fine-tuning"):
        from spscore_export.training.base import open_base
    return open_base(base, task, classes, recipe).abilities


def training_device(device: str) -> str:
    """Return the kind of device that training would run on: "cpu" or "cuda"."""
    with extra("export", "fine-tuning"):
        from spscore_export.training.trainer import gpu_for
    return "cpu" if gpu_for(device) is None else "cuda"


def train_into(folder: Path, training: Training, data: TrainingSet, device: str, threads: int | None) -> None:
    with locked(folder):
        _train_into(folder, training, data, device, threads)


def _train_into(folder: Path, training: Training, data: TrainingSet, device: str, threads: int | None) -> None:
    if _is_finished(folder, training):
        log.info("%s: is already trained on these rows with these settings", folder)
        _write_records(folder, replace(training, finished=True), data)
        return
    with extra("export", "fine-tuning"):
        from spscore_export.training.base import open_base
        from spscore_export.training.inputs import training_inputs
        from spscore_export.training.trainer import train

    base = open_base(training.base, training.task, training.classes, training.recipe)
    inputs = training_inputs(base, data.name, data.train)
    log.info("training on %s; %s held out", counted(training.rows, "row"), f"{training.heldout_rows:,}")
    _write_records(folder, training, data)
    try:
        train(base, inputs, training.recipe, folder, folder / PROGRESS, device, threads)
    except InputError:
        # The way forward may be another base or rate, which the record of a run with nothing saved must not block.
        if not any(folder.glob(f"{PROGRESS}/*")):
            _remove_records(folder)
        raise
    flush_folder(folder)
    write_training(folder, replace(training, finished=True))
    shutil.rmtree(folder / PROGRESS)


def _write_records(folder: Path, training: Training, data: TrainingSet) -> None:
    """The held-out rows are always written again: they may have been corrected, which does not change the model."""
    write_training(folder, training)
    if data.heldout:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in data.heldout_rows())
        write_bytes(folder / HELDOUT, "".join(lines).encode())
    else:
        (folder / HELDOUT).unlink(missing_ok=True)


def _remove_records(folder: Path) -> None:
    """Leave the folder empty, unless the run has begun to write its model."""
    records = {folder / name for name in (RECORD, HELDOUT, PROGRESS)}
    written = {path for path in folder.iterdir() if path.suffix != ".lock"}
    if written <= records:
        for path in written:
            remove(path)


def _is_finished(folder: Path, training: Training) -> bool:
    """Return whether this training has finished. Raise an error if the folder holds anything else."""
    earlier = read_training(folder)
    if earlier is None:
        # This run's lock may be inside the folder, and so may the draft of a killed run's first record.
        if folder.is_file() or any(not path.name.endswith((".lock", ".partial")) for path in folder.glob("*")):
            raise InputError(
                f"{folder}: exists and is not from `spscore finetune`.\nName a new or empty folder with --out."
            )
        return False
    before, now = _settings(earlier), _settings(training)
    if changed := [name for name in now if before[name] != now[name]]:
        raise InputError(
            f"{folder}: holds a run that differs in {listed(changed)}.\nName another folder with --out, or delete it."
        )
    return earlier.finished


def _settings(training: Training) -> dict[str, object]:
    flags = {"--" + name.replace("_", "-"): value for name, value in asdict(training.recipe).items()}
    rows = training.data_hash, training.classes
    flags["--task"] = training.task
    return {"the base model": training.base_hash or training.base, **flags, "the rows to train on": rows}
