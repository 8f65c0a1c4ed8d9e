"""The candidates that came after each row's prediction."""

from dataclasses import replace

import pyarrow as pa

from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.protocol import Task

Candidate = tuple[str, float]
"""A candidate's name, and the model's probability for it."""
RUNNER_UP = "runner_up_"


def ranked_candidates(dump: Dump, task: Task, top: int | None = None) -> list[list[Candidate]]:
    """Return each row's prediction, and then its rivals from the likeliest down: at most `top` in all."""
    probabilities = task.probabilities(dump)
    keys = -probabilities
    keys[range(len(dump)), task.predicted(dump)] = -2
    orders = keys.argsort(axis=1, kind="stable")[:, :top].tolist()
    return [
        [(names[column], float(of_row[column])) for column in order if column < len(names)]
        for names, of_row, order in zip(task.shown_candidates(dump), probabilities, orders, strict=True)
    ]


def runner_up_columns(number: int) -> tuple[str, str]:
    return f"{RUNNER_UP}{number}", f"{RUNNER_UP}{number}_probability"


def with_runners_up(dump: DumpStream, task: Task, top: int) -> tuple[DumpStream, list[str]]:
    """Add the rivals that are among each row's `top` candidates. Return the dump, and the new columns' names."""
    most = max(len(names) for block in dump.blocks() for names in task.shown_candidates(block))
    numbers = range(1, min(top, most))
    added = [name for number in numbers for name in runner_up_columns(number)]
    run, renamed = dump.provenance.clear_of(added)

    def with_columns(block: Dump) -> Dump:
        table, ranked = block.table.rename_columns(renamed), ranked_candidates(block, task, top)
        for number in numbers:
            names, probabilities = zip(
                *(row[number] if number < len(row) else (None, None) for row in ranked), strict=True
            )
            name_column, probability_column = runner_up_columns(number)
            table = table.append_column(name_column, pa.array(names, pa.string()))
            table = table.append_column(probability_column, pa.array(probabilities, pa.float64()))
        return replace(block, table=table)

    return dump.map(with_columns, run), added
