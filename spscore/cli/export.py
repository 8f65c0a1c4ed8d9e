from typing import Annotated, Unpack

from typer import Argument, Option

import spscore
from spscore.cli.options import FileOptions, MaxLength, PromptingOptions, option
from spscore.cli.printing import print_document

MODELS = "A hub id, or a folder that holds a checkpoint, a PEFT adapter or an optimum export."
TASKS = (
    "text-classification, multi-label-classification, token-classification, question-answering, multiple-choice "
    "or text-generation."
)
EMPTY_ANSWER = "Whether a QA model may say that there is no answer."
SAMPLE = "Texts like those that you will score, to make the int8 graph from and to measure its agreement on."


class Options(PromptingOptions, FileOptions, total=False):
    out: Annotated[str, option("DIR", "The folder to write the bundle to.", "artifacts/model")]
    task: Annotated[str, option("NAME", TASKS, "inferred from the model's class")]
    labels: Annotated[str, option("A,B,...", "The names of the classes, in the order of the model's outputs.")]
    prompt: Annotated[str, option("TEXT", "A language model's default prompt, or an NLI model's default hypothesis.")]
    dropout: Annotated[float, option("P", "Set every dropout rate to P. Use it for a model whose own rates are 0.")]
    max_length: MaxLength
    empty_answer: Annotated[bool, Option(help=EMPTY_ANSWER, show_default="found by testing the model")]
    sample: Annotated[str, option("FILE", SAMPLE, "built-in English texts")]


def export(model: Annotated[str, Argument(metavar="MODEL", help=MODELS)], **options: Unpack[Options]) -> int:
    """Turn a fine-tuned model into a bundle of ONNX graphs.

    The bundle keeps the model's dropout, and is checked against PyTorch before it is written.

    Examples:
        spscore export cross-encoder/nli-MiniLM2-L6-H768
        spscore export ./checkpoint --out bundles/intents --max-length 128
    """
    from spscore.render.models import bundle_document

    print_document(bundle_document(spscore.export(model=model, **options)))
    return 0
