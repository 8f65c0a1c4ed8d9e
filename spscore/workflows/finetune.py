"""`finetune`: a pretrained encoder and a file of labelled examples to a checkpoint."""

import os
from pathlib import Path
from typing import Unpack

from spscore.arguments import PathLike, Rows, number
from spscore.models.training import plan_training, train_into
from spscore.models.training_set import read_training_set
from spscore.scoring.options import TableOptions, split_options, with_shared_options
from spscore.store.training import HELDOUT_SHARE, Recipe


@with_shared_options
def finetune(
    base: PathLike,
    train: PathLike | Rows,
    *,
    out: PathLike,
    task: str | None = None,
    label_smoothing: float = Recipe.label_smoothing,
    epochs: int = Recipe.epochs,
    learning_rate: float = Recipe.learning_rate,
    batch_size: int = Recipe.batch_size,
    seed: int = Recipe.seed,
    max_length: int | None = None,
    heldout_share: float = HELDOUT_SHARE,
    limit: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Path:
    """Fine-tune an encoder as a classifier or an extractive QA model.

    The held-out rows are written to `out/heldout.jsonl`. The same call resumes an unfinished run, and does nothing
    after a finished one. This needs the `[export]` extra.

    Args:
        base: The pretrained encoder: a hub id or a folder.
        train: A file of labelled examples, or rows in memory.
        out: A new folder, an empty one, or an unfinished run of the same call.
        task: The task, such as "multi-label-classification". By default the file's columns decide it.
        label_smoothing: The share of each label's probability that is spread over all the classes. 0.1 is usual.
        epochs: The number of passes over the rows.
        learning_rate: The learning rate at its peak.
        batch_size: The number of inputs per training step.
        seed: The seed of the split, the new head, the order of the rows and dropout.
        max_length: Maximum tokens per input. `export` keeps this limit.
        heldout_share: The share of the rows that is held out and never trained on.
        limit: Read only the first `limit` examples.
        device: "cpu", "cuda", "cuda:N" for one GPU of several, or the default, "auto", which takes CUDA if it works.
        threads: The number of CPU threads for the model. The default is one per core.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.

    Returns:
        The checkpoint's folder.

    Example:
        >>> checkpoint = spscore.finetune("google-bert/bert-base-uncased", "train.tsv", out="checkpoint")
        >>> spscore.export(checkpoint)
    """
    recipe = Recipe(
        label_smoothing=number(label_smoothing),
        epochs=epochs,
        learning_rate=number(learning_rate),
        batch_size=batch_size,
        seed=seed,
        max_length=max_length,
    )
    reading, running = split_options({**options, "limit": limit, "device": device, "threads": threads})
    data = read_training_set(train, reading, number(heldout_share), seed, task_name=task)
    train_into(Path(out), plan_training(os.fspath(base), data, recipe), data, running.device, running.threads)
    return Path(out)
