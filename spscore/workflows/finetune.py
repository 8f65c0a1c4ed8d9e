"""`finetune`: a pretrained encoder and a file of labelled examples to a checkpoint."""

import os
from pathlib import Path

from spscore.data.options import ReadOptions
from spscore.models.training import plan_training, read_training_set, train_into
from spscore.options.declaration import takes
from spscore.options.verbs import FinetuneOptions
from spscore.store.training import Recipe


@takes(FinetuneOptions)
def finetune(options: FinetuneOptions) -> Path:
    """Fine-tune an encoder as a classifier or an extractive QA model.

    The held-out rows are written to `<out>-heldout.jsonl`, beside the folder. The same call resumes an unfinished
    run, and does nothing after a finished one. This needs the `[export]` extra.

    Returns:
        The checkpoint's folder.

    Example:
        >>> checkpoint = spscore.finetune("google-bert/bert-base-uncased", "train.tsv", out="checkpoint")
        >>> spscore.export(checkpoint)
    """
    data = read_training_set(
        options.train, ReadOptions.of(options), options.heldout_share, options.seed, task_name=options.task
    )
    training = plan_training(os.fspath(options.base), data, Recipe.of(options))
    train_into(Path(options.out), training, data, options.device, options.threads)
    return Path(options.out)
