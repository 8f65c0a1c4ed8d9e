"""Fine-tuning: a file's rows on either side of the held-out split, and the folder that records and resumes the run."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from spscore.data.dataset import check_dataset
from spscore.data.example import Example, heldout_groups, subsample
from spscore.data.options import ReadOptions
from spscore.errors import InputError, counted, listed
from spscore.models.collector import imported
from spscore.store.atomic import flush_folder, locked, remove, write_bytes
from spscore.store.hashes import add_to_data_hash, file_hash, source_hash, text_hash
from spscore.store.training import (
    RECORD,
    TRAINED_ROWS,
    Recipe,
    Training,
    heldout_path,
    read_training,
    write_trained_rows,
    write_training,
)
from spscore.tasks.catalog import task_named
from spscore.tasks.files import open_any_table, task_to_train

log = logging.getLogger(__name__)

PROGRESS = "progress"


@dataclass(frozen=True)
class TrainingSet:
    name: str
    task: str
    classes: tuple[str, ...]
    train: Sequence[Example]
    heldout: Sequence[Example]

    @property
    def data_hash(self) -> str:
        return add_to_data_hash(
            "0", (text_hash([str(e.content_hash), *(e.gold or ()), *map(str, e.answer_starts)]) for e in self.train)
        )

    @property
    def out_of_scope(self) -> tuple[str, ...]:
        """The held-out labels that are not among the classes."""
        outside = (task_named(self.task).reader.out_of_scope(example, self.classes) for example in self.heldout)
        return tuple(sorted(set[str]().union(*outside))) if self.classes else ()

    def heldout_rows(self) -> list[dict[str, object]]:
        """Return the held-out rows in a form that can be read without any flags."""
        return list(map(task_named(self.task).reader.training_row, self.heldout))


def read_training_set(
    data: object,
    options: ReadOptions,
    heldout_share: float,
    seed: int,
    sample: tuple[int | None, int] = (None, 0),
    task_name: str | None = None,
) -> TrainingSet:
    """`sample` is the size and the seed of a subsample to use in place of the whole file."""
    with ExitStack() as resources:
        table = open_any_table(data, options, resources)
        task = task_to_train(table, options, task_name)
        dataset = check_dataset(*task.layout(table, options, ()), options)
        labelled = [example for example in dataset.examples() if example.gold]
    if not labelled:
        raise InputError(
            f"{dataset.name}: has no labelled rows to train on.\nName the column with --columns label=NAME."
        )
    if unlabelled := dataset.rows - len(labelled):
        log.info("%s: %s left out", dataset.name, counted(unlabelled, "unlabelled row"))
    labelled = subsample(labelled, *sample)
    classes, held_groups = dataset.labels.classes, heldout_groups(labelled, heldout_share, seed)
    if heldout_share and not held_groups:
        log.warning("%s: nothing is held out: too many rows share a first text or a passage.", dataset.name)
    train = [example for example in labelled if example.group_hash not in held_groups]
    if task.output.has_classes:
        train = [example for example in train if not task.reader.out_of_scope(example, classes)]
        _check_classes(dataset.name, classes, train)
    return TrainingSet(dataset.name, task.name, classes, train, [e for e in labelled if e.group_hash in held_groups])


def _check_classes(name: str, classes: tuple[str, ...], train: Sequence[Example]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{name}: has only {listed(classes) or 'out-of-scope labels'}, and a classifier needs two classes.\n"
            "An empty label, - and -1 mean unlabelled. If -1 is a class, use --label-map=-1=-1"
        )
    if len(classes) > max(2, len(train) // 2):
        raise InputError(
            f"{name}: has {len(classes):,} different labels for {counted(len(train), 'row')} to train on "
            f"({listed(classes, 4)}), so they do not look like classes.\nName the column with --columns label=NAME."
        )
    seen = {label for example in train for label in example.gold or ()}
    if missing := [label for label in classes if label not in seen]:
        log.warning("%s: every row of these classes was held out, so they are not learnt: %s", name, listed(missing))
    log.info("%s: %d classes: %s", name, len(classes), listed(classes))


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
        empty_answer=any(map(task.reader.is_unanswerable, data.train)),
    )


def check_base(base: str, task: str, classes: tuple[str, ...], recipe: Recipe) -> set[str]:
    """Load the base's configuration and tokenizer, but no weights. Return what its bundle will be able to do."""
    with imported("spscore_export.training.base", "fine-tuning"):
        from spscore_export.training.base import open_base
    return open_base(base, task, classes, recipe).abilities


def training_device(device: str) -> str:
    """Return the kind of device that training would run on: "cpu" or "cuda"."""
    with imported("spscore_export.training.trainer", "fine-tuning"):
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
    with imported("spscore_export.training.trainer", "fine-tuning"):
        from spscore_export.training.base import open_base
        from spscore_export.training.inputs import training_inputs
        from spscore_export.training.trainer import train

    base = open_base(training.base, training.task, training.classes, training.recipe)
    inputs = training_inputs(base, data.name, data.train)
    log.info("training on %s; %s held out", counted(training.rows, "row"), f"{training.heldout_rows:,}")
    training = _write_records(folder, training, data)
    try:
        train(base, inputs, training.recipe, folder, folder / PROGRESS, device, threads)
    except InputError:
        # The way forward may be another base or rate, which the record of a run with nothing saved must not block.
        if not any(folder.glob(f"{PROGRESS}/*")):
            _remove_records(folder, training)
        raise
    flush_folder(folder)
    write_training(folder, replace(training, finished=True))
    shutil.rmtree(folder / PROGRESS)


def _write_records(folder: Path, training: Training, data: TrainingSet) -> Training:
    """Write all but the model, and return the record.

    The held-out rows are always written again: they may have been corrected, which does not change the model.
    """
    path, earlier = heldout_path(folder), read_training(folder)
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in data.heldout_rows()).encode()
    training = replace(training, heldout_sha256=hashlib.sha256(content).hexdigest() if content else None)
    is_own = path.is_file() and file_hash(path) in (training.heldout_sha256, earlier and earlier.heldout_sha256)
    if content and path.exists() and not is_own:
        raise InputError(
            f"{path}: was not written for this checkpoint, or was changed since, and would be overwritten.\n"
            "Move it away, or name another folder with --out."
        )
    if content:
        write_bytes(path, content)
    elif is_own:
        path.unlink()
    write_training(folder, training)
    hashes = [(row.content_hash, row.group_hash, row.loose_hash) for row in data.train]
    write_trained_rows(folder, np.array(hashes, np.int64))
    return training


def _remove_records(folder: Path, training: Training) -> None:
    """Leave the folder empty, unless the run has begun to write its model."""
    records = {folder / name for name in (RECORD, TRAINED_ROWS, PROGRESS)}
    written = {path for path in folder.iterdir() if path.suffix != ".lock"}
    if written <= records:
        for path in [*written, *([heldout_path(folder)] if training.heldout_sha256 else [])]:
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
