import argparse
from typing import Any

import spscore

SUMMARY = "turn a fine-tuned model into a bundle, with its dropout kept, and prove it against PyTorch"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a hub id, or a folder: a checkpoint, a PEFT adapter or an optimum export")
    add("--out", metavar="DIR", help="where the bundle goes (default: artifacts/model)")
    add(
        "--task", help="text-classification, question-answering or multiple-choice (default: told by the model's class)"
    )
    add("--labels", metavar="A,B,…", help="the classes' names, in the order of the model's outputs")
    add("--dropout", metavar="P", type=float, help="set every dropout rate to P, for a model whose own is 0")
    add("--max-length", metavar="N", type=int, help="tokens an input (default: at most 512; 384 for extractive QA)")
    add(
        "--empty-answer",
        action=argparse.BooleanOptionalAction,
        help="whether a QA model may say that there is no answer (default: found by asking it)",
    )


def run(**arguments: Any) -> int:
    from spscore.cli.text.bundle import bundle_text

    print(bundle_text(spscore.export(**arguments)))
    return 0
