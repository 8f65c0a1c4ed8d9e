from typing import Any

import spscore
from spscore.cli.printing import print_document


def finetune(**options: Any) -> int:
    """Train a classifier, a tagger or an extractive QA model.

    If the training is stopped, the same command resumes it.

    Examples:
        spscore finetune google-bert/bert-base-uncased train.jsonl --out trained
    """
    from spscore.render.models import training_document

    print_document(training_document(spscore.finetune(**options)))
    return 0
