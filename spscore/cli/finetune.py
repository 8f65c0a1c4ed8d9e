import argparse
from typing import Any

import spscore
from spscore.cli.flags import add_device, add_reading

SUMMARY = "train a classifier or an extractive QA model with the paper's recipe; the same command resumes"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", metavar="BASE", help="the pretrained encoder: a hub id or a folder")
    add("train", metavar="TRAIN", help="a file of labelled examples")
    add("--out", metavar="DIR", required=True, help="where the checkpoint and heldout.jsonl go")
    add = parser.add_argument_group("the recipe").add_argument
    add("--label-smoothing", metavar="E", type=float, help="for a classifier; 0.1 is usual (default: 0)")
    add("--epochs", metavar="N", type=int, help="passes over the rows (default: 3)")
    add("--learning-rate", metavar="R", type=float, help="at its peak (default: 3e-5)")
    add("--batch-size", metavar="N", type=int, help="inputs a step (default: 32)")
    add("--seed", metavar="N", type=int, help="for the split, the new head, the order and dropout (default: 0)")
    add("--max-length", metavar="N", type=int, help="tokens an input (default: at most 512; 384 for extractive QA)")
    add("--heldout-share", metavar="S", type=float, help="the share of rows never trained on (default: 0.1)")
    add_device(parser.add_argument_group("running the model"))
    add_reading(parser)


def run(**arguments: Any) -> int:
    from spscore.cli.text.training import training_text

    print(training_text(spscore.finetune(**arguments)))
    return 0
