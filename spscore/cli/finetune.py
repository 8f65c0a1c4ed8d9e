from typing import Any

import spscore
from spscore.cli.messages import show


def finetune(**options: Any) -> int:
    """Train a classifier or an extractive QA model with the paper's recipe.

    If the training is stopped, the same command resumes it.

    Examples:
        spscore finetune google-bert/bert-base-uncased train.jsonl --out trained
    """
    from spscore.cli.text.training import training_text

    show(training_text(spscore.finetune(**options)))
    return 0
