from typing import Annotated, Unpack

from typer import Argument

import spscore
from spscore.cli.options import DeviceOptions, MaxLength, ReadingOptions, option
from spscore.cli.printing import print_document

TASKS = "text-classification, multi-label-classification, token-classification or question-answering."


class Options(ReadingOptions, DeviceOptions, total=False):
    task: Annotated[str, option("NAME", TASKS, "found from the file's columns")]
    label_smoothing: Annotated[float, option("E", "The label smoothing of a classifier. 0.1 is usual.", "0")]
    epochs: Annotated[int, option("N", "The number of passes over the training rows.", "3")]
    learning_rate: Annotated[float, option("R", "The peak learning rate.", "3e-5")]
    batch_size: Annotated[int, option("N", "The number of inputs per training step.", "32")]
    seed: Annotated[int, option("N", "The seed of the split, the new head, the order of rows and dropout.", "0")]
    max_length: MaxLength
    heldout_share: Annotated[float, option("S", "The share of the rows that is held out of training.", "0.1")]


def finetune(
    base: Annotated[str, Argument(metavar="BASE", help="The pretrained encoder: a hub id or a folder.")],
    train: Annotated[str, Argument(metavar="TRAIN", help="A file of labelled examples.")],
    out: Annotated[str, option("DIR", "The folder to write the checkpoint and heldout.jsonl to.")],
    **options: Unpack[Options],
) -> int:
    """Train a classifier or an extractive QA model with the paper's recipe.

    If the training is stopped, the same command resumes it.

    Examples:
        spscore finetune google-bert/bert-base-uncased train.jsonl --out trained
    """
    from spscore.render.models import training_document

    print_document(training_document(spscore.finetune(base=base, train=train, out=out, **options)))
    return 0
