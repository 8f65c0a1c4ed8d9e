"""Warnings about generated answers whose verdicts may not be what the user meant."""

import logging

from spscore.errors import counted, quoted
from spscore.store.conditions import Variant
from spscore.store.dump_stream import DumpStream
from spscore.tasks.generation.match_by_value import verdict

log = logging.getLogger(__name__)

FEW_ROWS = 20
"""With fewer labelled rows than this, having no right answer is no sign of a slip."""


def warn_of_cut_off(dump: DumpStream, count: int, asked: Variant) -> None:
    if count:
        stop = "another stop string" if "\n" in asked.stop else "a stop string, such as --stop '\\n'"
        log.warning(
            "%s: %s of %s did not end within %s. Each is judged as it stands.\n"
            "End them with %s, or raise --max-new-tokens.",
            *(dump.name, f"{count:,}", counted(dump.rows, "answer"), counted(asked.max_new_tokens or 0, "token"), stop),
        )


def warn_of_no_right_answer(dump: DumpStream) -> None:
    labelled = sum(int(block.labelled.sum()) for block in dump.blocks())
    if labelled >= FEW_ROWS and not any(block.correct.any() for block in dump.blocks()):
        block = next(block for block in dump.blocks() if block.labelled.any())
        (row,) = block.take(block.labelled.nonzero()[0][:1]).table.select(["prediction", "label"]).to_pylist()
        log.warning(
            "%s: no answer equals its gold answer. The first is %s, where the file has %s.\n"
            "Check the prompt and --stop. If the file has codes for the answers, name them with --label-map.",
            *(dump.name, quoted(row["prediction"]), quoted(row["label"])),
        )


def warn_of_misjudged(dump: DumpStream) -> None:
    """Warn where the normalisation decides a verdict, as it does for -5 and 5, or for 12 and 12.0."""
    tables = (table.select(["prediction", "gold_answers", "label", "correct"]) for table in dump.tables())
    labelled = (row for table in tables for row in table.to_pylist() if row["gold_answers"])
    if rows := [row for row in labelled if verdict(row["prediction"], row["gold_answers"])[0] != row["correct"]]:
        log.warning(
            "%s: the normalisation drops signs, decimal points and the word a, which decides the verdict on %s. "
            "The answer %s counts as %s for %s.\n"
            "To compare numbers by value, add --out answers.csv, "
            "and run: spscore eval answers.csv --columns answers=gold_answers,correct=",
            *(dump.name, counted(len(rows), "row"), quoted(rows[0]["prediction"])),
            *("right" if rows[0]["correct"] else "wrong", quoted(rows[0]["label"])),
        )
