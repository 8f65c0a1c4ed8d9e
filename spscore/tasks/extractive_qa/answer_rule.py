"""Saying which rule judged a run's answers, where MLQA's and SQuAD's can differ."""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from spscore.data.list_arrays import list_lengths, row_sums
from spscore.errors import counted
from spscore.store.dump_stream import DumpStream
from spscore.tasks.extractive_qa.answers import judge_as_squad

log = logging.getLogger(__name__)


@dataclass
class BySquad:
    """What SQuAD's own script makes of a dump's labelled rows."""

    rows: int = 0
    exact_matches: int = 0
    f1_sum: float = 0
    gold_beyond_ascii: int = 0
    differing: int = 0

    @property
    def needed(self) -> bool:
        """Whether the rule matters. The gold answers decide where they can, so that all models of a set agree."""
        return bool(self.gold_beyond_ascii or self.differing)

    @property
    def figures(self) -> dict[str, float]:
        return {"accuracy": self.exact_matches / self.rows, "f1": self.f1_sum / self.rows}


def by_squad(dump: DumpStream) -> BySquad:
    found = BySquad()
    for table in dump.tables():
        table = table.select(["prediction", "gold_answers", "correct", "f1"]).filter(pc.is_valid(table["correct"]))
        gold = table["gold_answers"].combine_chunks()
        in_gold = row_sums(~np.asarray(pc.string_is_ascii(gold.flatten())), list_lengths(gold)) > 0
        beyond = in_gold | ~np.asarray(pc.string_is_ascii(table["prediction"]), bool)
        found.rows += len(table)
        found.gold_beyond_ascii += int(in_gold.sum())
        found.exact_matches += pc.sum(table["correct"], min_count=0).as_py()
        found.f1_sum += pc.sum(table["f1"], min_count=0).as_py()
        for row in table.filter(beyond).to_pylist():
            exact, f1 = judge_as_squad(row["prediction"], row["gold_answers"])
            found.differing += (exact, f1) != (row["correct"], row["f1"])
            found.exact_matches += exact - row["correct"]
            found.f1_sum += f1 - row["f1"]
    return found


def comment_on_rule(dump: DumpStream) -> None:
    if not (found := by_squad(dump)).needed:
        return
    squad = "SQuAD's own script gives the same figures"
    if found.differing:
        squad = (
            f"SQuAD's own script differs on {counted(found.differing, 'row')}, and gives an exact match of "
            f"{found.figures['accuracy']:.2%} and an F1 of {found.figures['f1']:.2%}"
        )
    log.info(
        "%s: answers beyond ASCII are judged by MLQA's rule: Unicode punctuation is dropped, and Chinese, Japanese and "
        "Thai are compared by characters. Only English articles are dropped. %s",
        *(dump.name, squad),
    )
